//! The settings that protocols run by.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use super::admission::Limit;
use super::limits::{IPV4_HEADERS, IPV6_HEADERS, MIN_DATAGRAM_V6};
use crate::base::Protocol;
use crate::base::time::{MILLISECOND, Micros};
use crate::security::{Cipher, Security};

#[derive(Debug, Clone)]
pub(crate) struct WireConfig {
    pub protocol: Protocol,
    pub raknet: RakNetConfig,
    pub radon: RadonConfig,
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

impl WireConfig {
    /// Timers count in milliseconds, so no pings could keep a shorter timeout from running out.
    pub const MIN_TIMEOUT: Micros = 10 * MILLISECOND;

    /// The keep-alive interval that leaves room for two pings to be lost.
    pub fn keep_alive_for(timeout: Micros) -> Micros {
        timeout.max(Self::MIN_TIMEOUT) / 3
    }

    /// The address to try next, which is the same one if there is no choice.
    pub fn candidate_after(&self, tried: SocketAddr) -> SocketAddr {
        let index = self.candidates.iter().position(|&address| address == tried);
        index.map_or(tried, |index| self.candidates[(index + 1) % self.candidates.len()])
    }

    /// The largest datagram to a peer that this host's own link carries.
    pub fn link_datagram(&self, peer: SocketAddr) -> u16 {
        self.link_mtu - if peer.is_ipv4() { IPV4_HEADERS } else { IPV6_HEADERS }
    }

    /// The largest datagram that is sent or received. Pinning limits only what is sent.
    pub fn largest_datagram(&self) -> usize {
        (self.link_mtu - IPV4_HEADERS).max(MIN_DATAGRAM_V6).max(self.pinned_datagram.unwrap_or(0)).into()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct RakNetConfig {
    pub version: Option<u8>,
    pub mtu: u16,
    pub cookies: bool,
    pub guid: Option<u64>,
}

impl Default for RakNetConfig {
    fn default() -> Self {
        Self { version: None, mtu: 1400, cookies: false, guid: None }
    }
}

impl RakNetConfig {
    /// In order of preference. Their layouts are the same.
    pub const VERSIONS: [u8; 3] = [11, 10, 6];
    /// The least holds a bundle, and the greatest keeps a frame's length in bits inside its field.
    pub const MTUS: RangeInclusive<u16> = 512..=8192;

    pub fn speaks(&self, version: u8) -> bool {
        self.version.map_or(Self::VERSIONS.contains(&version), |only| only == version)
    }

    pub fn preferred_version(&self) -> u8 {
        self.version.unwrap_or(Self::VERSIONS[0])
    }
}

/// When Radon resends a packet, and how often.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RadonConfig {
    pub timeout: Micros,
    pub max_resends: u8,
}

impl Default for RadonConfig {
    fn default() -> Self {
        Self { timeout: 100 * MILLISECOND, max_resends: 3 }
    }
}
