//! The records of incoming messages that must wait, which all the connections of a shard draw from.

use std::collections::VecDeque;

use super::assembly::Assembly;
use super::tracks::Tracks;
use crate::delivery::{Capacity, Rules, Slot, Stream};
use crate::memory::{Budget, Buffer, HashIndex, Id, OutOfMemory, Slab};
use crate::time::Micros;

/// The two lists that a record can be on at once.
pub(super) const ALL: usize = 0;
pub(super) const SIDE: usize = 1;

#[derive(Default)]
pub(super) enum Content {
    /// It waits for room.
    Offered,
    /// It has room and no fragment yet. The flag says whether the peer has been told.
    Granted(Assembly, bool),
    Assembling(Assembly),
    /// It waits for earlier messages.
    Complete(Buffer),
    /// It was delivered or given up ahead of its turn. The record only marks its id as seen.
    #[default]
    Done,
}

pub(crate) struct Held {
    pub(super) stream: Stream,
    pub(super) key: Option<u16>,
    pub(super) bundle: bool,
    pub(super) id: u16,
    pub(super) total: u32,
    /// The lowest packet number that any of its bytes came in.
    pub(super) packet: u64,
    pub(super) touched_at: Micros,
    pub(super) content: Content,
}

pub(crate) struct ReceiveStore {
    pub(super) held: Slab<Held, 2>,
    index: HashIndex,
    pub(super) tracks: Tracks,
    /// The connections with an offer that waits for the arena, in order of arrival.
    waiting: VecDeque<Slot>,
    is_waiting: Box<[bool]>,
}

/// `id` is a message id, or the low bits of an unreliable message's first packet number.
fn key_of(slot: Slot, stream: Stream, id: u32) -> u64 {
    u64::from(slot) << 40 | u64::from(stream.channel) << 35 | (stream.mode as u64) << 32 | u64::from(id)
}

impl ReceiveStore {
    pub fn new(
        rules: &Rules,
        capacity: &Capacity,
        secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        // A wire without credit has other rules for what waits, and keeps it by itself.
        let (held, slots) =
            if rules.abilities.has_credit { (capacity.held(), capacity.slots) } else { (0, 0) };
        Ok(Self {
            held: Slab::new(held, budget)?,
            index: HashIndex::new(held, secret, budget)?,
            tracks: Tracks::new(slots * rules.tracks_per_connection(), budget)?,
            waiting: budget.deque(slots)?,
            is_waiting: budget.filled(slots, || false)?,
        })
    }

    #[inline]
    pub fn prefetch_tracks(&self, first: usize) {
        self.tracks.prefetch(first);
    }

    pub fn records_in_use(&self) -> usize {
        self.held.len()
    }

    pub(super) fn find(&self, slot: Slot, stream: Stream, id: u32) -> Option<Id<Held>> {
        self.index.find(key_of(slot, stream, id)).map(Id::from_index)
    }

    /// Records that are free for messages that nothing is waiting for.
    pub(super) fn spare(&self) -> usize {
        self.held.vacant().saturating_sub(self.held.capacity() / 4)
    }

    pub(super) fn insert(&mut self, slot: Slot, id: u32, held: Held) -> Option<Id<Held>> {
        let key = key_of(slot, held.stream, id);
        let record = self.held.insert(held).ok()?;
        self.index.insert(record.index(), key);
        Some(record)
    }

    pub(super) fn remove(&mut self, record: Id<Held>) {
        self.index.remove(record.index());
        self.held.remove(record);
    }

    /// The connection that is first in line for the arena.
    pub fn first_waiting(&self) -> Option<Slot> {
        self.waiting.front().copied()
    }

    pub(super) fn wait(&mut self, slot: Slot) {
        if !std::mem::replace(&mut self.is_waiting[slot as usize], true) {
            self.waiting.push_back(slot);
        }
    }

    /// Takes the first connection out of the line.
    pub fn stop_waiting(&mut self) {
        if let Some(slot) = self.waiting.pop_front() {
            self.is_waiting[slot as usize] = false;
        }
    }
}
