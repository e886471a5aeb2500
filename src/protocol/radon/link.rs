//! The two windows between a pair of peers, for the engine and for the stand-alone socket.

use super::Header;
use crate::delivery::sequence::lead;
use crate::time::{Micros, NEVER};

const WINDOW: u32 = u32::BITS;
/// An ack waits this share of the resend timeout for a packet to ride in, or until this many are owed one.
const ACK_DELAY_DIVISOR: Micros = 10;
const MAX_UNACKED: u32 = WINDOW / 2;

/// A packet that is not yet acknowledged. `T` stands for its payload.
pub(crate) struct Flight<T> {
    pub number: u32,
    pub load: T,
    pub sent_at: Micros,
    pub resends: u8,
}

pub(crate) struct Link<T> {
    /// The oldest number that is unacknowledged, and the next to be used.
    oldest: u32,
    next: u32,
    window_start: u32,
    history: u32,
    unacked: u32,
    ack_at: Micros,
    /// When a header last left.
    pub spoke_at: Micros,
    /// By number, as a ring.
    flights: [Option<Flight<T>>; WINDOW as usize],
}

impl<T> Link<T> {
    /// `first` is the header that makes the peer known, if it spoke first. A peer that remembers
    /// an earlier link would drop numbers that it has seen, so these go on from there, or else from
    /// `unused`, which is where the earlier link had got to.
    pub fn new(now: Micros, first: Option<&Header>, unused: u32) -> Self {
        let next = first.and_then(Header::after_newest_acked).unwrap_or(unused);
        Self {
            oldest: next,
            next,
            window_start: 0,
            history: 0,
            unacked: 0,
            ack_at: NEVER,
            spoke_at: now,
            flights: std::array::from_fn(|_| None),
        }
    }

    /// A packet more would slide the peer's window past one that may have to go again.
    pub fn is_full(&self) -> bool {
        self.next.wrapping_sub(self.oldest) >= WINDOW
    }

    pub fn first_unused(&self) -> u32 {
        self.next
    }

    pub fn is_idle(&self) -> bool {
        self.next == self.oldest
    }

    /// Numbers a new packet. The link is not full.
    pub fn begin(&mut self, load: T) -> Flight<T> {
        let number = self.next;
        self.next = number.wrapping_add(1);
        Flight { number, load, sent_at: 0, resends: 0 }
    }

    /// Follows a packet that is leaving, and returns its header.
    pub fn launch(&mut self, flight: Flight<T>, stream: u16, now: Micros) -> Header {
        let number = flight.number;
        self.flights[(number % WINDOW) as usize] = Some(Flight { sent_at: now, ..flight });
        self.header(stream, number, now)
    }

    /// A header to send alone. Its number is a settled one, in case the peer does not ignore it.
    pub fn ack(&mut self, now: Micros) -> Header {
        self.header(0, self.oldest.wrapping_sub(1), now)
    }

    fn header(&mut self, stream: u16, number: u32, now: Micros) -> Header {
        (self.unacked, self.ack_at, self.spoke_at) = (0, NEVER, now);
        Header { stream, number, ack: self.window_start, history: self.history }
    }

    fn open_flights(&self) -> impl Iterator<Item = &Flight<T>> {
        (0..self.next.wrapping_sub(self.oldest))
            .filter_map(|step| self.flights[(self.oldest.wrapping_add(step) % WINDOW) as usize].as_ref())
    }

    /// Takes out the oldest packet that meets a condition. Launch it again, or call [`settle`](Self::settle).
    pub fn take_if(&mut self, is_wanted: impl Fn(&Flight<T>) -> bool) -> Option<Flight<T>> {
        let number = self.open_flights().find(|flight| is_wanted(flight))?.number;
        self.flights[(number % WINDOW) as usize].take()
    }

    /// Moves the window past the packets that have been taken out for good.
    pub fn settle(&mut self) {
        let oldest_open = self.open_flights().next().map(|flight| flight.number);
        self.oldest = oldest_open.unwrap_or(self.next);
    }

    /// Takes out the packets that a header acknowledges. One that names a number that was never
    /// sent is about an earlier link, and acknowledges nothing.
    #[inline]
    pub fn on_ack(&mut self, header: &Header, mut on_acked: impl FnMut(Flight<T>)) {
        if header.after_newest_acked().is_none_or(|end| lead(end, self.next) > 0) {
            return;
        }
        for number in (0..self.next.wrapping_sub(self.oldest)).map(|step| self.oldest.wrapping_add(step)) {
            if header.history.checked_shr(number.wrapping_sub(header.ack)).is_some_and(|bits| bits & 1 == 1) {
                self.flights[(number % WINDOW) as usize].take().into_iter().for_each(&mut on_acked);
            }
        }
        self.settle();
    }

    /// Whether a number is neither before the window nor marked in it.
    #[inline]
    pub fn is_new(&self, number: u32) -> bool {
        u32::try_from(lead(number, self.window_start))
            .is_ok_and(|place| place >= WINDOW || self.history >> place & 1 == 0)
    }

    /// Marks a new number, after sliding the window just far enough to hold it.
    #[inline]
    pub fn accept(&mut self, number: u32, now: Micros, resend_timeout: Micros) {
        let slide = number.wrapping_sub(self.window_start).saturating_sub(WINDOW - 1);
        self.window_start = self.window_start.wrapping_add(slide);
        self.history =
            self.history.checked_shr(slide).unwrap_or(0) | 1 << number.wrapping_sub(self.window_start);
        self.unacked += 1;
        self.ack_at = self.ack_at.min(if self.unacked < MAX_UNACKED {
            now + resend_timeout / ACK_DELAY_DIVISOR
        } else {
            now
        });
    }

    /// A packet has come again, so its ack may have been lost.
    pub fn on_duplicate(&mut self) {
        self.ack_at = 0;
    }

    /// When an ack must leave even if nothing else does.
    pub fn ack_deadline(&self) -> Micros {
        self.ack_at
    }

    pub fn resend_deadline(&self, timeout: Micros) -> Micros {
        self.open_flights().map(|flight| flight.sent_at + timeout).fold(NEVER, Micros::min)
    }
}
