//! The bytes of the native protocol: [`handshake`] packets with their [`parameters`], and data
//! packets made of a [`header`] and [`frame`]s.

pub(super) mod denial;
pub(super) mod frame;
pub(super) mod handshake;
pub(super) mod header;
pub(super) mod packer;
pub(super) mod parameters;
pub(super) mod redirect;
mod report;
pub(super) mod sealed;
#[cfg(test)]
mod tests;

use crate::base::Slot;
use crate::config::limits::MAX_SLOTS;

/// The high four bits of every datagram.
pub(super) const VERSION: u8 = 2;
/// Where a datagram names the shard that it is for.
pub(crate) const SHARD_OFFSET: u32 = 1;

/// The low four bits of every datagram.
mod kind {
    pub const REQUEST: u8 = 0;
    pub const COOKIE: u8 = 1;
    pub const DENY: u8 = 2;
    pub const REPLY: u8 = 3;
    pub const JOIN: u8 = 4;
    pub const VERDICT: u8 = 5;
    pub const WITHDRAW: u8 = 6;
    pub const ADDRESS_PROBE: u8 = 7;
    /// And the next, which asks for an ack at once.
    pub const DATA: u8 = 8;
    pub const RESET_PROBE: u8 = 10;
    pub const RESET: u8 = 11;
}

/// Finds a connection at the host that issued it: a shard, four bits of a generation, and a slot.
/// The layout does not depend on the number of slots, so an id means the same in a larger host.
pub(super) type WireId = u32;

const SLOT_BITS: u32 = MAX_SLOTS.ilog2();

pub(super) fn wire_id(shard: u8, slot: Slot, generation: u32) -> WireId {
    u32::from(shard) << 24 | (generation << SLOT_BITS | slot) & 0xFF_FFFF
}

pub(super) fn slot_of(id: WireId) -> Slot {
    id & ((1 << SLOT_BITS) - 1)
}

pub(super) fn shard_of(id: WireId) -> u8 {
    (id >> 24) as u8
}

/// A server's whole id for a connection. The random tail keeps it from recurring, after a restart too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FullId {
    pub id: WireId,
    pub tail: u64,
}
