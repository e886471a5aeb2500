//! Tickwire's own protocol. `docs/protocol.md` specifies its wire.

mod dialer;
mod endpoint;
mod listener;
mod protection;
mod session;
mod wire;

pub(crate) use endpoint::Native;
use protection::KeyCache;
pub(crate) use wire::SHARD_OFFSET;

type EndpointState = super::EndpointState<KeyCache>;
type Table = super::wire::TableOf<Native>;
