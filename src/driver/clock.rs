//! The system's clocks.

use std::net::SocketAddr;
use std::time::{Instant, SystemTime};

use crate::base::time::{Micros, unix_micros};
use crate::protocol::Instance;
use crate::shard::Clock;

#[derive(Clone, Copy)]
pub(crate) struct SystemClock {
    started: Instant,
}

impl SystemClock {
    pub fn start() -> Self {
        Self { started: Instant::now() }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Micros {
        let elapsed = self.started.elapsed();
        elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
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
