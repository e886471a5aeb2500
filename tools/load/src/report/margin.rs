//! What a run may lose against its baseline.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

/// How much worse than its baseline a run may be. The default is 20% and 5 ms.
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct Margin {
    pub(super) share: f64,
    pub(super) time: Duration,
}

impl Default for Margin {
    fn default() -> Self {
        Self { share: 0.2, time: Duration::from_millis(5) }
    }
}

impl Margin {
    /// The share of its old value by which any figure may worsen, such as 0.1 for 10%.
    pub fn share(self, share: f64) -> Self {
        Self { share, ..self }
    }

    /// A latency may also grow by this much, where that is more. A short one doubles from noise alone.
    pub fn time(self, time: Duration) -> Self {
        Self { time, ..self }
    }
}

impl Display for Margin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}% or {:?}", (100.0 * self.share) as f32, self.time)
    }
}
