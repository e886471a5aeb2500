//! Radon: no handshake, and each packet delivered once, in any order. `docs/radon.md` specifies it.

mod endpoint;
mod header;
mod peer_state;
mod received;
mod restart;
mod session;
mod window;

pub(crate) use endpoint::Radon;
pub(crate) use header::{HEADER, Header};
pub(crate) use peer_state::{InFlight, PeerState, Resumption};
pub(crate) use window::WINDOW;

use crate::config::Capabilities;

/// By slot, what is kept of its last connection. A dialling slot keeps its address, so the server
/// may still remember that one.
type Store = Box<[Option<Resumption>]>;
type EndpointState = super::EndpointState<Store>;
type Table = super::wire::TableOf<Radon>;

const _: () = assert!(Capabilities::RADON_HEADER == HEADER);
