//! Finds out how much of a delay is our own queue, by halving the window until the delay stops falling.
//!
//! What is left then is the path's: a longer route, jitter, or another flow's queue.

use super::Sample;
use crate::base::time::SECOND;
use crate::delivery::recovery::pacer::URGENT_RATE;

/// What is still falling after this many halvings is taken for a queue.
const MAX_STEPS: u8 = 4;
const MIN_SAMPLES: u16 = 2;
/// By then it is given up, whatever has kept it from measuring.
const MAX_ROUNDS: u8 = 5 * MAX_STEPS;

pub(super) struct Drain {
    window: f32,
    steps: u8,
    rounds: u8,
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
            rounds: 0,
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

    /// Returns whether it has taken too long.
    pub fn end_round(&mut self) -> bool {
        self.rounds += 1;
        self.rounds == MAX_ROUNDS
    }

    /// `queued` is the sample's delay above the base. At the end, returns how much of that is not ours.
    pub fn on_sample(
        &mut self,
        sample: &Sample,
        cycle: f32,
        queued: f32,
        tolerance: f32,
        newest_sent: u64,
    ) -> Option<f32> {
        // Urgent packets go whatever the window, and may have met the queue that is being drained.
        let urgent = URGENT_RATE as f32 * (cycle - queued).max(0.0) / SECOND as f32;
        if sample.number <= self.after || (sample.in_flight - sample.size) as f32 > self.window + urgent {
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
        *self = Self {
            steps: self.steps + 1,
            rounds: self.rounds,
            previous: delay,
            ..Self::new(self.window.min(sample.in_flight as f32), newest_sent)
        };
        None
    }
}
