//! How connections are numbered.

use std::fmt;

/// A connection's index in its shard's tables.
pub(crate) type Slot = u32;

/// Identifies one connection. A later connection gets another id, so once the disconnected event has
/// been released, every use of this one is an error.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionId(u64);

impl ConnectionId {
    pub(crate) fn new(index: usize, shard: usize, generation: u32) -> Self {
        Self(u64::from(generation) << 40 | (shard as u64) << 32 | index as u64)
    }

    /// A number below `max_connections` that no other current connection has, for the game's own tables.
    pub fn index(self) -> usize {
        self.0 as u32 as usize
    }

    /// The shard that serves the connection.
    pub fn shard(self) -> usize {
        usize::from((self.0 >> 32) as u8)
    }

    /// The id as a number, for logs and for other languages.
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// The reverse of [`to_bits`](Self::to_bits).
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub(crate) fn next_generation(self) -> Self {
        Self(self.0.wrapping_add(1 << 40))
    }
}

impl fmt::Debug for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConnectionId({self})")
    }
}

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.index(), self.0 >> 40)
    }
}
