//! Reads a host's figures from any thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::delivery::{Board, Counter, Counters, RTT_BUCKETS, Resource};

/// Knows whether a host's threads are making progress.
pub(crate) trait Pulse: Send + Sync {
    fn is_healthy(&self) -> bool;
}

/// A view of a host's figures that can be cloned and sent to another thread. Reading it takes no
/// lock, allocates nothing and wakes no shard.
#[derive(Clone)]
pub struct Monitor {
    pub(crate) boards: Arc<[Arc<Board>]>,
    pub(crate) pulse: Option<Arc<dyn Pulse>>,
}

impl Monitor {
    /// The figures of all shards together.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.boards)
    }

    /// The figures of each shard.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = Snapshot> {
        self.boards.chunks(1).map(Snapshot::of)
    }

    /// Whether every shard has finished a pass in the last three seconds, and no game thread has left
    /// its events unread for [`stall_timeout`](crate::Config::stall_timeout). A polled host is healthy
    /// if it has been polled within that time.
    pub fn is_healthy(&self) -> bool {
        let mut workers = self.boards.iter().flat_map(|board| &board.desks);
        self.pulse.as_ref().is_none_or(|pulse| pulse.is_healthy())
            && !workers.any(|worker| worker.is_stalled.load(Relaxed))
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.snapshot().fmt(f)
    }
}

/// A host's or a shard's figures. They are read one by one, so two of them may be a moment apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    counters: Counters,
    free: [u64; Resource::ALL.len()],
    capacity: [u64; Resource::ALL.len()],
    rtt_buckets: [u64; RTT_BUCKETS],
    rtt_sum: u64,
}

fn add<const N: usize>(sum: [u64; N], more: [u64; N]) -> [u64; N] {
    std::array::from_fn(|index| sum[index] + more[index])
}

impl Snapshot {
    fn of(boards: &[Arc<Board>]) -> Self {
        let counters = Counters::sum(boards.iter().map(|board| &board.counters));
        let capacity_of = |board: &Arc<Board>| {
            let (all, [out, into]) =
                (board.capacity, [board.capacity.send_pool, board.capacity.receive_pool]);
            [
                all.slots,
                all.outgoing(),
                all.workers * out.small,
                all.workers * out.large,
                all.messages,
                into.small,
                into.large,
            ]
            .map(|size| size as u64)
        };
        let free_of = |board: &Arc<Board>| {
            let (out, into) = (
                board.desks.iter().map(|desk| desk.send_room.get()).fold([0; _], add),
                board.receive_room.get(),
            );
            [0, out[0], out[1], out[2], into[0], into[1], into[2]]
        };
        let (capacity, mut free) =
            (boards.iter().map(capacity_of).fold([0; _], add), boards.iter().map(free_of).fold([0; _], add));
        let connections = counters.get(Counter::Connects).saturating_sub(counters.get(Counter::Disconnects));
        free[Resource::Connections as usize] =
            capacity[Resource::Connections as usize].saturating_sub(connections);
        let buckets_of = |board: &Arc<Board>| board.rtt.buckets.each_ref().map(|bucket| bucket.load(Relaxed));
        let rtt_sum = boards.iter().map(|board| board.rtt.sum.load(Relaxed)).sum();
        Self {
            counters,
            free,
            capacity,
            rtt_buckets: boards.iter().map(buckets_of).fold([0; _], add),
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
