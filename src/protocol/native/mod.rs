//! Tickwire's own protocol. `docs/protocol.md` specifies its wire.

mod decryptor;
mod dialer;
mod endpoint;
mod handshake;
mod listener;
mod protection;
mod saved;
mod session;
mod slots;
mod wire;

pub use decryptor::{Decrypted, Decryptor, KeyLogError};
pub(crate) use dialer::write_probe;
pub(crate) use endpoint::Native;
use protection::KeyCache;
pub(crate) use wire::SHARD_OFFSET;
use wire::parameters::EncodedParameters;

type EndpointState = super::EndpointState<Store>;
type Table = super::wire::TableOf<Native>;

/// What the connections of one shard share.
pub(crate) struct Store {
    keys: KeyCache,
    redirects: session::Redirects,
    moved_slots: slots::MovedSlots,
    /// This host's own, as they go into every handshake.
    parameters: EncodedParameters,
    /// The slot of the datagram after the one in hand, until all that it needs is being fetched.
    upcoming: Option<crate::base::Slot>,
}
