//! Decides between waking for each datagram, which is quick, and letting them gather, which is cheap.

use crate::base::time::{Micros, SECOND};

/// This many wake-ups within one window start batching.
const BUSY_WAKEUPS: u32 = 4;
/// Batching ends after this many windows in a row that gathered fewer datagrams than that.
const THIN_WINDOWS: u32 = 3;
/// Batching that ends within this many windows has only slowed a few peers that wait for replies.
const SHORT_RUN: u32 = 8;

pub(super) struct Batcher {
    window: Micros,
    /// While batching: how many windows it has lasted, and how many of the last were thin.
    run: Option<(u32, u32)>,
    /// While not: the wake-ups since `counting_since`.
    wakeups: u32,
    counting_since: Micros,
    /// After a short run, batching is not tried again for a time that doubles.
    hold_off: Micros,
    not_before: Micros,
}

impl Batcher {
    pub fn new(window: Micros) -> Self {
        Self { window, run: None, wakeups: 0, counting_since: 0, hold_off: 0, not_before: 0 }
    }

    /// Takes note of a pass that began at `now`. Returns until when to let datagrams gather.
    pub fn after_pass(&mut self, now: Micros, datagrams: usize) -> Option<Micros> {
        self.run = match self.run {
            Some((windows, thin)) if datagrams < BUSY_WAKEUPS as usize => {
                self.on_thin_window(now, windows, thin + 1)
            }
            Some((windows, _)) => Some((windows.saturating_add(1), 0)),
            None => self.on_wakeup(now, datagrams).then_some((0, 0)),
        };
        self.run.map(|_| now + self.window)
    }

    fn on_wakeup(&mut self, now: Micros, datagrams: usize) -> bool {
        if now >= self.counting_since + self.window {
            (self.wakeups, self.counting_since) = (0, now);
        }
        self.wakeups += u32::from(datagrams > 0);
        self.wakeups >= BUSY_WAKEUPS && now >= self.not_before
    }

    fn on_thin_window(&mut self, now: Micros, windows: u32, thin: u32) -> Option<(u32, u32)> {
        if thin < THIN_WINDOWS {
            return Some((windows, thin));
        }
        self.hold_off = if windows < SHORT_RUN { (2 * self.hold_off).clamp(self.window, SECOND) } else { 0 };
        self.not_before = now + self.hold_off;
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of ten seconds spent batching, given the gap between datagrams, and how many come
    /// in a window when the shard lets them gather.
    fn share_batching(gap: Micros, gathered: usize) -> f64 {
        let (mut batcher, mut now, mut batching, mut datagrams) = (Batcher::new(1000), 0, 0, 1);
        while now < 10 * SECOND {
            match batcher.after_pass(now, datagrams) {
                Some(until) => (batching, now, datagrams) = (batching + until - now, until, gathered),
                None => (now, datagrams) = (now + gap, 1),
            }
        }
        batching as f64 / now as f64
    }

    #[test]
    fn batches_under_load_only() {
        assert_eq!(share_batching(1000, 1), 0.0, "a quiet server");
        assert!(share_batching(30, 33) > 0.99, "a busy server");
        assert!(share_batching(50, 1) < 0.01, "one client that waits for each reply");
    }
}
