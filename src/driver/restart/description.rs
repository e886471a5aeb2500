//! What the old server says of itself before it pauses, and whether a configuration can take its place.

use std::net::SocketAddr;
use std::sync::Arc;

use super::VERSION;
use crate::base::memory::Preallocator;
use crate::base::saved::{Restored, StateReader, StateWriter, enum_field, require};
use crate::base::time::Micros;
use crate::base::{CHANNELS, Error, Mode, Protocol};
use crate::config::{ChannelLimits, Config};
use crate::protocol::{Admission, Instance};
use crate::security::{Entropy, PublicKey, ServerKey};
use crate::shard::{Identity, admission_of};

enum_field!(Protocol, [Protocol::Native, Protocol::RakNet, Protocol::Radon]);

pub(crate) struct Description {
    pub address: SocketAddr,
    pub shards: usize,
    /// What the system's clock read when the server's read zero.
    pub clock_origin: Micros,
    ipv6_only: bool,
    protocol: Protocol,
    protocol_id: u64,
    is_encrypted: bool,
    public_key: PublicKey,
    /// A key that was made at the start exists nowhere else.
    unstored_key: Option<[u8; 32]>,
    /// Tokens from before then are stale, if the key is stored.
    started_at: u64,
    takes_tokens: bool,
    hash_secret: [u8; 16],
    // The rest is what connected clients have been told.
    timeout: Micros,
    largest_datagram: usize,
    channels: [ChannelLimits; CHANNELS],
}

fn refuse_unless(holds: bool, problem: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Restart(problem())) }
}

impl Description {
    pub fn of(config: &Config, admission: &Admission, address: SocketAddr, clock_origin: Micros) -> Self {
        Self {
            address,
            shards: config.shards,
            clock_origin,
            ipv6_only: config.ipv6_only,
            protocol: config.wire.protocol,
            protocol_id: config.wire.protocol_id,
            is_encrypted: config.is_encrypted(),
            public_key: admission.key.public_key(),
            unstored_key: admission.instance.is_none().then(|| *admission.key.secret()),
            started_at: admission.instance.map_or(0, |instance| instance.started_at),
            takes_tokens: !config.admission.token_keys.is_empty(),
            hash_secret: admission.hash_secret,
            timeout: config.wire.timeout,
            largest_datagram: config.wire.largest_datagram(),
            channels: config.rules.channel_limits(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = StateWriter::default();
        out.put(VERSION).put((self.address, self.shards, self.clock_origin, self.ipv6_only));
        out.put((
            self.protocol,
            self.protocol_id,
            self.is_encrypted,
            self.public_key.to_bytes(),
            self.unstored_key,
        ));
        out.put((self.started_at, self.takes_tokens, self.hash_secret, self.timeout, self.largest_datagram));
        for channel in &self.channels {
            channel.sizes.iter().fold(out.put(channel.keys), |out, &size| out.put(size));
        }
        out.0
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let mut input = StateReader::new(bytes);
        let version: u32 = input.get()?;
        refuse_unless(version <= VERSION, || {
            format!(
                "the old server's state has version {version}, and this release reads up to version {VERSION}"
            )
        })?;
        Ok(Self::read(&mut input).and_then(|description| input.finish().map(|()| description))?)
    }

    fn read(input: &mut StateReader) -> Restored<Self> {
        let (address, shards, clock_origin, ipv6_only) = input.get()?;
        let (protocol, protocol_id, is_encrypted, public_key, unstored_key) = input.get()?;
        let (started_at, takes_tokens, hash_secret, timeout, largest_datagram) = input.get()?;
        let mut channels = [ChannelLimits { keys: 0, sizes: [0; _] }; CHANNELS];
        for channel in &mut channels {
            channel.keys = input.get()?;
            channel.sizes.iter_mut().try_for_each(|size| input.get().map(|saved| *size = saved))?;
        }
        require(shards > 0)?;
        Ok(Self {
            address,
            shards,
            clock_origin,
            ipv6_only,
            protocol,
            protocol_id,
            is_encrypted,
            public_key: PublicKey::from_bytes(public_key),
            unstored_key,
            started_at,
            takes_tokens,
            hash_secret,
            timeout,
            largest_datagram,
            channels,
        })
    }

    /// Whether a server with these settings can take this one's place. Port 0 stands for any.
    pub fn check(&self, address: SocketAddr, config: &Config) -> Result<(), Error> {
        let has_address = address == self.address || address.port() == 0 && address.ip() == self.address.ip();
        refuse_unless(has_address, || {
            format!("the old server listens on {}, and not on {address}", self.address)
        })?;
        refuse_unless(config.shards >= self.shards, || {
            format!("`shards` cannot fall below the old server's {}", self.shards)
        })?;
        let has_key = match &config.server_key {
            Some(key) => key.public_key() == self.public_key,
            None => self.unstored_key.is_some(),
        };
        refuse_unless(has_key, || format!("the old server has another key, {}", self.public_key))?;
        for (setting, is_same) in [
            ("protocol", config.wire.protocol == self.protocol),
            ("protocol_id", config.wire.protocol_id == self.protocol_id),
            ("security", config.is_encrypted() == self.is_encrypted),
            ("ipv6_only", config.ipv6_only == self.ipv6_only || self.address.is_ipv4()),
        ] {
            refuse_unless(is_same, || format!("`{setting}` differs from the old server's"))?;
        }
        if self.protocol == Protocol::Native { self.check_announced(config) } else { Ok(()) }
    }

    fn check_announced(&self, config: &Config) -> Result<(), Error> {
        let lowered =
            |what: &str| format!("{what} is lower than the old server's, which its clients rely on");
        refuse_unless(config.wire.timeout >= self.timeout, || lowered("`timeout`"))?;
        refuse_unless(config.wire.largest_datagram() >= self.largest_datagram, || lowered("`link_mtu`"))?;
        for (index, (old, new)) in self.channels.iter().zip(config.rules.channel_limits()).enumerate() {
            refuse_unless(old.keys == new.keys, || {
                format!("channel {index} has {} keys on the old server", old.keys)
            })?;
            for (mode, (old, new)) in Mode::ALL.iter().zip(old.sizes.iter().zip(&new.sizes)) {
                refuse_unless(new >= old, || lowered(&format!("channel {index}'s size limit for {mode}")))?;
            }
        }
        Ok(())
    }

    /// The admission of a server that has passed [`check`](Self::check). `now` is the instance that it would be otherwise.
    pub fn admission(
        &self,
        (config, now): (&Config, Instance),
        entropy: &mut Entropy,
        memory: &mut Preallocator,
    ) -> Result<Arc<Admission>, Error> {
        let key = config
            .server_key
            .clone()
            .unwrap_or_else(|| ServerKey::from_bytes(self.unstored_key.unwrap_or_default()));
        // A server that took no tokens has not kept those that an earlier one had spent.
        let instance = if self.takes_tokens { Instance { started_at: self.started_at, ..now } } else { now };
        let identity = Identity {
            key,
            instance: config.server_key.is_some().then_some(instance),
            hash_secret: self.hash_secret,
        };
        admission_of(config, identity, entropy.bytes().ok_or_else(Error::no_randomness)?, memory)
    }
}
