//! Tickwire's own protocol. `docs/protocol.md` specifies its wire.

mod dialer;
mod endpoint;
mod listener;
mod protection;
mod session;
mod wire;

pub(crate) use endpoint::Native;
pub(crate) use protection::KeyCache;
pub(crate) use wire::{MAX_SHARDS, MAX_SLOTS, SHARD_OFFSET};

type Env = super::Env<KeyCache>;
type Table = super::table::Table<Native>;
