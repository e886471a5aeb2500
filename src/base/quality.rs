//! Whether a link is good or bad, and the thresholds that decide it.

use std::time::Duration;

use super::time::{Micros, micros};

/// A link's state. It is bad while its average round trip is long, and during an outage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LinkQuality {
    /// Send at the full rate.
    Good,
    /// Send less often.
    Bad,
}

/// When a link turns bad and good again, for [`Config::quality`](crate::Config::quality).
///
/// A bad link must stay below the threshold for a penalty time. Turning bad within the probation
/// time of turning good doubles the penalty, and each probation time spent good halves it. An outage
/// has no penalty: it ends with the first ack.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct QualityPolicy {
    pub(crate) bad_rtt: Micros,
    pub(crate) good_rate: u32,
    pub(crate) bad_rate: u32,
    pub(crate) min_penalty: Micros,
    pub(crate) first_penalty: Micros,
    pub(crate) max_penalty: Micros,
    pub(crate) probation: Micros,
}

impl Default for QualityPolicy {
    fn default() -> Self {
        Self {
            bad_rtt: 250_000,
            good_rate: 30,
            bad_rate: 10,
            min_penalty: 1_000_000,
            first_penalty: 4_000_000,
            max_penalty: 60_000_000,
            probation: 10_000_000,
        }
    }
}

impl QualityPolicy {
    /// The average round trip at which a link turns bad. Default: 250 ms.
    pub fn bad_rtt(self, rtt: Duration) -> Self {
        Self { bad_rtt: micros(rtt), ..self }
    }

    /// The suggested send rates, in Hz. Default: 30 and 10.
    pub fn send_rates(self, good: u32, bad: u32) -> Self {
        Self { good_rate: good, bad_rate: bad, ..self }
    }

    /// The penalty's least, first and greatest value. Default: 1, 4 and 60 s.
    pub fn penalty(self, min: Duration, first: Duration, max: Duration) -> Self {
        Self { min_penalty: micros(min), first_penalty: micros(first), max_penalty: micros(max), ..self }
    }

    /// The probation time. Default: 10 s.
    pub fn probation(self, probation: Duration) -> Self {
        Self { probation: micros(probation), ..self }
    }

    pub(crate) fn send_rate(&self, quality: LinkQuality) -> u32 {
        match quality {
            LinkQuality::Good => self.good_rate,
            LinkQuality::Bad => self.bad_rate,
        }
    }
}
