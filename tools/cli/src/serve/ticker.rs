//! Paces an app's ticks on the server's clock, which runs on through a hot restart.

use std::time::Duration;

use tickwire::Host;

/// An app that has fallen this many ticks behind skips them instead of catching up.
const MAX_CATCH_UP: u32 = 3;

pub struct Ticker {
    tick: Duration,
    /// When the next tick is due.
    due: Option<Duration>,
}

impl Ticker {
    pub fn new(tick: Duration) -> Self {
        Self { tick, due: None }
    }

    /// Sleeps until the next tick. Returns how many have been skipped.
    pub fn wait(&mut self, host: &Host) -> u32 {
        let due = self.due.unwrap_or(host.clock());
        let behind = host.clock().saturating_sub(due).div_duration_f64(self.tick) as u32;
        let skipped = if behind >= MAX_CATCH_UP { behind } else { 0 };
        std::thread::sleep(due.saturating_sub(host.clock()));
        self.due = Some(due + self.tick * (skipped + 1));
        skipped
    }

    pub fn save(&self) -> [u8; 8] {
        (self.due.unwrap_or_default().as_nanos() as u64).to_le_bytes()
    }

    pub fn restore(&mut self, bytes: [u8; 8]) {
        self.due = Some(Duration::from_nanos(u64::from_le_bytes(bytes)));
    }
}
