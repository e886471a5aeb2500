//! What a socket keeps for one peer. It does no I/O.

use std::collections::VecDeque;

use fastrand::Rng;

use super::{Event, Options, Packet};
use crate::base::time::{Micros, SECOND};
use crate::protocol::radon::{HEADER, Header, InFlight, PeerState, Resumption};

/// A peer hears from the socket this many times in each timeout, and often enough for the default one.
const KEEP_ALIVES: Micros = 5;
const MAX_SILENCE: Micros = 2 * SECOND;

pub(super) struct RadonPeer {
    pub peer_state: PeerState<Packet>,
    /// What waits for room in the window.
    pub queue: VecDeque<Packet>,
    pub last_received_at: Micros,
}

impl RadonPeer {
    pub fn new(now: Micros, first: Option<&Header>, earlier: Option<Resumption>, rng: Rng) -> Self {
        Self {
            peer_state: PeerState::new(now, first, earlier, rng),
            queue: VecDeque::new(),
            last_received_at: now,
        }
    }

    fn on_sent(&mut self, flight: InFlight<Packet>, now: Micros, send: &mut impl FnMut(&[u8])) {
        let (mut datagram, stream) = ([&[0; HEADER], flight.payload.bytes()].concat(), flight.payload.stream);
        self.peer_state.on_sent(flight, stream, now).write(&mut datagram);
        send(&datagram);
    }

    /// Sends what the window has room for.
    pub fn flush(&mut self, now: Micros, send: &mut impl FnMut(&[u8])) {
        while let Some(packet) = self.queue.pop_front_if(|_| !self.peer_state.is_full()) {
            let flight = self.peer_state.begin(packet);
            self.on_sent(flight, now, send);
        }
    }

    /// Resends or gives up what has timed out, and acknowledges what nothing else has.
    pub fn update(
        &mut self,
        now: Micros,
        options: &Options,
        events: &mut VecDeque<Event>,
        send: &mut impl FnMut(&[u8]),
    ) {
        while let Some(flight) =
            self.peer_state.take_if(|flight| now >= flight.sent_at + options.retries.timeout.max(1))
        {
            if flight.resends < options.retries.max_resends {
                self.on_sent(InFlight { resends: flight.resends + 1, ..flight }, now, send);
            } else {
                events.push_back(Event::Lost(flight.payload));
                self.peer_state.settle();
            }
        }
        self.flush(now, send);
        let silence = MAX_SILENCE.min(options.peer_timeout / KEEP_ALIVES);
        if now >= self.peer_state.ack_deadline().min(self.peer_state.last_sent_at + silence) {
            let mut datagram = [0; HEADER];
            self.peer_state.ack(now).write(&mut datagram);
            send(&datagram);
        }
    }

    /// Gives up all that it has yet to deliver.
    pub fn abandon(&mut self) -> impl Iterator<Item = Packet> {
        std::iter::from_fn(|| self.peer_state.take_if(|_| true))
            .map(|flight| flight.payload)
            .chain(self.queue.drain(..))
    }
}
