//! A rate limit that takes eight bytes: the generic cell rate algorithm.

use crate::base::time::Micros;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Each event books its share of time; one that would book more than a burst ahead is refused.
#[derive(Clone, Copy, Default)]
pub(super) struct RateLimiter {
    booked_until_nanos: u64,
}

impl RateLimiter {
    #[inline]
    pub fn admit(&mut self, now: Micros, per_second: u32, burst: Micros) -> bool {
        let admitted = !self.is_spent(now, burst);
        if admitted {
            self.booked_until_nanos =
                self.booked_until_nanos.max(now * 1000) + NANOS_PER_SECOND / u64::from(per_second);
        }
        admitted
    }

    #[inline]
    pub fn is_spent(&self, now: Micros, burst: Micros) -> bool {
        self.booked_until_nanos >= (now + burst) * 1000
    }

    /// Gives back what one event has booked.
    pub fn refund(&mut self, per_second: u32) {
        self.booked_until_nanos =
            self.booked_until_nanos.saturating_sub(NANOS_PER_SECOND / u64::from(per_second));
    }
}
