//! Holds a share of a link beside a loss-based flow, such as a TCP download.
//!
//! That flow keeps the bottleneck's buffer full whatever we do, and a link is shared as its queue is.
//! So giving way wins no latency, and the target grows with the other flow's queue instead.

/// A longer route raises the base once. Another flow's queue does so again and again.
const RISES: u8 = 3;
/// Such a flow overflows the buffer now and then. Without that sign the queue may be another of our kind's,
/// and two that competed would drive it up together.
const LOSS_PERIODS: u8 = 32;
/// A base that has stood still for this many periods is the path's own.
const STILL_PERIODS: u8 = 8;
/// The ratio rises by this much in a round, up to just short of an even share.
const RATIO_STEP: f32 = 0.04;
const MAX_RATIO: f32 = 0.9;

#[derive(Default)]
pub(super) struct Competition {
    /// How far the base is above the lowest that it has been, in microseconds.
    foreign: f32,
    rises: u8,
    still_periods: u8,
    /// Our queue over the other flow's. It grows and is halved as that flow's window is.
    ratio: f32,
    had_loss: bool,
    /// For how many more periods the last loss counts as a sign of such a flow.
    suspicion: u8,
}

impl Competition {
    /// How much queue to keep beside the usual target.
    #[inline]
    pub fn extra_target(&self) -> f32 {
        self.ratio * self.foreign
    }

    /// A move of less than `tolerance` is drift or noise.
    fn on_base_moved(&mut self, by: f32, tolerance: f32) {
        self.foreign = (self.foreign + by).max(0.0);
        if by.abs() > tolerance {
            self.still_periods = 0;
            self.rises = self.rises.saturating_add(u8::from(by > 0.0));
        }
        if self.foreign < tolerance {
            (self.rises, self.ratio) = (0, 0.0);
        }
    }

    pub fn on_lost(&mut self) {
        (self.had_loss, self.suspicion) = (true, LOSS_PERIODS);
    }

    pub fn end_round(&mut self, base_moved: f32, tolerance: f32) {
        self.on_base_moved(base_moved, tolerance);
        if std::mem::take(&mut self.had_loss) {
            self.ratio /= 2.0;
        } else if self.rises >= RISES && self.suspicion > 0 {
            self.ratio = (self.ratio + RATIO_STEP).min(MAX_RATIO);
        }
    }

    pub fn end_period(&mut self) {
        (self.still_periods, self.suspicion) = (self.still_periods + 1, self.suspicion.saturating_sub(1));
        if self.still_periods == STILL_PERIODS {
            *self = Self { suspicion: self.suspicion, ..Self::default() };
        } else if self.suspicion == 0 {
            self.ratio = 0.0;
        }
    }
}
