//! What the native protocol keeps for incoming messages that must wait.

use std::collections::VecDeque;

use super::assembly::Assembly;
use super::held::HeldStore;
use super::next_ids::NextIds;
use super::tracks::Tracks;
use crate::base::memory::{Id, OutOfMemory, Preallocator};
use crate::base::time::Micros;
use crate::base::{Slot, StreamId};
use crate::config::DeliveryRules;
use crate::queues::{Capacity, RecvBuffer};

#[derive(Default)]
pub(crate) enum Content {
    /// It has no buffer yet.
    Offered,
    /// It has a buffer and no fragment yet. The flag says whether the peer has been told.
    Granted(Assembly, bool),
    Assembling(Assembly),
    /// It waits for earlier messages.
    Complete(RecvBuffer),
    /// It was delivered or given up out of order. The record only marks its id as seen.
    #[default]
    Done,
}

pub(crate) struct Held {
    pub stream: StreamId,
    pub key: Option<u16>,
    pub bundle: bool,
    pub id: u16,
    pub total: u32,
    /// The lowest packet number that any of its bytes came in.
    pub packet: u64,
    pub touched_at: Micros,
    pub content: Content,
}

pub(crate) struct ReceiveStore {
    pub held: HeldStore<Held>,
    pub tracks: Tracks,
    pub next_ids: NextIds,
    /// The connections with an offer that waits for the large pool, in order of arrival.
    waiting: VecDeque<Slot>,
    is_waiting: Box<[bool]>,
}

/// `id` is a message id, or the low bits of an unreliable message's first packet number.
fn key_of(slot: Slot, stream: StreamId, id: u32) -> u64 {
    u64::from(slot) << 40 | u64::from(stream.channel) << 35 | (stream.mode as u64) << 32 | u64::from(id)
}

impl ReceiveStore {
    pub fn new(
        rules: &DeliveryRules,
        capacity: &Capacity,
        secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        // A protocol without credit keeps its waiting messages in a store of its own.
        let (held, slots) =
            if rules.capabilities.has_credit { (capacity.held(), capacity.slots) } else { (0, 0) };
        Ok(Self {
            held: HeldStore::new(held, secret, memory)?,
            tracks: Tracks::new(slots * rules.tracks_per_connection(), memory)?,
            next_ids: NextIds::new(slots, memory)?,
            waiting: memory.deque(slots)?,
            is_waiting: memory.filled(slots, || false)?,
        })
    }

    pub fn records_in_use(&self) -> usize {
        self.held.records.len()
    }

    pub fn find(&self, slot: Slot, stream: StreamId, id: u32) -> Option<Id<Held>> {
        self.held.find(key_of(slot, stream, id))
    }

    pub fn insert(&mut self, slot: Slot, id: u32, held: Held) -> Result<Id<Held>, Held> {
        self.held.insert(Some(key_of(slot, held.stream, id)), held)
    }

    /// The connection that is first in the queue for the large pool.
    pub fn first_waiting(&self) -> Option<Slot> {
        self.waiting.front().copied()
    }

    pub fn wait(&mut self, slot: Slot) {
        if !std::mem::replace(&mut self.is_waiting[slot as usize], true) {
            self.waiting.push_back(slot);
        }
    }

    /// Takes the first connection out of that queue.
    pub fn stop_waiting(&mut self) {
        if let Some(slot) = self.waiting.pop_front() {
            self.is_waiting[slot as usize] = false;
        }
    }
}
