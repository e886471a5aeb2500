//! The two windows between a pair of peers, for the engine and for the stand-alone socket.

use std::ops::Range;

use fastrand::Rng;

use super::Header;
use super::received::Received;
use super::window::{MAX_DISTANCE, WINDOW, Window};
use crate::base::time::{Micros, NEVER};
use crate::delivery::sequence::lead;

/// How far past the start of the peer's window a sequence begins. Any peer takes such numbers as
/// new, and it is all but certain that no earlier process at this address has used them.
const START_OFFSETS: Range<u32> = 2 * MAX_DISTANCE..1 << 30;
/// An ack waits this share of the resend timeout for an outgoing packet to carry it, or until this many are owed one.
const ACK_DELAY_DIVISOR: Micros = 10;
const MAX_UNACKED: u32 = WINDOW / 2;

/// A packet that is not yet acknowledged. `T` stands for its payload.
pub(crate) struct InFlight<T> {
    pub number: u32,
    pub payload: T,
    pub sent_at: Micros,
    pub resends: u8,
}

/// What is kept of a link that has ended, since the peer may go on as if it had not.
#[derive(Clone, Copy)]
pub(crate) struct Resumption {
    next: u32,
    settled: u32,
    window: Option<Window>,
}

pub(crate) struct PeerState<T> {
    /// The oldest number that is unacknowledged, and the next to be used.
    oldest: u32,
    next: u32,
    /// A number that the peer would not take as new.
    settled: u32,
    /// The start of the peer's window, while that is ahead of all our numbers.
    window_ahead: Option<u32>,
    rng: Rng,
    unacked: u32,
    ack_at: Micros,
    /// When a header last left.
    pub last_sent_at: Micros,
    /// By number, as a ring.
    flights: [Option<InFlight<T>>; WINDOW as usize],
    received: Received,
}

impl<T> PeerState<T> {
    /// `first` is the header that makes the peer known, if it sent first.
    pub fn new(now: Micros, first: Option<&Header>, earlier: Option<Resumption>, rng: Rng) -> Self {
        let mut peer_state = Self {
            oldest: 0,
            next: 0,
            settled: 0,
            window_ahead: None,
            rng,
            unacked: 0,
            ack_at: NEVER,
            last_sent_at: now,
            flights: std::array::from_fn(|_| None),
            received: Received::new(earlier.and_then(|earlier| earlier.window)),
        };
        match earlier {
            Some(Resumption { next, settled, .. }) => {
                (peer_state.oldest, peer_state.next, peer_state.settled) = (next, next, settled)
            }
            None => peer_state.start_sequence(first.map_or(0, |header| header.ack)),
        }
        peer_state
    }

    /// The link is idle.
    fn start_sequence(&mut self, peer_window: u32) {
        self.next = peer_window.wrapping_add(self.rng.u32(START_OFFSETS));
        (self.oldest, self.settled) = (self.next, peer_window.wrapping_sub(1));
    }

    pub fn resumption(&self) -> Resumption {
        Resumption { next: self.next, settled: self.settled, window: self.received.lasting_window() }
    }

    /// A packet more would slide the peer's window past one that may have to go again, or would be
    /// dropped as too old. Those in flight keep their numbers, since they may have arrived.
    pub fn is_full(&self) -> bool {
        self.next.wrapping_sub(self.oldest) >= if self.window_ahead.is_some() { 1 } else { WINDOW }
    }

    pub fn is_idle(&self) -> bool {
        self.next == self.oldest
    }

    /// Numbers a new packet. The link is not full.
    pub fn begin(&mut self, payload: T) -> InFlight<T> {
        if let Some(peer_window) = self.window_ahead.take() {
            self.start_sequence(peer_window);
        }
        let number = self.next;
        self.next = number.wrapping_add(1);
        InFlight { number, payload, sent_at: 0, resends: 0 }
    }

