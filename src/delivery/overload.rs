//! Shares a shard's time when it has too little to read everything.
//!
//! Each time that the kernel drops datagrams, the packet rate that one connection may have is halved, and
//! in each second without that it doubles again. So those that send the most are the first to be refused.

use crate::base::time::{Micros, SECOND};

/// The packets per second that are every connection's own, however busy the shard is.
const RESERVED_RATE: u32 = 1000;
const MAX_HALVINGS: u64 = 16;

#[derive(Default)]
pub(crate) struct Overload {
    /// The rate is halved once for each second that is left until then.
    until: Micros,
}

impl Overload {
    pub fn on_kernel_drops(&mut self, now: Micros) {
        self.until = (self.until.max(now) + SECOND).min(now + MAX_HALVINGS * SECOND);
    }

    /// What is left of a connection's usual `limit`.
    #[inline]
    pub fn rate(&self, limit: u32, now: Micros) -> u32 {
        match self.until.saturating_sub(now) {
            0 => limit,
            left => (limit >> left.div_ceil(SECOND)).max(RESERVED_RATE.min(limit)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_falls_to_the_reserve_under_overload_and_comes_back() {
        let mut overload = Overload::default();
        let falling = [0, 1, 2, 3, 4, 5, 6].map(|check| {
            overload.on_kernel_drops(check * SECOND / 10);
            overload.rate(48_000, check * SECOND / 10)
        });
        assert_eq!(falling, [24_000, 12_000, 6000, 3000, 1500, 1000, 1000]);
        assert_eq!(overload.rate(300, SECOND), 300);
        assert_eq!([3, 6, 7].map(|second| overload.rate(48_000, second * SECOND)), [3000, 24_000, 48_000]);
    }
}
