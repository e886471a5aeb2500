//! What is measured across all the groups of a running test.

use std::collections::HashSet;
use std::time::Duration;

use super::stall::StallDetector;
use crate::error::Error;
use crate::report::{CONNECT, DurationHistogram, MessageInterval, Timeline, interval_of};

pub struct Measurement {
    /// When the last stage ends. It is zero until the first stage begins.
    pub end: Duration,
    /// By the second.
    pub timeline: Timeline<MessageInterval>,
    /// The seconds in an interval of a group's timeline.
    interval: u64,
    /// How long after their timers expired the bots were woken.
    pub lateness: DurationHistogram<2>,
    /// How long the bots' thread has waited.
    pub idle: Duration,
    /// By server, so that one that answers does not hide one that stands still.
    pub stalls: Vec<StallDetector>,
    /// The peak number of the clients that it measures, of all generators together.
    pub clients: usize,
    pub operation_names: HashSet<String>,
    /// What a bot has done that ends the test.
    pub error: Option<Error>,
}

impl Measurement {
    /// `known` are the names of the operations that the scenario has.
    pub fn new(
        duration: Duration,
        servers: usize,
        clients: usize,
        known: impl Iterator<Item = String>,
    ) -> Self {
        Self {
            end: Duration::ZERO,
            timeline: Timeline::default(),
            interval: interval_of(duration),
            lateness: DurationHistogram::default(),
            idle: Duration::ZERO,
            stalls: (0..servers).map(|_| StallDetector::default()).collect(),
            clients,
            operation_names: known.chain([CONNECT.to_owned()]).collect(),
            error: None,
        }
    }

    pub fn has_begun(&self) -> bool {
        !self.end.is_zero()
    }

    /// Where a time lies in the test's timeline, and in a group's. What happens before the first stage counts
    /// in the first interval, and what happens after the last stage in the last.
    #[inline]
    pub fn position(&self, time: Duration) -> (usize, usize) {
        let second = time.min(self.end.saturating_sub(Duration::from_nanos(1))).as_secs();
        (second as usize, if self.interval == 1 { second } else { second / self.interval } as usize)
    }
}
