//! The records of incoming messages that must wait, which all the connections of a shard draw from.

use super::assembly::Assembly;
use crate::delivery::{Context, Slot};
use crate::memory::{Budget, Buffer, HashIndex, Id, OutOfMemory, Slab};
use crate::protocol::raknet::wire::NUMBER_MASK;
use crate::protocol::raknet::wire::frame::Position;
use crate::time::Micros;

/// The two lists that a record can be on at once.
pub(super) const ALL: usize = 0;
pub(super) const SIDE: usize = 1;

#[derive(Default)]
pub(super) enum Content {
    Assembling(Assembly),
    /// The application's. The buffer can be longer than the message.
    Message(Buffer, usize),
    Disconnect,
    /// One of the protocol's own, which has been acted on and only takes its turn.
    #[default]
    Nothing,
}

impl Content {
    pub fn len(&self) -> usize {
        match self {
            Self::Assembling(Assembly { buffer, .. }) | Self::Message(buffer, _) => buffer.len(),
            Self::Disconnect | Self::Nothing => 0,
        }
    }

    pub fn release(self, cx: &mut Context) {
        if let Self::Assembling(Assembly { buffer, .. }) | Self::Message(buffer, _) = self {
            cx.uplink.release(buffer);
        }
    }
}

pub(super) struct Record {
    pub position: Position,
    pub touched_at: Micros,
    pub content: Content,
}

/// What a record is found by. Sequenced messages have none.
#[derive(Clone, Copy)]
pub(super) enum Key {
    Ordered { channel: u8, order: u32 },
    Split(u16),
}

impl Key {
    fn of(self, slot: Slot) -> u64 {
        u64::from(slot) << 32
            | u64::from(match self {
                Self::Ordered { channel, order } => u32::from(channel) << 24 | order & NUMBER_MASK,
                Self::Split(id) => 1 << 31 | u32::from(id),
            })
    }
}

pub(crate) struct Store {
    pub(super) records: Slab<Record, 2>,
    index: HashIndex,
    /// The highest size limit of any channel, which takes too long to find for each piece.
    pub(super) largest_message: usize,
}

impl Store {
    pub fn new(cx: &Context, hash_secret: u64, budget: &mut Budget) -> Result<Self, OutOfMemory> {
        let capacity = &cx.uplink.board.capacity;
        Ok(Self {
            records: Slab::new(capacity.held(), budget)?,
            index: HashIndex::new(capacity.held(), hash_secret, budget)?,
            largest_message: cx.rules.largest(),
        })
    }

    /// Records that are free for messages that nothing is waiting for.
    pub(super) fn spare(&self) -> usize {
        self.records.vacant().saturating_sub(self.records.capacity() / 4)
    }

    pub(super) fn find(&self, slot: Slot, key: Key) -> Option<Id<Record>> {
        self.index.find(key.of(slot)).map(Id::from_index)
    }

    pub(super) fn insert(
        &mut self,
        slot: Slot,
        key: Option<Key>,
        record: Record,
    ) -> Result<Id<Record>, Record> {
        self.records
            .insert(record)
            .inspect(|id| key.into_iter().for_each(|key| self.index.insert(id.index(), key.of(slot))))
    }

    /// The record is on no list.
    pub(super) fn remove(&mut self, id: Id<Record>) -> Content {
        let content = std::mem::take(&mut self.records[id].content);
        self.index.remove(id.index());
        self.records.remove(id);
        content
    }
}
