//! The records of messages and packets in transit. All the connections of a shard draw them from shared
//! slabs, so an idle connection holds none.

pub(super) mod assembly;
pub(super) mod held;
pub(super) mod incoming;
pub(super) mod next_ids;
pub(super) mod outgoing;
pub(super) mod packet;
pub(super) mod quota;
pub(super) mod tracks;
