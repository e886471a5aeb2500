//! Every setting of a `Config` that can be given as text.

use std::fmt::Write;
use std::time::Duration;

use super::name::normalise;
use super::value::{ByteRate, Bytes, Size, Value};
use crate::base::time::micros;
use crate::base::{CHANNELS, Mode};
use crate::config::{Channel, Config, Limit};

struct Setting<T> {
    name: &'static str,
    help: &'static str,
    get: fn(&T) -> String,
    set: fn(T, &str) -> Result<T, String>,
}

/// Each entry is `name: Type = getter => setter;`, and its doc comment is the help text.
macro_rules! table {
    ($target:ident, $value:ident; $($(#[doc = $help:literal])+ $name:ident: $type:ty = $get:expr => $set:expr;)+) => {
        &[$(Setting {
            name: stringify!($name),
            help: concat!($($help),+).trim_ascii(),
            get: |$target| <$type as Value>::to_toml(&$get),
            set: |#[allow(unused_mut, reason = "only some write a field")] mut $target, text| {
                let $value = <$type as Value>::parse(text)?;
                Ok($set)
            },
        },)+]
    };
}

const fn from_micros(micros: u64) -> Duration {
    Duration::from_micros(micros)
}

const HOST: &[Setting<Config>] = table! { c, v;
    /// The wire protocol: native, raknet or radon; both ends need the same
    protocol: crate::Protocol = c.wire.protocol => c.protocol(v);
    /// Tells one game, or one version of it, from another; both ends need the same
    protocol_id: u64 = c.wire.protocol_id => c.protocol_id(v);
    /// How packets are protected: encrypted, checksum, or auto for the best that the protocol has
    security: Option<crate::Security> = c.security.or(c.is_encrypted().then_some(c.wire.security))
        => { (c.security, c.wire.security) = (v, v.unwrap_or_default()); c };
    /// The cipher that a client asks for: aes-gcm or chacha-poly
    cipher: crate::Cipher = c.wire.cipher => c.cipher(v);
    /// A file to append every connection's secrets to, for `tickwire decrypt`; auto is none
    key_log: Option<String> = c.key_log.as_ref().map(|path| path.display().to_string()) => { c.key_log = v.map(Into::into); c };
    /// The most connections at a time
    max_connections: usize = c.max_connections => c.max_connections(v);
    /// The number of network threads
    shards: usize = c.shards => c.shards(v);
    /// The cores of the network threads: auto, off, or a list
    pinning: crate::Pinning = c.pinning => c.pinning(v);
    /// The I/O back end: auto, uring, mmsg or xdp
    io: crate::IoBackend = c.io => c.io(v);
    /// The network interface for XDP, such as eth0; auto is none
    interface: Option<String> = c.interface.clone() => { c.interface = v; c };
    /// Has the shards and the game spin instead of sleeping, which takes a core for each
    busy_poll: bool = c.busy_poll => c.busy_poll(v);
    /// How long a busy shard waits to collect a batch of datagrams
    batch_window: Duration = from_micros(c.batch_window) => c.batch_window(v);
    /// The size to ask for a socket's buffers
    socket_buffer: Size = Size(c.socket_buffer) => c.socket_buffer(v.0);
    /// Keeps a server on the IPv6 wildcard from taking IPv4 clients
    ipv6_only: bool = c.ipv6_only => c.ipv6_only(v);
    /// The length of the game's tick
    tick_interval: Duration = from_micros(c.rules.tick) => c.tick_interval(v);
    /// How long a connection may receive nothing before it ends
    timeout: Duration = from_micros(c.wire.timeout) => c.timeout(v);
    /// The idle time before a keep-alive ping; auto is 2s, and never for a native server
    keep_alive: Option<Duration> = c.wire.keep_alive.map(from_micros) => { c.wire.keep_alive = v.map(micros); c };
    /// How long a client tries to connect
    connect_timeout: Duration = from_micros(c.wire.connect_timeout) => c.connect_timeout(v);
    /// How long a close waits for reliable messages
    close_timeout: Duration = from_micros(c.wire.close_timeout) => c.close_timeout(v);
    /// How long reliable messages may make no progress, and events may go unread
    stall_timeout: Duration = from_micros(c.rules.stall_timeout) => c.stall_timeout(v);
    /// How long an unreliable message waits for a full link
    unreliable_expiry: Duration = from_micros(c.rules.unreliable_expiry) => c.unreliable_expiry(v);
    /// The most bytes per second to one peer; auto is no cap
    max_send_rate: Option<ByteRate> = c.rules.max_send_rate.map(ByteRate) => { c.rules.max_send_rate = v.map(|rate| rate.0); c };
    /// The largest IP packet to probe for
    link_mtu: u16 = c.wire.link_mtu => c.link_mtu(v);
    /// The one datagram size to use; auto probes
    pin_datagram_size: Option<u16> = c.wire.pinned_datagram => { c.wire.pinned_datagram = v; c };
    /// Lowers every size limit for what the peer sends
    max_received_size: Size = Size(c.rules.max_received_size) => c.max_received_size(v.0);
    /// The bytes that one connection may have queued
    send_queue_limit: Size = Size(c.send_queue_limit) => c.send_queue_limit(v.0);
    /// The reliable bytes that a peer may send ahead of the game
    receive_window: Size = Size(c.rules.receive_window as usize) => c.receive_window(v.0.try_into().unwrap_or(u32::MAX));
    /// The messages that one shard holds in each direction
    max_queued_messages: Option<usize> = c.max_queued_messages => { c.max_queued_messages = v; c };
    /// The bytes that a connection can always have queued for sending, and twice what it can always receive
    connection_reserve: Option<Size> = c.reserve.map(Size) => { c.reserve = v.map(|size| size.0); c };
    /// One shard's bytes in each direction for messages up to 4KiB
    small_message_pool: Option<Size> = c.small_pool.map(Size) => { c.small_pool = v.map(|size| size.0); c };
    /// One shard's bytes in each direction for larger messages
    large_message_pool: Option<Size> = c.large_pool.map(Size) => { c.large_pool = v.map(|size| size.0); c };
    /// The most connections from one IPv4 address or IPv6 /64; auto is 1024, with loopback exempt
    max_connections_per_source: Option<u32> = c.admission.connections_per_source.chosen() => { c.admission.connections_per_source = v.map_or(Config::default().admission.connections_per_source, Limit::Chosen); c };
    /// The most handshakes per second from one source; auto is 500, with loopback exempt
    max_handshakes_per_source: Option<u32> = c.admission.handshakes_per_source.chosen() => { c.admission.handshakes_per_source = v.map_or(Config::default().admission.handshakes_per_source, Limit::Chosen); c };
    /// The most packets per second from one connection; auto is 50000, with loopback exempt
    max_packet_rate: Option<u32> = c.wire.packet_rate.chosen() => { c.wire.packet_rate = v.map_or(Config::default().wire.packet_rate, Limit::Chosen); c };
    /// The key agreements that a shard does before it serves its connections again
    handshakes_per_pass: usize = c.admission.handshakes_per_pass => c.handshakes_per_pass(v);
    /// How many used tokens are remembered
    max_spent_tokens: Option<usize> = c.spent_tokens => { c.spent_tokens = v; c };
    /// How many networks the block list holds
    max_blocked: usize = c.admission.block_list => c.max_blocked(v);
    /// The one RakNet version to speak; auto is 6, 10 and 11
    raknet_version: Option<u8> = c.wire.raknet.version => { c.wire.raknet.version = v; c };
    /// The largest MTU that RakNet agrees on
    raknet_mtu: u16 = c.wire.raknet.mtu => c.raknet_mtu(v);
    /// Whether a RakNet server has each client echo a cookie
    raknet_cookies: bool = c.wire.raknet.cookies => c.raknet_cookies(v);
    /// The number by which a RakNet server names itself; auto is a new one at each start
    raknet_guid: Option<u64> = c.wire.raknet.guid => { c.wire.raknet.guid = v; c };
    /// What a RakNet server answers to a ping: text, with %XX for any byte
    raknet_ping_reply: Bytes = Bytes(c.admission.ping_reply.clone()) => c.raknet_ping_reply(&v.0);
    /// How long a Radon packet waits for its ack
    radon_resend_timeout: Duration = from_micros(c.wire.radon.timeout) => c.radon_resend_timeout(v);
    /// How many times a Radon packet is resent before it is given up
    radon_max_resends: u8 = c.wire.radon.max_resends => c.radon_max_resends(v);
    /// The round trip at which a link turns bad
    bad_rtt: Duration = from_micros(c.rules.quality.bad_rtt) => { c.rules.quality.bad_rtt = micros(v); c };
    /// The send rate suggested for a good link, in Hz
    good_send_rate: u32 = c.rules.quality.good_rate => { c.rules.quality.good_rate = v; c };
    /// The send rate suggested for a bad link, in Hz
    bad_send_rate: u32 = c.rules.quality.bad_rate => { c.rules.quality.bad_rate = v; c };
    /// How long a bad link's round trip must at first stay low before it is good again
    penalty: Duration = from_micros(c.rules.quality.first_penalty) => { c.rules.quality.first_penalty = micros(v); c };
    /// The lower limit of the penalty
    min_penalty: Duration = from_micros(c.rules.quality.min_penalty) => { c.rules.quality.min_penalty = micros(v); c };
    /// The upper limit of the penalty
    max_penalty: Duration = from_micros(c.rules.quality.max_penalty) => { c.rules.quality.max_penalty = micros(v); c };
    /// Turning bad within this time doubles the penalty, and staying good for it halves it
    probation: Duration = from_micros(c.rules.quality.probation) => { c.rules.quality.probation = micros(v); c };
};

const CHANNEL: &[Setting<Channel>] = table! { c, v;
    /// On a full link, channels of higher priority are sent first
    priority: i8 = c.priority => c.priority(v);
    /// The share of the link among channels of the same priority
    weight: u8 = c.weight => c.weight(v);
    /// When to resend: adaptive, on-loss or every-tick:BYTES
    resend: crate::Resend = c.resend => c.resend(v);
    /// Whether a message may take more than one datagram
    split: bool = c.splits => c.split(v);
    /// The number of sequencing keys
    keys: u16 = c.keys => c.keys(v);
};

/// One setting, of the host or of a channel.
#[derive(Clone, Copy)]
pub(super) struct SettingRef(Kind);

#[derive(Clone, Copy)]
enum Kind {
    Host(&'static Setting<Config>),
    Channel(u8, &'static Setting<Channel>),
    MaxSize(u8, Mode),
}

fn of_channel(index: u8) -> impl Iterator<Item = SettingRef> {
    let sizes = Mode::ALL.iter().map(move |&mode| Kind::MaxSize(index, mode));
    CHANNEL.iter().map(move |setting| Kind::Channel(index, setting)).chain(sizes).map(SettingRef)
}

fn all() -> impl Iterator<Item = SettingRef> {
    HOST.iter().map(Kind::Host).map(SettingRef).chain((0..CHANNELS as u8).flat_map(of_channel))
}

pub(super) fn names() -> impl Iterator<Item = String> {
    all().map(|setting| normalise(&setting.key()))
}

pub(super) fn find(name: &str) -> Option<SettingRef> {
    all().find(|setting| normalise(&setting.key()) == name)
}

impl SettingRef {
    fn key(self) -> String {
        match self.0 {
            Kind::Host(setting) => setting.name.to_owned(),
            Kind::Channel(index, setting) => format!("channel.{index}.{}", setting.name),
            Kind::MaxSize(index, mode) => format!("channel.{index}.max_message_size.{mode}"),
        }
    }

    pub fn is_list(self) -> bool {
        self.key() == "pinning"
    }

    fn get(self, config: &Config) -> String {
        match self.0 {
            Kind::Host(setting) => (setting.get)(config),
            Kind::Channel(index, setting) => (setting.get)(&config.rules.channels[usize::from(index)]),
            Kind::MaxSize(index, mode) => Size(config.message_size_limit(mode.on(index))).to_toml(),
        }
    }

    pub fn set(self, config: Config, text: &str) -> Result<Config, String> {
        let channel = |index: u8| config.rules.channels[usize::from(index)].clone();
        let (index, channel) = match self.0 {
            Kind::Host(setting) => return (setting.set)(config, text),
            Kind::Channel(index, setting) => (index, (setting.set)(channel(index), text)?),
            Kind::MaxSize(index, mode) => {
                (index, channel(index).max_message_size(mode, Size::parse(text)?.0))
            }
        };
        Ok(config.channel(index, channel))
    }
}

/// A setting's name and meaning, for a program's own help.
#[derive(Debug, Clone, Copy)]
pub struct Description {
    name: &'static str,
    help: &'static str,
}

impl Description {
    /// Every setting but those of channels.
    pub fn all() -> impl Iterator<Item = Self> {
        HOST.iter().map(|setting| Self { name: setting.name, help: setting.help })
    }

    /// Its name in a file.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// One line about it.
    pub fn help(&self) -> &'static str {
        self.help
    }
}

impl Config {
    /// The settings as a TOML file that [`Settings`](super::Settings) reads back, without secret keys.
    /// It lists all settings of channel 0, and those of other channels that differ from the default.
    pub fn to_toml(&self) -> String {
        let mut text = String::new();
        let defaults = self.clone().all_channels(Channel::default());
        for setting in all() {
            let (key, value) = (setting.key(), setting.get(self));
            // Writing to a string cannot fail.
            let _ = match setting.0 {
                Kind::Host(Setting { help, .. }) | Kind::Channel(0, Setting { help, .. }) => {
                    writeln!(text, "# {help}\n{key} = {value}")
                }
                Kind::Channel(1.., _) | Kind::MaxSize(1.., _) if value == setting.get(&defaults) => Ok(()),
                _ => writeln!(text, "{key} = {value}"),
            };
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_undoes_a_limit_that_the_game_has_chosen() {
        let chosen =
            Config::default().max_packet_rate(9).max_connections_per_source(9).max_handshakes_per_source(9);
        let names = ["max_packet_rate", "max_connections_per_source", "max_handshakes_per_source"];
        let reset =
            names.iter().fold(chosen, |config, name| find(name).unwrap().set(config, "auto").unwrap());
        assert_eq!(reset.to_toml(), Config::default().to_toml());
    }
}
