//! Whether a shard, or a game thread that it serves, is behind with its work.

use std::sync::atomic::Ordering::Relaxed;

use super::sample_window::{PERIOD, SampleWindow};
use crate::base::time::{MILLISECOND, Micros};
use crate::queues::SharedStats;

/// How late is too late, as a time or as that many of the game's ticks if that is longer. The first is for the
/// loop, and the second for a game, which rightly leaves its events unread for a tick.
const LIMITS: [(Micros, Micros); 2] = [(100 * MILLISECOND, 3), (250 * MILLISECOND, 4)];
/// About a second.
const PEAK_PERIODS: u64 = 4;

#[derive(Default)]
pub(crate) struct LagMonitor {
    period: u64,
    late: SampleWindow,
    /// The longest delay of the loop and of the events, in this second and in the one before.
    peaks: [[Micros; 2]; 2],
    has_kernel_drops: bool,
}

impl LagMonitor {
    pub fn on_kernel_drops(&mut self) {
        self.has_kernel_drops = true;
    }

    #[inline]
    pub fn is_overloaded(&self) -> bool {
        self.late.holds()
    }

    /// Takes how late a pass began, and for how long the game has left events unread.
    pub fn update(&mut self, stats: &SharedStats, (now, tick): (Micros, Micros), delays: [Micros; 2]) {
        let (before, last) = ((self.late, self.peaks), std::mem::replace(&mut self.period, now / PERIOD));
        self.late.advance((self.period - last).min(8) as u32);
        self.late.mark(std::mem::take(&mut self.has_kernel_drops).into());
        for (peak, (delay, (least, ticks))) in self.peaks.iter_mut().zip(delays.into_iter().zip(LIMITS)) {
            *peak = match self.period / PEAK_PERIODS - last / PEAK_PERIODS {
                0 => [peak[0].max(delay), peak[1]],
                1 => [delay, peak[0]],
                _ => [delay, 0],
            };
            if delay >= least.max(ticks * tick) {
                self.late.mark(delay.div_ceil(PERIOD).min(8) as u32);
            }
        }
        stats.loop_delays.record(delays[0]);
        // The game reads this cache line with every verdict.
        if (self.late, self.peaks) != before {
            let [loop_delay, event_delay] = self.peaks.map(|[current, previous]| current.max(previous));
            stats.lag.loop_delay.store(loop_delay, Relaxed);
            stats.lag.event_delay.store(event_delay, Relaxed);
            stats.lag.is_overloaded.store(self.is_overloaded(), Relaxed);
        }
    }
}
