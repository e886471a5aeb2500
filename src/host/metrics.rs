//! A host's or a shard's figures at one moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::base::{Counter, Counters, DisconnectReason, Resource, Shortage, Verdict};
use crate::queues::{Capacity, Histogram, SharedCounters, SharedHistogram, SharedStats};

/// A host's or a shard's figures. They are read one by one, so two of them may be a moment apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Metrics {
    counters: Counters,
    free: [u64; Resource::ALL.len()],
    capacity: [u64; Resource::ALL.len()],
    refusals: [u64; Shortage::ALL.len()],
    verdicts: [u64; Verdict::NAMES.len()],
    disconnects: [u64; DisconnectReason::NAMES.len()],
    round_trips: Histogram,
    loop_delays: Histogram,
    loop_delay: Duration,
    event_delay: Duration,
}

fn add<const N: usize>(sum: [u64; N], more: [u64; N]) -> [u64; N] {
    std::array::from_fn(|index| sum[index] + more[index])
}

pub(super) fn sum_counters(shards: &[Arc<SharedStats>]) -> Counters {
    SharedCounters::sum(shards.iter().map(|shard| &shard.counters))
}

/// As each connection's statistics have it: on an overloaded shard, that is the verdict of all.
fn verdicts_of(shard: &Arc<SharedStats>) -> [u64; Verdict::NAMES.len()] {
    let own = shard.verdicts.get();
    let overloaded = |index: usize| if index == Verdict::Overloaded.index() { own.iter().sum() } else { 0 };
    if shard.is_overloaded() { std::array::from_fn(overloaded) } else { own }
}

impl Metrics {
    pub(super) fn of(shards: &[Arc<SharedStats>]) -> Self {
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
        let longest = |span: fn(&SharedStats) -> &AtomicU64| {
            Duration::from_micros(shards.iter().map(|shard| span(shard).load(Relaxed)).fold(0, u64::max))
        };
        Self {
            counters,
            free,
            capacity,
            refusals: shards
                .iter()
                .flat_map(|shard| &shard.workers)
                .map(|worker| worker.refusals())
                .fold([0; _], add),
            verdicts: shards.iter().map(verdicts_of).fold([0; _], add),
            disconnects: shards.iter().map(|shard| shard.disconnects.get()).fold([0; _], add),
            round_trips: SharedHistogram::sum(shards.iter().map(|shard| &shard.rtt)),
            loop_delays: SharedHistogram::sum(shards.iter().map(|shard| &shard.loop_delays)),
            loop_delay: longest(|shard| &shard.lag.loop_delay),
            event_delay: longest(|shard| &shard.lag.event_delay),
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
        self.round_trips.buckets()
    }

    /// The sum of those round trips.
    pub fn round_trip_sum(&self) -> Duration {
        self.round_trips.sum
    }

    /// How many connections have each [verdict](Verdict::NAMES).
    pub fn verdicts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Verdict::NAMES.iter().copied().zip(self.verdicts)
    }

    /// How many connections have ended for each [reason](DisconnectReason::NAMES).
    pub fn disconnects(&self) -> impl Iterator<Item = (&'static str, u64)> {
        DisconnectReason::NAMES.iter().copied().zip(self.disconnects)
    }

    /// How late the passes of the event loop have begun since the start, in the form of
    /// [`round_trips`](Self::round_trips). A pass is late by the time since its first timer was due or, if
    /// datagrams have been left unread, since the socket was last emptied.
    pub fn loop_delays(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.loop_delays.buckets()
    }

    /// The sum of those delays.
    pub fn loop_delay_sum(&self) -> Duration {
        self.loop_delays.sum
    }

    /// The longest of them in the last second or two, on any shard.
    pub fn loop_delay(&self) -> Duration {
        self.loop_delay
    }

    /// The longest that a game thread has left its events unread in the last second or two.
    pub fn event_delay(&self) -> Duration {
        self.event_delay
    }
}
