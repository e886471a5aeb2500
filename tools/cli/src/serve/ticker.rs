//! Paces an app's ticks on the server's clock, which runs on through a hot restart.

use std::time::Duration;

use tickwire::Host;

/// An app that has fallen this many ticks behind skips them instead of catching up.
const MAX_CATCH_UP: u32 = 3;

#[derive(Default)]
pub struct Ticker {
    /// When the next tick is due.
    due: Option<Duration>,
}

impl Ticker {
    /// Sleeps until the next tick. Returns how many have been skipped.
    pub fn wait(&mut self, host: &Host, tick: Duration) -> u32 {
        let due = self.due.unwrap_or(host.clock());
        let behind = host.clock().saturating_sub(due).div_duration_f64(tick) as u32;
        let skipped = if behind >= MAX_CATCH_UP { behind } else { 0 };
        std::thread::sleep(due.saturating_sub(host.clock()));
        self.due = Some(due + tick * (skipped + 1));
        skipped
    }

    pub fn to_bytes(&self) -> [u8; 8] {
        (self.due.unwrap_or_default().as_nanos() as u64).to_le_bytes()
    }

    pub fn from_bytes(bytes: [u8; 8]) -> Self {
        Self { due: Some(Duration::from_nanos(u64::from_le_bytes(bytes))) }
    }
}
