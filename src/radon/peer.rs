//! What a socket keeps for one peer. It does no I/O.

use std::collections::VecDeque;

use fastrand::Rng;

use super::{Event, Options, Packet};
use crate::protocol::radon::{Flight, HEADER, Header, Link, Resumption};
use crate::time::{Micros, SECOND};

/// A peer hears from the socket this many times in each timeout, and often enough for the default one.
const KEEP_ALIVES: Micros = 5;
const MAX_SILENCE: Micros = 2 * SECOND;

pub(super) struct Peer {
    pub link: Link<Packet>,
    /// What waits for room in the window.
    pub queue: VecDeque<Packet>,
    pub heard_at: Micros,
}

impl Peer {
    pub fn new(now: Micros, first: Option<&Header>, earlier: Option<Resumption>, rng: Rng) -> Self {
        Self { link: Link::new(now, first, earlier, rng), queue: VecDeque::new(), heard_at: now }
    }

    fn launch(&mut self, flight: Flight<Packet>, now: Micros, send: &mut impl FnMut(&[u8])) {
        let (mut datagram, stream) = ([&[0; HEADER], flight.load.bytes()].concat(), flight.load.stream);
        self.link.launch(flight, stream, now).write(&mut datagram);
        send(&datagram);
    }

    /// Sends what the window has room for.
    pub fn flush(&mut self, now: Micros, send: &mut impl FnMut(&[u8])) {
        while let Some(packet) = self.queue.pop_front_if(|_| !self.link.is_full()) {
            let flight = self.link.begin(packet);
            self.launch(flight, now, send);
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
            self.link.take_if(|flight| now >= flight.sent_at + options.retries.timeout.max(1))
        {
            if flight.resends < options.retries.max_resends {
                self.launch(Flight { resends: flight.resends + 1, ..flight }, now, send);
            } else {
                events.push_back(Event::Lost(flight.load));
                self.link.settle();
            }
        }
        self.flush(now, send);
        let silence = MAX_SILENCE.min(options.peer_timeout / KEEP_ALIVES);
        if now >= self.link.ack_deadline().min(self.link.spoke_at + silence) {
            let mut datagram = [0; HEADER];
            self.link.ack(now).write(&mut datagram);
            send(&datagram);
        }
    }

    /// Gives up all that it has yet to deliver.
    pub fn abandon(&mut self) -> impl Iterator<Item = Packet> {
        std::iter::from_fn(|| self.link.take_if(|_| true))
            .map(|flight| flight.load)
            .chain(self.queue.drain(..))
    }
}
