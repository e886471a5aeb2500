//! Replication, with a schema that is described at run time.

mod replica;
mod replicator;
mod schema;
mod world;

use engine::replication::Totals;

use crate::pointers::write_sized;
use crate::status::Outcome;

/// Names an entity, on the server and on its clients alike, and never a later one. Its low 32 bits are an index below `max_entities`.
pub type tickwire_entity = u64;

/// An id that no entity has.
pub const TICKWIRE_NO_ENTITY: u64 = 0;

/// The channel that replication uses. Keep the game's own messages off it.
pub const TICKWIRE_REPLICATION_CHANNEL: u32 = 29;

const _: () = assert!(TICKWIRE_REPLICATION_CHANNEL == engine::replication::CHANNEL as u32);

/// What a replicator has sent, or a replica received.
#[repr(C)]
pub struct tickwire_totals {
    pub size: usize,
    pub packets: u64,
    pub bytes: u64,
    /// The states of single entities in those packets.
    pub updates: u64,
    /// On a server, how often an entity had to wait a tick for lack of room.
    pub deferred: u64,
}

unsafe fn write_totals(
    out: *mut tickwire_totals,
    Totals { packets, bytes, updates, deferred, .. }: Totals,
) -> Outcome {
    write_sized(out, "totals", |size| Ok(tickwire_totals { size, packets, bytes, updates, deferred }))
}