    /// Follows a packet that is leaving, and returns its header.
    pub fn on_sent(&mut self, flight: InFlight<T>, stream: u16, now: Micros) -> Header {
        let number = flight.number;
        self.flights[(number % WINDOW) as usize] = Some(InFlight { sent_at: now, ..flight });
        self.header(stream, number, now)
    }

    /// A header to send alone. Its number is a settled one, in case the peer does not ignore it.
    pub fn ack(&mut self, now: Micros) -> Header {
        self.header(0, self.settled, now)
    }

    fn header(&mut self, stream: u16, number: u32, now: Micros) -> Header {
        (self.unacked, self.ack_at, self.last_sent_at) = (0, NEVER, now);
        let (ack, history) = self.received.acks();
        Header { stream, number, ack, history }
    }

    fn open_flights(&self) -> impl Iterator<Item = &InFlight<T>> {
        (0..self.next.wrapping_sub(self.oldest))
            .filter_map(|step| self.flights[(self.oldest.wrapping_add(step) % WINDOW) as usize].as_ref())
    }

    /// Takes out the oldest packet that meets a condition. Send it again, or call [`settle`](Self::settle).
    pub fn take_if(&mut self, is_wanted: impl Fn(&InFlight<T>) -> bool) -> Option<InFlight<T>> {
        let number = self.open_flights().find(|flight| is_wanted(flight))?.number;
        self.flights[(number % WINDOW) as usize].take()
    }

    /// Moves the window past the packets that have been taken out for good.
    pub fn settle(&mut self) {
        let oldest = self.open_flights().next().map_or(self.next, |flight| flight.number);
        if std::mem::replace(&mut self.oldest, oldest) != oldest {
            self.settled = oldest.wrapping_sub(1);
        }
    }

    /// Takes out the packets that a header acknowledges. One that names a number that was never
    /// sent is about an earlier link, and acknowledges nothing.
    #[inline]
    pub fn on_header(&mut self, header: &Header, mut on_acked: impl FnMut(InFlight<T>)) {
        self.received.on_header(header);
        let end = header.after_newest_acked().unwrap_or(header.ack);
        self.window_ahead = (lead(end, self.next) > 0).then_some(header.ack);
        if self.window_ahead.is_some() {
            return;
        }
        for number in (0..self.next.wrapping_sub(self.oldest)).map(|step| self.oldest.wrapping_add(step)) {
            if let Some(flight) =
                self.flights[(number % WINDOW) as usize].take_if(|_| header.acknowledges(number))
            {
                on_acked(flight);
            }
        }
        self.settle();
    }

    /// Returns whether a packet is new. If so, deliver it and [`accept`](Self::accept) it, or do neither.
    #[inline]
    pub fn on_packet(&mut self, header: &Header, payload: &[u8], now: Micros) -> bool {
        let is_new = self.received.is_new(header, payload, now);
        if !is_new {
            // Its ack may have been lost.
            self.ack_at = 0;
        }
        is_new
    }

    /// How many numbers a new packet has passed over. `None` if it is not the newest, or the first of its sequence.
    pub fn skipped_by(&self, number: u32) -> Option<u32> {
        lead(number, self.received.end()?).try_into().ok()
    }

    /// Marks a new packet, and schedules its ack.
    #[inline]
    pub fn accept(&mut self, header: &Header, payload: &[u8], now: Micros, resend_timeout: Micros) {
        self.received.insert(header, payload);
        self.unacked += 1;
        self.ack_at = self.ack_at.min(if self.unacked < MAX_UNACKED {
            now + resend_timeout / ACK_DELAY_DIVISOR
        } else {
            now
        });
    }

    /// When an ack must leave even if nothing else does.
    pub fn ack_deadline(&self) -> Micros {
        self.ack_at
    }

    pub fn resend_deadline(&self, timeout: Micros) -> Micros {
        self.open_flights().map(|flight| flight.sent_at + timeout).fold(NEVER, Micros::min)
    }
}
