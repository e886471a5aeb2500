//! The settings that protocols run by.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::{Protocol, native, radon, raknet};
use crate::datagram::Path;
use crate::delivery::{Abilities, Mtu, Slot};
use crate::security::{Cipher, Security};
use crate::time::Micros;

/// What every IPv4 path carries: 576 bytes less the IP and UDP headers. Handshakes fit it.
pub(crate) const MIN_DATAGRAM: usize = 548;
/// What a 9,000-byte jumbo frame carries.
pub(crate) const MAX_DATAGRAM: usize = 8972;
/// What every IPv6 path carries: 1,280 bytes less the IP and UDP headers.
const MIN_DATAGRAM_V6: u16 = 1232;

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub protocol: Protocol,
    pub raknet: raknet::Settings,
    pub radon: radon::Retries,
    pub protocol_id: u64,
    pub security: Security,
    pub cipher: Cipher,
    pub keep_alive: Option<Micros>,
    pub timeout: Micros,
    pub connect_timeout: Micros,
    pub close_timeout: Micros,
    pub link_mtu: u16,
    pub pinned_datagram: Option<u16>,
    pub packet_rate: Limit,
    /// Where a client's server may be, if there is a choice. Its requests go to each in turn.
    pub candidates: Vec<SocketAddr>,
}

impl Settings {
    pub fn abilities(&self) -> Abilities {
        match self.protocol {
            Protocol::Native => native::ABILITIES,
            Protocol::RakNet => raknet::abilities(self),
            Protocol::Radon => radon::abilities(self),
        }
    }

    /// Where a datagram names its shard. Without that, the kernel's hash of its addresses chooses one.
    pub fn shard_offset(&self) -> Option<u32> {
        (self.protocol == Protocol::Native).then_some(native::SHARD_OFFSET)
    }

    /// The address to try next, which is the same one if there is no choice.
    pub fn candidate_after(&self, tried: SocketAddr) -> SocketAddr {
        let place = self.candidates.iter().position(|&address| address == tried);
        place.map_or(tried, |place| self.candidates[(place + 1) % self.candidates.len()])
    }

    /// The largest datagram to a peer that this host's own link carries.
    pub fn link_datagram(&self, peer: SocketAddr) -> u16 {
        self.link_mtu - if peer.is_ipv4() { 28 } else { 48 }
    }

    pub fn mtu_for(&self, peer: SocketAddr) -> Mtu {
        let base = if peer.is_ipv4() { MIN_DATAGRAM as u16 } else { MIN_DATAGRAM_V6 };
        match self.pinned_datagram {
            Some(size) => Mtu::new(size, size),
            None => Mtu::new(base, base.max(self.link_datagram(peer))),
        }
    }

    /// The largest datagram that is sent or received. Pinning limits only what is sent.
    pub fn largest_datagram(&self) -> usize {
        (self.link_mtu - 28).max(MIN_DATAGRAM_V6).max(self.pinned_datagram.unwrap_or(0)).into()
    }
}

/// A limit on what one peer may do.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    /// Loopback is exempt, since that is where load tests and relays come from.
    Default(u32),
    Chosen(u32),
}

impl Limit {
    #[inline]
    pub fn on(self, peer: IpAddr) -> Option<u32> {
        match self {
            Self::Default(_) if peer.is_loopback() => None,
            Self::Default(limit) | Self::Chosen(limit) => Some(limit),
        }
    }
}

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

    pub fn path(self, slot: Slot) -> Path {
        match self {
            Self::OwnSockets(server) => Path { socket: slot, ..Path::to(server) },
            Self::OwnAddresses { server, first } => {
                Path { local: Some(Ipv4Addr::from(u32::from(first) + slot).into()), ..Path::to(server) }
            }
        }
    }
}
