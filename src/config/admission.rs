//! The settings that decide which clients a server admits.

use std::net::{IpAddr, SocketAddr};

use crate::security::TokenKey;

#[derive(Debug, Clone)]
pub(crate) struct AdmissionRules {
    pub needs_approval: bool,
    pub token_keys: Vec<TokenKey>,
    pub requires_token: bool,
    pub public_address: Option<SocketAddr>,
    pub spent_tokens: usize,
    pub connections_per_source: Limit,
    pub handshakes_per_source: Limit,
    pub handshakes_per_pass: usize,
    pub block_list: usize,
    /// The answer to RakNet's unconnected ping.
    pub ping_reply: Vec<u8>,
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
