//! Time as the protocol sees it: a count that the driver passes in.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// Microseconds: a span, or an instant on a monotonic clock that began with its host.
pub(crate) type Micros = u64;

pub(crate) const MILLISECOND: Micros = 1000;
pub(crate) const SECOND: Micros = 1_000_000;
/// The deadline of a timer that is not running.
pub(crate) const NEVER: Micros = Micros::MAX;

/// A host's clock, for any thread.
pub(crate) type SharedClock = Arc<dyn Fn() -> Micros + Send + Sync>;

/// Capped at nine years, so that sums and small multiples of spans cannot overflow.
pub(crate) fn micros(span: Duration) -> Micros {
    span.as_micros().min(1 << 48) as Micros
}

/// A wall-clock time as microseconds since 1970.
pub(crate) fn unix_micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros().try_into().unwrap_or(u64::MAX)
}
