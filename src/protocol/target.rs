//! Where a dialling endpoint's connections send from and to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::base::Slot;
use crate::base::datagram::Path;
use crate::queues::OtherServer;

/// The server that an endpoint dials, and how each of its connections gets an address of its own.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    /// Each slot has the socket with its number.
    OwnSockets(SocketAddr),
    /// All share socket 0, and each slot sends from the loopback address that many after `first`.
    OwnAddresses { server: SocketAddr, first: Ipv4Addr },
}

impl Target {
    /// The slot that a datagram has come to, which need not exist.
    #[inline]
    pub fn slot(self, path: &Path) -> Option<Slot> {
        match (self, path.local) {
            (Self::OwnSockets(_), _) => Some(path.socket),
            (Self::OwnAddresses { first, .. }, Some(IpAddr::V4(local))) => {
                u32::from(local).checked_sub(first.into())
            }
            (Self::OwnAddresses { .. }, _) => None,
        }
    }

    /// The path of a slot's connection to `other`, or without one to the target's own server.
    pub fn path(self, slot: Slot, other: Option<OtherServer>) -> Path {
        let to = |server: SocketAddr| Path::to(other.map_or(server, |other| other.beside(server)));
        match self {
            Self::OwnSockets(server) => Path { socket: slot, ..to(server) },
            Self::OwnAddresses { server, first } => {
                Path { local: Some(Ipv4Addr::from(u32::from(first) + slot).into()), ..to(server) }
            }
        }
    }
}
