//! Judges whether a connection fills its buffers quickly.

use crate::base::time::{MILLISECOND, Micros, SECOND};

/// A quick sender fills its buffers in this time, once it has got going.
const TERM: Micros = SECOND;
/// To get going it has this long, and a few round trips for its window to grow.
const GRACE: Micros = 100 * MILLISECOND;
const GRACE_ROUND_TRIPS: Micros = 4;
/// A peer can make its round trip seem as long as it likes.
const MAX_ROUND_TRIP: Micros = 200 * MILLISECOND;
/// A link that brings this much in this time carries at least 4 Mbit/s.
const BURST_BYTES: u32 = 5000;
const BURST_TIME: Micros = 10 * MILLISECOND;

#[derive(Default)]
pub(super) struct Uploader {
    pub source: u16,
    pub is_listed: bool,
    /// Its unfinished messages that have a buffer, and those of them in the short-term part.
    pub open: u16,
    pub short_term: u16,
    open_bytes: u32,
    /// The buffer that it waits for, or 0, and since when.
    pub wanted: u32,
    pub waiting_since: Micros,
    /// It has been asked for its buffers and has kept some, so asking again is no use.
    pub keeps_buffers: bool,
    pub has_shown_speed: bool,
    /// The bytes that have come for its buffers, and those that recalls have cost it since it last finished one.
    received: u32,
    pub wasted: u32,
    was_slow: bool,
    round_trip_ms: u8,
    /// Each byte puts this off by its share of the term.
    on_time_until: Micros,
    burst_began_at: Micros,
    burst_bytes: u32,
}

impl Uploader {
    pub fn reset(&mut self, source: u16) {
        *self = Self { source, is_listed: self.is_listed, ..Self::default() };
    }

    pub fn set_round_trip(&mut self, round_trip: Micros) {
        self.round_trip_ms = round_trip.min(MAX_ROUND_TRIP).div_ceil(MILLISECOND) as u8;
    }

    /// Between transfers, it counts as what it was in the last.
    pub fn is_slow(&self, now: Micros) -> bool {
        if self.open > 0 { now > self.on_time_until } else { self.was_slow }
    }

    fn grace(&self) -> Micros {
        GRACE + GRACE_ROUND_TRIPS * Micros::from(self.round_trip_ms) * MILLISECOND
    }

    pub fn open(&mut self, now: Micros, size: usize, is_short_term: bool) {
        if self.open == 0 {
            // What it had received is still counted only if it was not recalled.
            let has_finished = std::mem::take(&mut self.received) > 0;
            (self.on_time_until, self.wasted) =
                (now + self.grace(), if has_finished { 0 } else { self.wasted });
        }
        (self.open, self.short_term) = (self.open + 1, self.short_term + u16::from(is_short_term));
        (self.open_bytes, self.keeps_buffers) = (self.open_bytes + size as u32, false);
    }

    pub fn close(&mut self, now: Micros, size: usize, is_short_term: bool) {
        self.open_bytes -= size as u32;
        self.was_slow = self.is_slow(now);
        self.has_shown_speed &= !self.was_slow;
        (self.open, self.short_term) = (self.open - 1, self.short_term - u16::from(is_short_term));
    }

    #[inline]
    pub fn on_bytes(&mut self, now: Micros, bytes: usize) {
        let Some(earned) = (TERM * bytes as Micros).checked_div(self.open_bytes.into()) else { return };
        self.received = self.received.saturating_add(bytes as u32);
        self.on_time_until = (self.on_time_until + earned).min(now + self.grace() + TERM);
    }

    pub fn on_recall(&mut self) {
        (self.wasted, self.keeps_buffers) =
            (self.wasted.saturating_add(std::mem::take(&mut self.received)), true);
    }

    /// A link spaces packets by the time that each takes, so even refused ones show its speed.
    pub fn on_refused_bytes(&mut self, arrived_at: Micros, bytes: usize) {
        if arrived_at > self.burst_began_at + BURST_TIME {
            (self.burst_began_at, self.burst_bytes) = (arrived_at, 0);
        } else {
            self.burst_bytes = self.burst_bytes.saturating_add(bytes as u32);
            self.has_shown_speed |= self.burst_bytes >= BURST_BYTES;
        }
    }
}
