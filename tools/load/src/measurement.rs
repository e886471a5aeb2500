//! The clock of a running test, and what is measured across all its groups.

use std::time::{Duration, Instant};

use crate::report::{DurationHistogram, Timeline};
use crate::stall::StallDetector;

pub struct Measurement {
    /// The instant that all times count from. It is reset when the first stage begins.
    pub origin: Instant,
    /// When the last stage ends. It is zero until the first stage begins.
    pub end: Duration,
    pub timeline: Timeline,
    /// How long after their timers expired the bots were woken.
    pub lateness: DurationHistogram<2>,
    pub stalls: StallDetector,
    /// The peak number of the clients that it measures, of all generators together.
    pub clients: usize,
}

impl Measurement {
    pub fn new(clients: usize) -> Self {
        Self {
            origin: Instant::now(),
            end: Duration::ZERO,
            timeline: Timeline::default(),
            lateness: DurationHistogram::default(),
            stalls: StallDetector::default(),
            clients,
        }
    }

    pub fn now(&self) -> Duration {
        self.origin.elapsed()
    }
}
