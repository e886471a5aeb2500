//! Spreads packets over time, by the congestion window and by the game's own cap.

use crate::base::time::{MILLISECOND, Micros, SECOND};

/// A sender may run this far ahead of its pace, since timers only fire once per millisecond...
const BURST_TIME: Micros = 5 * MILLISECOND / 4;
/// ...and always by this many bytes, so that an ordinary tick leaves at once.
const BURST_BYTES: u64 = 6000;

/// Two virtual clocks. Each packet moves a clock on by the time that it takes at that clock's
/// rate, and the next may leave once real time has caught up with both.
pub(super) struct Pacer {
    paced_until: Micros,
    capped_until: Micros,
    /// Bytes per second; zero for no cap.
    cap: u64,
}

impl Pacer {
    pub fn new(cap: Option<u64>, now: Micros) -> Self {
        Self { paced_until: 0, capped_until: now, cap: cap.map_or(0, |cap| cap.max(1)) }
    }

    pub fn cap(&self) -> Option<u64> {
        (self.cap > 0).then_some(self.cap)
    }

    pub fn set_cap(&mut self, cap: Option<u64>) {
        *self = Self { paced_until: self.paced_until, ..Self::new(cap, 0) };
    }

    #[inline]
    pub fn next_time(&self) -> Micros {
        self.paced_until.max(self.capped_until)
    }

    /// The pace is `per_round_trip` bytes in each `rtt`.
    #[inline]
    pub fn spend(&mut self, now: Micros, bytes: u64, per_round_trip: u32, rtt: Micros) {
        let time_for = |bytes: u64| bytes * rtt / u64::from(per_round_trip);
        let earliest = now.saturating_sub(time_for(BURST_BYTES).max(BURST_TIME));
        self.paced_until = self.paced_until.max(earliest) + time_for(bytes);
    }

    /// The cap lets a tick's worth leave together.
    #[inline]
    pub fn spend_cap(&mut self, now: Micros, bytes: u64, tick: Micros) {
        if self.cap > 0 {
            self.capped_until =
                self.capped_until.max(now.saturating_sub(tick)) + (bytes * SECOND).div_ceil(self.cap);
        }
    }
}
