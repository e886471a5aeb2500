//! How long packets wait on their way to the peer: their delay, less that of the path with no queue of ours.

use super::{MS, Sample};
use crate::base::time::{Micros, SECOND};
use crate::delivery::ARRIVAL_PERIOD;

/// A transit time is known only modulo [`ARRIVAL_PERIOD`], and is taken to be at most this far below the base.
const MOST_BELOW: Micros = ARRIVAL_PERIOD / 4;
/// Beyond this round trip, a transit time could be a whole period longer than it reads.
const AMBIGUOUS: Micros = 2 * SECOND;
/// A longer step between two samples is an outage, and not noise.
const MAX_STEP: f32 = 30.0 * MS;

/// All but `base` are in microseconds above that.
#[derive(Default)]
pub(super) struct QueueDelay {
    /// The transit time of the empty path: the lowest average since a drain last measured it.
    base: Option<u32>,
    average: f32,
    latest: f32,
    /// The average step from one sample to the next.
    noise: f32,
    /// The lowest average since the base was last renewed.
    least: f32,
    /// How far the base has moved since that was last asked.
    moved: f32,
}

impl QueueDelay {
    #[inline]
    pub fn queue(&self) -> f32 {
        self.average
    }

    pub fn noise(&self) -> f32 {
        self.noise
    }

    /// Returns the sample's own delay above the base.
    #[inline]
    pub fn update(&mut self, sample: &Sample) -> f32 {
        let transit = sample.transit % ARRIVAL_PERIOD;
        let base = Micros::from(*self.base.get_or_insert(transit as u32));
        let above = match sample.round_trip {
            ..AMBIGUOUS => {
                ((transit + ARRIVAL_PERIOD + MOST_BELOW - base) % ARRIVAL_PERIOD) as f32 - MOST_BELOW as f32
            }
            round_trip => (round_trip - AMBIGUOUS / 2) as f32,
        };
        self.noise += ((above - self.latest).abs().min(MAX_STEP) - self.noise) / 16.0;
        self.latest = above;
        self.average += (above - self.average) / 2.0;
        self.least = self.least.min(self.average);
        if self.average < 0.0 {
            self.move_base(self.average.floor());
        }
        self.latest
    }

    fn move_base(&mut self, by: f32) {
        let moved = |base: u32| (i64::from(base) + by as i64).rem_euclid(ARRIVAL_PERIOD as i64) as u32;
        (self.base, self.moved) = (self.base.map(moved), self.moved + by);
        (self.average, self.latest, self.least) = ((self.average - by).max(0.0), self.latest - by, 0.0);
    }

    pub fn take_moved(&mut self) -> f32 {
        std::mem::take(&mut self.moved)
    }

    /// A drain has found this much delay that is not ours.
    pub fn raise_base(&mut self, by: f32) {
        self.move_base(by.max(0.0));
    }

    /// Follows the drift of the two clocks. Returns `false` if the path has not been seen empty since the last call.
    pub fn renew_base(&mut self, tolerance: f32) -> bool {
        let was_empty = self.least < tolerance;
        if was_empty {
            self.move_base(self.least);
        }
        self.least = self.average;
        was_empty
    }
}
