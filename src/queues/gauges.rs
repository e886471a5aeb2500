//! Figures that one thread writes and any thread may read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::memory::PoolSize;
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{Counter, Counters};

/// Adds to a value that only this thread writes, which needs no locked instruction.
#[inline]
pub(super) fn bump(value: &AtomicU64, amount: u64) {
    value.store(value.load(Relaxed).wrapping_add(amount), Relaxed);
}

#[repr(align(128))]
pub(crate) struct SharedCounters([AtomicU64; Counter::ALL.len()]);

impl Default for SharedCounters {
    fn default() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }
}

impl SharedCounters {
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        bump(&self.0[counter as usize], amount);
    }

    pub fn sum<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Counters {
        Counters::from_fn(|index| all.clone().map(|counters| counters.0[index].load(Relaxed)).sum())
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
pub(crate) const RTT_BUCKETS: usize = 13;

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct RttHistogram {
    pub buckets: [AtomicU64; RTT_BUCKETS],
    pub sum: AtomicU64,
}

impl RttHistogram {
    #[inline]
    pub fn record(&self, sample: Micros) {
        let bucket = sample.div_ceil(MILLISECOND).next_power_of_two().ilog2() as usize;
        bump(&self.buckets[bucket.min(RTT_BUCKETS - 1)], 1);
        bump(&self.sum, sample);
    }
}
