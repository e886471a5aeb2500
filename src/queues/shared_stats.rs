//! The figures of one shard, which the workers and any monitor read without asking it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use super::capacity::Capacity;
use super::connection_stats::{Backlogs, ConnectionStats};
use super::gauges::{FreeSpace, RttHistogram, SharedCounters};
use super::peer_limits::PeerLimits;
use super::wake::WakeFlag;
use crate::base::Slot;
use crate::base::memory::{OutOfMemory, Padded, Preallocator};

/// What one worker and one shard know of each other.
#[derive(Default)]
pub(crate) struct WorkerStats {
    /// Armed when `send` has answered "full", so that completions wake the worker as events do.
    pub wants_room: WakeFlag,
    pub send_space: FreeSpace,
    is_stalled: AtomicBool,
}

impl WorkerStats {
    /// Whether it has left events unread for the stall timeout.
    pub fn is_stalled(&self) -> bool {
        self.is_stalled.load(Relaxed)
    }

    pub(super) fn set_stalled(&self, is_stalled: bool) {
        // A store in every pass would take the cache line from its readers.
        if self.is_stalled() != is_stalled {
            self.is_stalled.store(is_stalled, Relaxed);
        }
    }
}

pub(crate) struct SharedStats {
    pub capacity: Capacity,
    pub counters: SharedCounters,
    pub rtt: RttHistogram,
    pub receive_space: FreeSpace,
    pub peer_limits: PeerLimits,
    pub workers: Box<[WorkerStats]>,
    tick: Padded<AtomicU32>,
    connections: Box<[ConnectionStats]>,
    backlogs: Box<[Backlogs]>,
}

impl SharedStats {
    pub(super) fn new(capacity: Capacity, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            capacity,
            counters: SharedCounters::default(),
            rtt: RttHistogram::default(),
            receive_space: FreeSpace::default(),
            peer_limits: PeerLimits::new(capacity.slots, memory)?,
            workers: memory.filled(capacity.workers, WorkerStats::default)?,
            tick: Padded::default(),
            connections: memory.filled(capacity.slots, ConnectionStats::default)?,
            backlogs: memory.filled(capacity.slots, Backlogs::default)?,
        })
    }

    #[inline]
    pub fn connection(&self, slot: Slot) -> &ConnectionStats {
        &self.connections[slot as usize]
    }

    pub fn backlogs(&self, slot: Slot) -> &Backlogs {
        &self.backlogs[slot as usize]
    }

    /// How many ticks the first worker has ended.
    pub fn tick(&self) -> u32 {
        self.tick.0.load(Relaxed)
    }

    pub(super) fn set_tick(&self, tick: u32) {
        self.tick.0.store(tick, Relaxed);
    }
}
