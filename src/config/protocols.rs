//! The settings of RakNet and Radon, and what those two cannot be asked for.

use std::time::Duration;

use super::limits::MAX_PING_REPLY;
use super::validate::{require, span_within, within};
use super::{Capabilities, Channel, Config, RakNetConfig, Resend, setters};
use crate::base::time::{MILLISECOND, SECOND, micros};
use crate::base::{Error, Mode, Protocol};
use crate::security::Security;

/// # RakNet and Radon
impl Config {
    setters! { config;
        /// The one RakNet version to speak: 6, 10 or 11. By default a server takes all three, and a
        /// client tries 11 and then the one that the server names.
        raknet_version(version: u8) { config.wire.raknet.version = Some(version); }
        /// The largest MTU to agree on, from 512 to 8,192. `link_mtu` limits it too. Default: 1,400.
        raknet_mtu(bytes: u16) { config.wire.raknet.mtu = bytes; }
        /// Has a server make each client echo a cookie, which some clients cannot. Default: no.
        raknet_cookies(required: bool) { config.wire.raknet.cookies = required; }
        /// The number by which a server names itself. Default: a new random one at each start.
        raknet_guid(guid: u64) { config.wire.raknet.guid = Some(guid); }
        /// What a server answers to a ping from a server browser: up to 512 bytes, sent as they are.
        /// [`Server::set_ping_reply`](crate::Server::set_ping_reply) changes it later. Default: none.
        raknet_ping_reply(reply: &[u8]) { config.admission.ping_reply = reply.to_vec(); }
        /// How long a Radon packet waits for its ack before it goes again. Default: 100 ms.
        radon_resend_timeout(timeout: Duration) { config.wire.radon.timeout = micros(timeout); }
        /// How often it goes again before [`Event::Lost`](crate::Event::Lost). Default: 3.
        radon_max_resends(count: u8) { config.wire.radon.max_resends = count; }
    }

    /// What [`protocol`](Self::protocol) is set to.
    pub fn wire_protocol(&self) -> Protocol {
        self.wire.protocol
    }

    /// Whether the protocol and its [`security`](Self::security) amount to encryption.
    pub fn is_encrypted(&self) -> bool {
        self.wire.protocol == Protocol::Native && self.wire.security == Security::Encrypted
    }

    pub(crate) fn check_ping_reply(&self, reply: &[u8]) -> Result<(), Error> {
        require(self.wire.protocol == Protocol::RakNet, "raknet_ping_reply", "only RakNet has pings")?;
        let problem = format_args!("{} bytes are over the limit of {MAX_PING_REPLY}", reply.len());
        require(reply.len() <= MAX_PING_REPLY, "raknet_ping_reply", problem)
    }

    pub(super) fn validate_protocol(&self) -> Result<(), Error> {
        let (wire, reply) = (&self.wire, &self.admission.ping_reply);
        let is_known = wire.raknet.version.is_none_or(|version| RakNetConfig::VERSIONS.contains(&version));
        require(is_known, "raknet_version", "it must be 6, 10 or 11")?;
        within("raknet_mtu", wire.raknet.mtu, RakNetConfig::MTUS)?;
        span_within("radon_resend_timeout", wire.radon.timeout, MILLISECOND..=60 * SECOND)?;
        if !reply.is_empty() {
            self.check_ping_reply(reply)?;
        }
        match self
            .native_only_features()
            .into_iter()
            .find(|&(is_asked, ..)| is_asked && wire.protocol != Protocol::Native)
        {
            Some((_, setting, feature)) => {
                Err(Error::config(setting, format!("{} has no {feature}", wire.protocol)))
            }
            None if wire.protocol == Protocol::Radon => within(
                "max_message_size",
                self.rules.largest(),
                0..=Capabilities::largest_radon_message(wire),
            ),
            None => Ok(()),
        }
    }

    /// For each feature that RakNet or Radon lacks: whether it is asked for, by which setting, and its name.
    fn native_only_features(&self) -> [(bool, &'static str, &'static str); 9] {
        let on_any_channel = |is_asked: fn(&Channel) -> bool| self.rules.channels.iter().any(is_asked);
        let repeats = on_any_channel(|channel| matches!(channel.resend, Resend::EveryTick { .. }));
        let sizes_other_modes = on_any_channel(|channel| {
            Mode::ALL.iter().any(|&mode| mode != Mode::Reliable && channel.max_sizes[mode as usize] > Some(0))
        });
        let is_radon = self.wire.protocol == Protocol::Radon;
        [
            (self.security.is_some(), "security", "encryption and no checksum"),
            (self.server_key.is_some(), "server_key", "encryption"),
            (
                self.admission.requires_token || !self.admission.token_keys.is_empty(),
                "require_tokens",
                "connect tokens",
            ),
            (self.wire.protocol_id != 0, "protocol_id", "protocol id"),
            (self.wire.pinned_datagram.is_some(), "pin_datagram_size", "probing to turn off"),
            (on_any_channel(|channel| channel.keys > 0), "keys", "sequencing keys"),
            (is_radon && self.admission.needs_approval, "require_approval", "handshake"),
            (is_radon && repeats, "resend", "repeats"),
            (is_radon && sizes_other_modes, "max_message_size", "mode but reliable"),
        ]
    }
}
