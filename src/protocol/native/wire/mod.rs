//! The bytes of the native protocol: [`handshake`] packets, and data packets made of a [`header`]
//! and [`frame`]s.

pub(super) mod frame;
pub(super) mod handshake;
pub(super) mod header;
pub(super) mod packer;
#[cfg(test)]
mod tests;

use crate::base::Slot;

/// The high four bits of every datagram.
pub(super) const VERSION: u8 = 1;
/// Where a datagram names the shard that it is for.
pub(crate) const SHARD_OFFSET: u32 = 1;

/// Names a connection at the host that issued it: a shard, a slot, and in the bits that the slot
/// leaves, a generation. Only the issuer knows where the last two meet.
pub(super) type WireId = u32;

#[derive(Clone, Copy)]
pub(super) struct IdScheme {
    shard: u8,
    slot_bits: u32,
}

impl IdScheme {
    pub fn new(shard: u8, slots: usize) -> Self {
        Self { shard, slot_bits: slots.next_power_of_two().ilog2() }
    }

    pub fn shard(self) -> u8 {
        self.shard
    }

    pub fn id(self, slot: Slot, generation: u32) -> WireId {
        u32::from(self.shard) << 24 | (generation << self.slot_bits | slot) & 0xFF_FFFF
    }

    pub fn slot(self, id: WireId) -> Slot {
        id & ((1 << self.slot_bits) - 1)
    }
}
