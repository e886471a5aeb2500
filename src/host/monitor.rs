//! Reads a host's figures from any thread.

use std::sync::Arc;

use super::metrics::{Metrics, sum_counters};
use crate::base::time::SharedClock;
use crate::base::{Counter, Counters, Protocol, QualityPolicy, Resource};
use crate::config::Config;
use crate::queues::SharedStats;

/// Knows whether a host's threads are making progress.
pub(crate) trait HealthCheck: Send + Sync {
    fn is_healthy(&self) -> bool;
}

/// A view of a host's figures that can be cloned and sent to another thread. Reading it takes no
/// lock, allocates nothing and wakes no shard.
#[derive(Clone)]
pub struct Monitor {
    pub(super) shards: Arc<[Arc<SharedStats>]>,
    pub(super) clock: SharedClock,
    pub(super) protocol: Protocol,
    pub(super) policy: QualityPolicy,
    health_check: Option<Arc<dyn HealthCheck>>,
}

impl Monitor {
    pub(crate) fn new(
        shards: impl IntoIterator<Item = Arc<SharedStats>>,
        config: &Config,
        clock: SharedClock,
        health_check: Option<Arc<dyn HealthCheck>>,
    ) -> Self {
        let (protocol, policy) = (config.wire.protocol, config.rules.quality.clone());
        Self { shards: shards.into_iter().collect(), clock, protocol, policy, health_check }
    }

    pub(crate) fn counters(&self) -> Counters {
        sum_counters(&self.shards)
    }

    /// The outcome of a drain: the connections that are still open, and those that have ended uncleanly
    /// since that counter stood at `unclean_before`.
    pub(crate) fn unclean_since(&self, unclean_before: u64) -> usize {
        let metrics = self.snapshot();
        (metrics.used(Resource::Connections) + metrics.counters().get(Counter::UncleanDisconnects)
            - unclean_before) as usize
    }

    /// The figures of all shards together.
    pub fn snapshot(&self) -> Metrics {
        Metrics::of(&self.shards)
    }

    /// The figures of each shard.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = Metrics> {
        self.shards.chunks(1).map(Metrics::of)
    }

    /// Whether every shard has finished a pass in the last three seconds, and no game thread has left
    /// its events unread for [`stall_timeout`](crate::Config::stall_timeout). A polled host is healthy
    /// if it has been polled within that time.
    pub fn is_healthy(&self) -> bool {
        let mut workers = self.shards.iter().flat_map(|shard| &shard.workers);
        self.health_check.as_ref().is_none_or(|health_check| health_check.is_healthy())
            && !workers.any(|worker| worker.is_stalled())
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.snapshot().fmt(f)
    }
}
