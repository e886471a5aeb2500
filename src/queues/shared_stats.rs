//! The figures of one shard, which the workers and any monitor read without asking it.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::backlogs::Backlogs;
use super::capacity::Capacity;
use super::channel_stats::{ChannelCounts, ChannelStats};
use super::connection_stats::ConnectionStats;
use super::directory::Directory;
use super::gauges::{CountsByKind, FreeSpace, Lag, SharedCounters, SharedHistogram, bump};
use super::peer_limits::PeerLimits;
use super::recorder::Recorders;
use super::repeating_error::RepeatingError;
use super::stats::Stats;
use super::wake::WakeFlag;
use crate::base::memory::{OutOfMemory, Padded, Preallocator};
use crate::base::time::Micros;
use crate::base::{ConnectionId, DisconnectReason, QualityPolicy, Shortage, Slot, Verdict};

/// What one worker and one shard know of each other.
#[derive(Default)]
pub(crate) struct WorkerStats {
    /// Armed when `send` has answered "full", so that completions wake the worker as events do.
    pub wants_room: WakeFlag,
    pub send_space: FreeSpace,
    refusals: CountsByKind<{ Shortage::ALL.len() }>,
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
        self.refusals.get()
    }

    pub fn blameless_refusals(&self) -> u64 {
        self.blameless_refusals.load(Relaxed)
    }

    pub(super) fn count_refusal(&self, shortage: Shortage, is_blameless: bool) {
        self.refusals.add(shortage as usize, 1);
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
    shard: usize,
    /// The index of the shard's first connection.
    first_index: usize,
    pub counters: SharedCounters,
    pub repeating_error: RepeatingError,
    pub rtt: SharedHistogram,
    pub loop_delays: SharedHistogram,
    pub lag: Lag,
    /// The open connections by their own verdict, and those that have ended by their reason.
    pub verdicts: CountsByKind<{ Verdict::NAMES.len() }>,
    pub disconnects: CountsByKind<{ DisconnectReason::NAMES.len() }>,
    pub receive_space: FreeSpace,
    pub peer_limits: PeerLimits,
    pub backlogs: Backlogs,
    pub channels: ChannelCounts,
    pub directory: Directory,
    pub recorders: Recorders,
    pub workers: Box<[WorkerStats]>,
    tick: Padded<AtomicU32>,
    connections: Box<[ConnectionStats]>,
}

impl SharedStats {
    pub(super) fn new(
        capacity: Capacity,
        (shard, first_index): (usize, usize),
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            capacity,
            counters: SharedCounters::default(),
            repeating_error: RepeatingError::default(),
            shard,
            first_index,
            rtt: SharedHistogram::default(),
            loop_delays: SharedHistogram::default(),
            lag: Lag::default(),
            verdicts: CountsByKind::default(),
            disconnects: CountsByKind::default(),
            channels: ChannelCounts::new(capacity.slots, memory)?,
            directory: Directory::new(capacity.slots, memory)?,
            recorders: Recorders::default(),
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

    pub fn connection_id(&self, slot: Slot, generation: u32) -> ConnectionId {
        ConnectionId::new(self.first_index + slot as usize, self.shard, generation)
    }

    /// `None` if the id is of another shard.
    pub fn slot_of(&self, connection: ConnectionId) -> Option<Slot> {
        let slot = connection.index().checked_sub(self.first_index)?;
        (slot < self.capacity.slots).then_some(slot as Slot)
    }

    pub fn is_overloaded(&self) -> bool {
        self.lag.is_overloaded.load(Relaxed)
    }

    /// An overloaded shard makes all its connections look ill, so that is the verdict of each.
    pub fn read(&self, slot: Slot, now: Micros, policy: &QualityPolicy) -> Stats {
        let stats = self.connection(slot).read(now, self.tick(), policy);
        if self.is_overloaded() { Stats { verdict: Verdict::Overloaded, ..stats } } else { stats }
    }

    /// `None` if there is no such channel.
    pub fn read_channel(&self, slot: Slot, channel: u8) -> Option<ChannelStats> {
        let queued_bytes = *self.backlogs.get(slot).get(usize::from(channel))?;
        Some(self.channels.read(slot, channel, queued_bytes))
    }

    /// How many ticks the first worker has ended.
    pub fn tick(&self) -> u32 {
        self.tick.0.load(Relaxed)
    }

    pub(super) fn set_tick(&self, tick: u32) {
        self.tick.0.store(tick, Relaxed);
    }
}
