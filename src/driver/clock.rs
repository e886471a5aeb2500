//! The system's clocks.

use std::net::SocketAddr;
use std::time::SystemTime;

use crate::base::time::{Micros, unix_micros};
use crate::protocol::Instance;
use crate::shard::Clock;

/// Timeouts and the estimate of a server's clock are right after a sleep only if this counts it.
#[cfg(all(feature = "system", target_os = "linux"))]
fn monotonic_time() -> Micros {
    crate::io::time_since_boot()
}

#[cfg(not(all(feature = "system", target_os = "linux")))]
fn monotonic_time() -> Micros {
    static ORIGIN: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    crate::base::time::micros(ORIGIN.elapsed())
}

#[derive(Clone, Copy)]
pub(crate) struct SystemClock {
    /// What the system's clock read at its start.
    pub started: Micros,
}

impl SystemClock {
    pub fn start() -> Self {
        Self { started: monotonic_time() }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Micros {
        monotonic_time().saturating_sub(self.started)
    }

    fn unix_time(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
    }
}

impl Instance {
    /// Call it once the address is bound, since an earlier server may have had it until then.
    pub fn starting_now(address: SocketAddr) -> Self {
        Self { address, started_at: unix_micros(SystemTime::now()) }
    }
}
