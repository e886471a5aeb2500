//! How long packets wait on their way to the peer: their delay, less that of the path with no queue of ours.

use super::MS;
use crate::base::time::Micros;
use crate::delivery::ARRIVAL_PERIOD;

const PERIOD: f32 = ARRIVAL_PERIOD as f32;
/// A longer step between two samples is an outage, and not noise.
const MAX_STEP: f32 = 30.0 * MS;

/// All but `base` are in microseconds above that.
#[derive(Default)]
pub(super) struct QueueDelay {
    /// The transit time of the empty path: the lowest average since a drain last measured it.
    base: Option<u32>,
    average: f32,
    /// An average over a round or eight samples, which the base follows. The lows of the short one are mostly chance.
    steady: f32,
    latest: f32,
    /// The average step from one sample to the next.
    noise: f32,
    /// The lowest average since the base was last renewed.
    least: f32,
    /// How far the base has moved since that was last asked.
    moved: f32,
    /// How far it is above the lowest that it has been.
    risen: f32,
}

impl QueueDelay {
    #[inline]
    pub fn queue(&self) -> f32 {
        self.average.max(0.0)
    }

    pub fn risen(&self) -> f32 {
        self.risen
    }

    pub fn noise(&self) -> f32 {
        self.noise
    }

    /// A transit time is known only modulo a period. It is taken to be the one nearest to the last, of
    /// those that are not far below the base and not longer than the time until its ack.
    #[inline]
    fn above_base(&mut self, transit: Micros, cycle: f32) -> f32 {
        let transit = (transit % ARRIVAL_PERIOD) as u32;
        let above = transit as f32 - *self.base.get_or_insert(transit) as f32;
        let near = self.latest.min(cycle - PERIOD / 4.0).max(PERIOD / 4.0);
        above + PERIOD * ((near - above) / PERIOD + 0.5).floor()
    }

    /// Takes a sample that stands for `share` of a round. Returns its own delay above the base.
    #[inline]
    pub fn update(&mut self, transit: Micros, cycle: f32, share: f32) -> f32 {
        let above = self.above_base(transit, cycle);
        self.noise += ((above - self.latest).abs().min(MAX_STEP) - self.noise) / 16.0;
        self.latest = above;
        self.average += (above - self.average) / 2.0;
        self.steady += (above - self.steady) * share.clamp(0.125, 0.5);
        self.least = self.least.min(self.steady);
        if self.steady < 0.0 {
            self.move_base(self.steady.floor());
        }
        self.latest
    }

    fn move_base(&mut self, by: f32) {
        let moved = |base: u32| (i64::from(base) + by as i64).rem_euclid(ARRIVAL_PERIOD as i64) as u32;
        (self.base, self.moved) = (self.base.map(moved), self.moved + by);
        self.risen = (self.risen + by).max(0.0);
        (self.average, self.latest) = (self.average - by, self.latest - by);
        (self.steady, self.least) = ((self.steady - by).max(0.0), 0.0);
    }

    pub fn take_moved(&mut self) -> f32 {
        std::mem::take(&mut self.moved)
    }

    /// A drain has found this much delay that is not ours.
    pub fn raise_base(&mut self, by: f32) {
        self.move_base(by);
    }

    /// Follows the drift of the two clocks. Returns `false` if the path has not been seen empty since the last call.
    pub fn renew_base(&mut self, tolerance: f32) -> bool {
        let was_empty = self.least < tolerance;
        if was_empty {
            self.move_base(self.least);
        }
        self.least = self.steady;
        was_empty
    }
}
