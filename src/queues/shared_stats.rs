//! The figures of one shard, which the workers and any monitor read without asking it.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::backlogs::Backlogs;
use super::capacity::Capacity;
use super::connection_stats::ConnectionStats;
use super::gauges::{FreeSpace, RttHistogram, SharedCounters, bump};
use super::peer_limits::PeerLimits;
use super::repeating_error::RepeatingError;
use super::wake::WakeFlag;
use crate::base::memory::{OutOfMemory, Padded, Preallocator};
use crate::base::{Shortage, Slot};

/// What one worker and one shard know of each other.
#[derive(Default)]
pub(crate) struct WorkerStats {
    /// Armed when `send` has answered "full", so that completions wake the worker as events do.
    pub wants_room: WakeFlag,
    pub send_space: FreeSpace,
    refusals: Padded<[AtomicU64; Shortage::ALL.len()]>,
    /// Those of them that met a connection which had borrowed nothing.
    blameless_refusals: AtomicU64,
    is_tight: AtomicBool,
    is_stalled: AtomicBool,
}

impl WorkerStats {
    /// Whether it has left events unread for the stall timeout.
    pub fn is_stalled(&self) -> bool {
        self.is_stalled.load(Relaxed)
    }

    pub(super) fn set_stalled(&self, is_stalled: bool) {
        set_flag(&self.is_stalled, is_stalled);
    }

    /// Whether half of its surplus for sending is lent.
    pub fn is_tight(&self) -> bool {
        self.is_tight.load(Relaxed)
    }

    pub(super) fn set_tight(&self, is_tight: bool) {
        set_flag(&self.is_tight, is_tight);
    }

    pub fn refusals(&self) -> [u64; Shortage::ALL.len()] {
        self.refusals.0.each_ref().map(|count| count.load(Relaxed))
    }

    pub fn blameless_refusals(&self) -> u64 {
        self.blameless_refusals.load(Relaxed)
    }

    pub(super) fn count_refusal(&self, shortage: Shortage, is_blameless: bool) {
        bump(&self.refusals.0[shortage as usize], 1);
        if is_blameless {
            bump(&self.blameless_refusals, 1);
        }
    }
}

/// A store in every pass would take the cache line from its readers.
fn set_flag(flag: &AtomicBool, value: bool) {
    if flag.load(Relaxed) != value {
        flag.store(value, Relaxed);
    }
}

pub(crate) struct SharedStats {
    pub capacity: Capacity,
    pub counters: SharedCounters,
    pub repeating_error: RepeatingError,
    pub rtt: RttHistogram,
    pub receive_space: FreeSpace,
    pub peer_limits: PeerLimits,
    pub backlogs: Backlogs,
    pub workers: Box<[WorkerStats]>,
    tick: Padded<AtomicU32>,
    connections: Box<[ConnectionStats]>,
}

impl SharedStats {
    pub(super) fn new(capacity: Capacity, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            capacity,
            counters: SharedCounters::default(),
            repeating_error: RepeatingError::default(),
            rtt: RttHistogram::default(),
            receive_space: FreeSpace::default(),
            peer_limits: PeerLimits::new(capacity.slots, memory)?,
            workers: memory.filled(capacity.workers, WorkerStats::default)?,
            tick: Padded::default(),
            connections: memory.filled(capacity.slots, ConnectionStats::default)?,
            backlogs: Backlogs::new(capacity.slots, memory)?,
        })
    }

    #[inline]
    pub fn connection(&self, slot: Slot) -> &ConnectionStats {
        &self.connections[slot as usize]
    }

    /// How many ticks the first worker has ended.
    pub fn tick(&self) -> u32 {
        self.tick.0.load(Relaxed)
    }

    pub(super) fn set_tick(&self, tick: u32) {
        self.tick.0.store(tick, Relaxed);
    }
}
