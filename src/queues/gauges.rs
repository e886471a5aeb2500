//! Figures that one thread writes and any thread may read.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::base::memory::PoolSize;
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{Counter, Counters};

/// Adds to a value that only this thread writes, which needs no locked instruction.
#[inline]
pub(super) fn bump(value: &AtomicU64, amount: u64) {
    value.store(value.load(Relaxed).wrapping_add(amount), Relaxed);
}

#[derive(Default)]
pub(crate) struct SharedCounters(CountsByKind<{ Counter::ALL.len() }>);

impl SharedCounters {
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.0.add(counter as usize, amount as i64);
    }

    pub fn sum<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Counters {
        Counters::from_fn(|index| all.clone().map(|counters| counters.0.0[index].load(Relaxed)).sum())
    }
}

/// What is free of a queue, and of the small and the large part of its pool.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct FreeSpace([AtomicU64; 3]);

impl FreeSpace {
    #[inline]
    pub fn set(&self, records: usize, bytes: PoolSize) {
        for (gauge, value) in self.0.iter().zip([records, bytes.small, bytes.large]) {
            gauge.store(value as u64, Relaxed);
        }
    }

    pub fn get(&self) -> [u64; 3] {
        self.0.each_ref().map(|gauge| gauge.load(Relaxed))
    }
}

/// Up to 1 ms, up to 2 ms and so on to 2,048 ms, and the rest.
const BUCKETS: usize = 13;

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct SharedHistogram {
    buckets: [AtomicU64; BUCKETS],
    sum: AtomicU64,
}

impl SharedHistogram {
    #[inline]
    pub fn record(&self, sample: Micros) {
        let bucket = sample.div_ceil(MILLISECOND).next_power_of_two().ilog2() as usize;
        bump(&self.buckets[bucket.min(BUCKETS - 1)], 1);
        bump(&self.sum, sample);
    }

    pub fn sum<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Histogram {
        Histogram {
            buckets: std::array::from_fn(|index| {
                all.clone().map(|one| one.buckets[index].load(Relaxed)).sum()
            }),
            sum: Duration::from_micros(all.map(|one| one.sum.load(Relaxed)).sum()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Histogram {
    buckets: [u64; BUCKETS],
    pub sum: Duration,
}

impl Histogram {
    /// Each bucket's upper bound and count.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> + use<> {
        let bounds = (0..BUCKETS - 1).map(|bucket| Duration::from_millis(1 << bucket));
        bounds.chain([Duration::MAX]).zip(self.buckets)
    }
}

/// A count for each of `N` kinds.
#[repr(align(128))]
pub(crate) struct CountsByKind<const N: usize>([AtomicU64; N]);

impl<const N: usize> Default for CountsByKind<N> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }
}

impl<const N: usize> CountsByKind<N> {
    #[inline]
    pub fn add(&self, kind: usize, amount: i64) {
        bump(&self.0[kind], amount as u64);
    }

    pub fn get(&self) -> [u64; N] {
        self.0.each_ref().map(|count| count.load(Relaxed))
    }
}

/// How far a shard and its game are behind with their work.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Lag {
    /// Their recent peaks.
    pub loop_delay: AtomicU64,
    pub event_delay: AtomicU64,
    pub is_overloaded: AtomicBool,
}
