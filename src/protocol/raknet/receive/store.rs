//! What RakNet keeps for incoming messages that must wait.

use super::assembly::Assembly;
use crate::base::Slot;
use crate::base::memory::{Id, OutOfMemory, Preallocator};
use crate::base::time::Micros;
use crate::delivery::{Context, HeldStore};
use crate::protocol::raknet::wire::NUMBER_MASK;
use crate::protocol::raknet::wire::frame::Position;
use crate::queues::RecvBuffer;

#[derive(Default)]
pub(super) enum Content {
    Assembling(Assembly),
    /// The application's. The buffer can be longer than the message.
    Message(RecvBuffer, usize),
    Disconnect,
    /// One of the protocol's own, which has been acted on and only fills its index in the order.
    #[default]
    Nothing,
}

impl Content {
    pub fn release(self, cx: &mut Context, slot: Slot) {
        match self {
            Self::Assembling(assembly) => cx.cancel_transfer(slot, assembly.buffer),
            Self::Message(buffer, _) => cx.events.pool.free(slot, buffer),
            Self::Disconnect | Self::Nothing => {}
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
pub(super) enum RecordKey {
    Ordered { channel: u8, order: u32 },
    Split(u16),
}

impl RecordKey {
    pub fn of(self, slot: Slot) -> u64 {
        u64::from(slot) << 32
            | u64::from(match self {
                Self::Ordered { channel, order } => u32::from(channel) << 24 | order & NUMBER_MASK,
                Self::Split(id) => 1 << 31 | u32::from(id),
            })
    }
}

pub(crate) struct Store {
    pub(super) held: HeldStore<Record>,
    /// The highest size limit of any channel, which takes too long to find for each piece.
    pub(super) largest_message: usize,
}

impl Store {
    pub fn new(cx: &Context, hash_secret: u64, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let held = HeldStore::new(cx.stats.capacity.held(), hash_secret, memory)?;
        Ok(Self { held, largest_message: cx.rules.largest() })
    }

    pub(super) fn find(&self, slot: Slot, key: RecordKey) -> Option<Id<Record>> {
        self.held.find(key.of(slot))
    }
}
