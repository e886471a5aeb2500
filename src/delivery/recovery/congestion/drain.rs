//! Finds out how much of a delay is our own queue, by halving the window until the delay stops falling.
//!
//! What is left then is the path's: a longer route, jitter, or another flow's queue.

use super::Sample;
use crate::base::time::SECOND;
use crate::delivery::recovery::pacer::URGENT_RATE;

/// What is still falling after this many halvings is taken for a queue.
const MAX_STEPS: u8 = 4;
const MIN_SAMPLES: u16 = 2;
/// The last packet may overrun a window.
const OVERRUN: f32 = 1500.0;

pub(super) struct Drain {
    window: f32,
    steps: u8,
    /// The step measures the packets after the first of these, up to the second once that is known.
    after: u64,
    last: u64,
    sum: f32,
    samples: u16,
    /// The average delay of the step before.
    previous: f32,
}

impl Drain {
    pub fn new(in_flight: f32, newest_sent: u64) -> Self {
        Self {
            window: in_flight / 2.0,
            steps: 1,
            after: newest_sent,
            last: 0,
            sum: 0.0,
            samples: 0,
            previous: f32::INFINITY,
        }
    }

    #[inline]
    pub fn window(&self) -> f32 {
        self.window.max(1.0)
    }

    /// `queued` is the sample's delay above the base. At the end, returns how much of that is not ours.
    pub fn on_sample(
        &mut self,
        sample: &Sample,
        queued: f32,
        tolerance: f32,
        newest_sent: u64,
    ) -> Option<f32> {
        // Urgent packets go whatever the window, and may have met the queue that is being drained.
        let urgent = URGENT_RATE as f32 * (sample.round_trip as f32 - queued).max(0.0) / SECOND as f32;
        if sample.number <= self.after || sample.in_flight as f32 > self.window + OVERRUN + urgent {
            return None;
        }
        if self.samples == 0 {
            self.last = sample.number.midpoint(newest_sent);
        }
        (self.sum, self.samples) = (self.sum + queued, self.samples.saturating_add(1));
        if sample.number < self.last || self.samples < MIN_SAMPLES {
            return None;
        }
        let delay = self.sum / f32::from(self.samples);
        if delay < tolerance || (delay - self.previous).abs() < tolerance {
            return Some(delay.min(self.previous));
        } else if self.steps == MAX_STEPS {
            return Some(0.0);
        }
        *self = Self { steps: self.steps + 1, previous: delay, ..Self::new(self.window, newest_sent) };
        None
    }
}
