//! The tokens with which a server that has lost a connection proves to its client that it is that server.

use std::net::SocketAddr;

use ring::hmac;

use super::{ServerKey, ip_prefix};

pub(crate) type ResetToken = u128;

/// It follows from the server's key alone, so it outlives a crash.
pub(crate) struct ResetKey(hmac::Key);

impl ResetKey {
    pub fn of(server: &ServerKey) -> Self {
        let secret = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"tickwire reset"), server.secret());
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref()))
    }

    /// The server's address is in it, or another server with the same key would give the token to anyone who asked.
    pub fn token(&self, server: SocketAddr, connection_id: u128) -> ResetToken {
        let mut mac = hmac::Context::with_key(&self.0);
        mac.update(&ip_prefix::to_ipv6(server.ip()).octets());
        mac.update(&server.port().to_be_bytes());
        mac.update(&connection_id.to_be_bytes());
        mac.sign().as_ref().iter().fold(0, |token, &byte| token << 8 | ResetToken::from(byte))
    }
}
