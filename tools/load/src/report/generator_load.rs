//! How hard the generators had to work, and whether that shows in the results.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::histogram::DurationHistogram;

/// A generator is the bottleneck if a hundredth of its bots wake later than this.
const MAX_LATENESS: Duration = Duration::from_millis(20);
/// Or if one of its threads is busy for more than this share of the time.
const MAX_BUSY: f64 = 0.9;
/// Or if a pool is full for more than this share of the time.
const MAX_FULL: f64 = 0.1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GeneratorLoad {
    /// How long after their time bots were woken.
    pub lateness: DurationHistogram<2>,
    pub busiest_shard: f64,
    pub kernel_drops: u64,
    #[serde(default)]
    pub bot_thread: f64,
    #[serde(default)]
    pub busiest_relay: f64,
    /// The share of the time in which a pool for large incoming messages had nothing left to lend.
    #[serde(default)]
    pub pool_full: f64,
    /// A limit that it ran into, in words.
    #[serde(default)]
    pub limit: Option<String>,
}

impl GeneratorLoad {
    pub fn add(&mut self, other: &Self) {
        self.lateness.add(&other.lateness);
        self.kernel_drops = self.kernel_drops.saturating_add(other.kernel_drops);
        self.busiest_shard = self.busiest_shard.max(other.busiest_shard);
        self.bot_thread = self.bot_thread.max(other.bot_thread);
        self.busiest_relay = self.busiest_relay.max(other.busiest_relay);
        self.pool_full = self.pool_full.max(other.pool_full);
        self.limit = self.limit.take().or_else(|| other.limit.clone());
    }

    pub fn bottleneck(&self) -> Option<String> {
        let busy = |thread: &str, share: f64| {
            (share > MAX_BUSY).then(|| format!("{thread} was busy {:.0}% of the time", 100.0 * share))
        };
        let lateness = self.lateness.quantile(0.99).filter(|&lateness| lateness > MAX_LATENESS);
        let reasons = [
            lateness.map(|lateness| format!("bots woke up to {:.0} ms late", 1e3 * lateness.as_secs_f64())),
            busy("a network thread", self.busiest_shard),
            busy("the bots' thread", self.bot_thread),
            busy("the thread of its links", self.busiest_relay),
            (self.kernel_drops > 0).then(|| format!("its socket dropped {} datagrams", self.kernel_drops)),
            (self.pool_full > MAX_FULL).then(|| {
                format!("its `large_message_pool` was full {:.0}% of the time", 100.0 * self.pool_full)
            }),
            self.limit.as_ref().map(|limit| tickwire::escaped(limit).to_string()),
        ];
        Some(reasons.into_iter().flatten().collect::<Vec<_>>().join(", and ")).filter(|all| !all.is_empty())
    }
}
