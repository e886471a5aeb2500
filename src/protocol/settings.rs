//! The settings that protocols run by.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::datagram::Path;
use crate::delivery::{Mtu, Slot};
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
    pub fn mtu_for(&self, peer: SocketAddr) -> Mtu {
        let (base, headers) = if peer.is_ipv4() { (MIN_DATAGRAM as u16, 28) } else { (MIN_DATAGRAM_V6, 48) };
        match self.pinned_datagram {
            Some(size) => Mtu::new(size, size),
            None => Mtu::new(base, base.max(self.link_mtu - headers)),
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
    pub fn path(self, slot: Slot) -> Path {
        match self {
            Self::OwnSockets(server) => Path { socket: slot, ..Path::to(server) },
            Self::OwnAddresses { server, first } => {
                Path { local: Some(Ipv4Addr::from(u32::from(first) + slot).into()), ..Path::to(server) }
            }
        }
    }
}
