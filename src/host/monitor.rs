//! Reads a host's figures from any thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::base::{Counter, Counters, Resource, Shortage};
use crate::queues::{Capacity, RTT_BUCKETS, SharedCounters, SharedStats};

/// Knows whether a host's threads are making progress.
pub(crate) trait HealthCheck: Send + Sync {
    fn is_healthy(&self) -> bool;
}

/// A view of a host's figures that can be cloned and sent to another thread. Reading it takes no
/// lock, allocates nothing and wakes no shard.
#[derive(Clone)]
pub struct Monitor {
    shards: Arc<[Arc<SharedStats>]>,
    health_check: Option<Arc<dyn HealthCheck>>,
}

impl Monitor {
    pub(crate) fn new(
        shards: impl IntoIterator<Item = Arc<SharedStats>>,
        health_check: Option<Arc<dyn HealthCheck>>,
    ) -> Self {
        Self { shards: shards.into_iter().collect(), health_check }
    }

    pub(crate) fn counters(&self) -> Counters {
        sum_counters(&self.shards)
    }

    /// The outcome of a drain: the connections that are still open, and those that have ended uncleanly
    /// since that counter stood at `unclean_before`.
    pub(crate) fn unclean_since(&self, unclean_before: u64) -> usize {
        let metrics = self.snapshot();
        (metrics.used(Resource::Connections) + metrics.counters.get(Counter::UncleanDisconnects)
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

/// A host's or a shard's figures. They are read one by one, so two of them may be a moment apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Metrics {
    counters: Counters,
    free: [u64; Resource::ALL.len()],
    capacity: [u64; Resource::ALL.len()],
    refusals: [u64; Shortage::ALL.len()],
    rtt_buckets: [u64; RTT_BUCKETS],
    rtt_sum: u64,
}

fn add<const N: usize>(sum: [u64; N], more: [u64; N]) -> [u64; N] {
    std::array::from_fn(|index| sum[index] + more[index])
}

fn sum_counters(shards: &[Arc<SharedStats>]) -> Counters {
    SharedCounters::sum(shards.iter().map(|shard| &shard.counters))
}

impl Metrics {
    fn of(shards: &[Arc<SharedStats>]) -> Self {
        let counters = sum_counters(shards);
        let capacity_of = |shard: &Arc<SharedStats>| {
            let all @ Capacity { slots, workers, send, receive, .. } = shard.capacity;
            [
                slots,
                all.outgoing(),
                workers * send.bytes.small,
                workers * send.bytes.large,
                receive.messages,
                receive.bytes.small,
                receive.bytes.large,
            ]
            .map(|size| size as u64)
        };
        let free_of = |shard: &Arc<SharedStats>| {
            let (send, receive) = (
                shard.workers.iter().map(|worker| worker.send_space.get()).fold([0; _], add),
                shard.receive_space.get(),
            );
            [0, send[0], send[1], send[2], receive[0], receive[1], receive[2]]
        };
        let (capacity, mut free) =
            (shards.iter().map(capacity_of).fold([0; _], add), shards.iter().map(free_of).fold([0; _], add));
        let connections = counters.get(Counter::Connects).saturating_sub(counters.get(Counter::Disconnects));
        free[Resource::Connections as usize] =
            capacity[Resource::Connections as usize].saturating_sub(connections);
        let buckets_of =
            |shard: &Arc<SharedStats>| shard.rtt.buckets.each_ref().map(|bucket| bucket.load(Relaxed));
        let rtt_sum = shards.iter().map(|shard| shard.rtt.sum.load(Relaxed)).sum();
        Self {
            counters,
            free,
            capacity,
            refusals: shards
                .iter()
                .flat_map(|shard| &shard.workers)
                .map(|worker| worker.refusals())
                .fold([0; _], add),
            rtt_buckets: shards.iter().map(buckets_of).fold([0; _], add),
            rtt_sum,
        }
    }

    /// Everything that has been counted since the start.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// How much of a resource is in use. The sending side's figures are from the last poll or flush.
    pub fn used(&self, resource: Resource) -> u64 {
        self.capacity(resource).saturating_sub(self.free[resource as usize])
    }

    /// How much of it there is.
    pub fn capacity(&self, resource: Resource) -> u64 {
        self.capacity[resource as usize]
    }

    /// How often `send` has answered "full" for this reason.
    pub fn refusals(&self, shortage: Shortage) -> u64 {
        self.refusals[shortage as usize]
    }

    /// The round trips measured since the start: how many took up to each bound and longer than
    /// the one before. The last bound is `Duration::MAX`.
    pub fn round_trips(&self) -> impl Iterator<Item = (Duration, u64)> {
        let bounds = (0..RTT_BUCKETS - 1).map(|bucket| Duration::from_millis(1 << bucket));
        bounds.chain([Duration::MAX]).zip(self.rtt_buckets)
    }

    /// The sum of those round trips.
    pub fn round_trip_sum(&self) -> Duration {
        Duration::from_micros(self.rtt_sum)
    }
}
