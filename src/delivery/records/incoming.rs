//! What the native protocol keeps for incoming messages that must wait.

use super::assembly::Assembly;
use super::held::HeldStore;
use super::next_ids::NextIds;
use super::tracks::Tracks;
use crate::base::memory::{Id, OutOfMemory, Preallocator};
use crate::base::time::Micros;
use crate::base::{Slot, StreamId};
use crate::config::DeliveryRules;
use crate::delivery::transfers::Transfers;
use crate::queues::{Capacity, RecvBuffer, SlabCapacity};

#[derive(Default)]
pub(crate) enum Content {
    /// It has no buffer yet.
    Offered,
    /// It has none, and its sender has yet to offer it in this round.
    Recalled,
    /// It has a buffer and no fragment yet. The flag says whether the peer has been told.
    Granted(Assembly, bool),
    Assembling(Assembly),
    /// It waits for earlier messages.
    Complete(RecvBuffer),
    /// It was delivered or given up out of order. The record only marks its id as seen.
    #[default]
    Done,
}

impl Content {
    pub fn assembly(&self) -> Option<&Assembly> {
        match self {
            Self::Granted(assembly, _) | Self::Assembling(assembly) => Some(assembly),
            _ => None,
        }
    }
}

pub(crate) struct Held {
    pub stream: StreamId,
    pub key: Option<u16>,
    pub bundle: bool,
    pub id: u16,
    /// How often it has been recalled.
    pub round: u8,
    /// The low bits of the packet that brought this round's offer. Fragments in earlier ones are of an old round.
    pub offered_in: u32,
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
    pub transfers: Transfers,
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
        let held = if rules.capabilities.has_credit { capacity.held() } else { SlabCapacity::default() };
        let slots = held.slots;
        Ok(Self {
            held: HeldStore::new(held, secret, memory)?,
            tracks: Tracks::new(slots, rules, memory)?,
            next_ids: NextIds::new(slots, memory)?,
            transfers: Transfers::new(capacity.slots, secret, memory)?,
        })
    }

    pub fn records_in_use(&self) -> usize {
        self.held.records.len()
    }

    pub fn find(&self, slot: Slot, stream: StreamId, id: u32) -> Option<Id<Held>> {
        self.held.find(key_of(slot, stream, id))
    }

    pub fn insert(&mut self, (slot, count): (Slot, &mut u32), id: u32, held: Held) -> Result<Id<Held>, Held> {
        self.held.insert(count, Some(key_of(slot, held.stream, id)), held)
    }
}
