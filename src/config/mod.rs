//! The settings of a server, a swarm or a client.

mod admission;
mod capabilities;
mod channel;
mod delivery;
pub(crate) mod limits;
mod protocols;
#[cfg(feature = "settings")]
pub mod settings;
mod validate;
mod wire;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use admission::{AdmissionRules, Limit};
pub(crate) use capabilities::{Capabilities, GiveUp};
pub(crate) use channel::ChannelLimits;
pub use channel::{Channel, Resend};
pub(crate) use delivery::DeliveryRules;
pub(crate) use wire::{RadonConfig, RakNetConfig, WireConfig};

use crate::base::datagram::canonical;
use crate::base::time::{MILLISECOND, Micros, SECOND, micros};
use crate::base::{CHANNELS, Delivery, Protocol, QualityPolicy};
use crate::security::{Cipher, Security, ServerKey, TokenKey};

/// How shards talk to the kernel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IoBackend {
    /// The fastest that works: `Xdp` if there is an [`interface`](Config::interface), then `Uring`, then `Mmsg`.
    /// Each that it passes over gives a warning.
    #[default]
    Auto,
    /// io_uring, or an error.
    Uring,
    /// `recvmmsg` and `sendmmsg`.
    Mmsg,
    /// `std::net`, which every system has. It is for clients and polled servers, not for shards.
    Std,
    /// AF_XDP on an [`interface`](Config::interface), or an error. It is for a server's shards.
    Xdp,
}

/// Which cores the shards run on.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pinning {
    /// As `Off`, since other servers may share the cores. If all that the process may use are isolated (`isolcpus`),
    /// one of them each: a server's from the last down, a swarm's from the first up.
    #[default]
    Auto,
    /// These cores, one for each shard.
    Cores(Vec<usize>),
    /// Wherever the scheduler puts them.
    Off,
}

/// The settings of a host. Each method returns the changed configuration; a bad value is reported
/// when a host starts, or by [`validate`](Self::validate).
///
/// ```
/// use tickwire::{Channel, Config};
///
/// let config = Config::default()
///     .protocol_id(0xC0FFEE)
///     .max_connections(20_000)
///     .channel(0, Channel::default().priority(1));
/// assert!(config.validate().is_ok());
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Config {
    pub(crate) rules: DeliveryRules,
    pub(crate) wire: WireConfig,
    pub(crate) admission: AdmissionRules,
    pub(crate) server_key: Option<ServerKey>,
    /// What was asked for. Without it, a protocol has the best that it can.
    pub(crate) security: Option<Security>,
    pub(crate) max_connections: usize,
    pub(crate) shards: usize,
    pub(crate) workers: usize,
    pub(crate) pinning: Pinning,
    pub(crate) io: IoBackend,
    pub(crate) interface: Option<String>,
    pub(crate) key_log: Option<PathBuf>,
    pub(crate) busy_poll: bool,
    pub(crate) batch_window: Micros,
    pub(crate) socket_buffer: usize,
    pub(crate) ipv6_only: bool,
    pub(crate) send_queue_limit: usize,
    pub(crate) reserve: Option<usize>,
    pub(crate) max_queued_messages: Option<usize>,
    pub(crate) small_pool: Option<usize>,
    pub(crate) large_pool: Option<usize>,
    pub(crate) spent_tokens: Option<usize>,
    /// Its one connection has the pools to itself, and they are supplied as they are used.
    pub(crate) is_client: bool,
    no_such_channel: Option<u8>,
}

impl Default for Config {
    fn default() -> Self {
        let channels = std::array::from_fn(|_| Channel::default());
        let rules = DeliveryRules {
            capabilities: Capabilities::NATIVE,
            track_starts: DeliveryRules::track_starts(&channels),
            channels,
            max_received_size: Channel::MAX_MESSAGE_SIZE,
            receive_window: 256 << 10,
            window_grows: true,
            tick: SECOND / 30,
            stall_timeout: 30 * SECOND,
            idle_gap: 0,
            unreliable_expiry: SECOND,
            max_send_rate: None,
            quality: QualityPolicy::default(),
        };
        let wire = WireConfig {
            protocol: Protocol::Native,
            raknet: RakNetConfig::default(),
            radon: RadonConfig::default(),
            protocol_id: 0,
            security: Security::default(),
            cipher: Cipher::for_this_machine(),
            keep_alive: None,
            timeout: 10 * SECOND,
            connect_timeout: 10 * SECOND,
            close_timeout: 10 * SECOND,
            link_mtu: 1500,
            pinned_datagram: None,
            packet_rate: Limit::Default(50_000),
            candidates: Vec::new(),
        };
        let admission = AdmissionRules {
            needs_approval: false,
            token_keys: Vec::new(),
            requires_token: false,
            public_address: None,
            spent_tokens: 0,
            connections_per_source: Limit::Default(1024),
            handshakes_per_source: Limit::Default(500),
            handshakes_per_pass: 4,
            block_list: 4096,
            ping_reply: Vec::new(),
        };
        Self {
            rules,
            wire,
            admission,
            server_key: None,
            security: None,
            max_connections: 4096,
            shards: 1,
            workers: 1,
            pinning: Pinning::Auto,
            io: IoBackend::Auto,
            interface: None,
            key_log: None,
            busy_poll: false,
            batch_window: MILLISECOND,
            socket_buffer: 4 << 20,
            ipv6_only: false,
            send_queue_limit: 2 << 20,
            reserve: None,
            max_queued_messages: None,
            small_pool: None,
            large_pool: None,
            spent_tokens: None,
            is_client: false,
            no_such_channel: None,
        }
    }
}

/// Defines methods that each set one thing.
macro_rules! setters {
    ($config:ident; $($(#[doc = $doc:literal])+ $name:ident($($argument:ident: $type:ty),*) $body:block)+) => {
        $(
            $(#[doc = $doc])+
            pub fn $name(self, $($argument: $type),*) -> Self {
                let mut $config = self;
                $body
                // They follow from several settings, which may come in any order.
                $config.rules.capabilities = $crate::config::Capabilities::of(&$config.wire);
                $config
            }
        )+
    };
}

use setters;

/// # Both ends
impl Config {
    setters! { config;
        /// The wire protocol. Asking one for what it lacks is an error. Default: [`Protocol::Native`].
        protocol(protocol: Protocol) { config.wire.protocol = protocol; }
        /// Tells one game, or one version of it, from another. Both ends need the same. Default: 0.
        protocol_id(id: u64) { config.wire.protocol_id = id; }
        /// How the native protocol protects packets. Default: [`Security::Encrypted`].
        security(security: Security) { (config.security, config.wire.security) = (Some(security), security); }
        /// Sets one of the channels 0 to 31.
        channel(index: u8, channel: Channel) {
            match config.rules.channels.get_mut(usize::from(index)) {
                Some(entry) => *entry = channel,
                None => config.no_such_channel = Some(index),
            }
            config.rules.track_starts = DeliveryRules::track_starts(&config.rules.channels);
        }
        /// Sets every channel.
        all_channels(channel: Channel) {
            config = (0..CHANNELS as u8).fold(config, |config, index| config.channel(index, channel.clone()));
        }
        /// Lowers every size limit for what the peer sends, and leaves those for `send` as they are.
        max_received_size(bytes: usize) { config.rules.max_received_size = bytes; }
        /// The length of the game's tick, for `send_budget`, the rate cap's bursts and
        /// [`Resend::EveryTick`](crate::Resend::EveryTick). Default: a thirtieth of a second.
        tick_interval(tick: Duration) { config.rules.tick = micros(tick); }
        /// How much silence ends a connection. The two ends need not agree. Default: 10 s.
        timeout(silence: Duration) { config.wire.timeout = micros(silence); }
        /// How much silence leads to a ping. By default a client pings after 2 s, or a third of the
        /// shorter timeout if that is less, and a server only answers. On RakNet and Radon both ends do.
        keep_alive(silence: Duration) { config.wire.keep_alive = Some(micros(silence)); }
        /// How long a client tries to connect, and a request waits for the game. Default: 10 s.
        connect_timeout(timeout: Duration) { config.wire.connect_timeout = micros(timeout); }
        /// How long `close` waits for reliable messages to be acknowledged. Default: 10 s.
        close_timeout(timeout: Duration) { config.wire.close_timeout = micros(timeout); }
        /// How long reliable messages may make no progress with a live peer, and how long the game may
        /// leave events unread before the host is unhealthy. Default: 30 s.
        stall_timeout(timeout: Duration) { config.rules.stall_timeout = micros(timeout); }
        /// How long an unreliable message without a deadline waits for a full link. Default: 1 s.
        unreliable_expiry(timeout: Duration) { config.rules.unreliable_expiry = micros(timeout); }
        /// Caps every connection's bytes per second, until `cap_send_rate` changes it.
        max_send_rate(bytes_per_second: u64) { config.rules.max_send_rate = Some(bytes_per_second); }
        /// When a link counts as bad.
        quality(policy: QualityPolicy) { config.rules.quality = policy; }
        /// The largest IP packet to probe for and to receive, from 1,280 to 9,000. Default: 1,500.
        link_mtu(bytes: u16) { config.wire.link_mtu = bytes; }
        /// Sends datagrams of at most this UDP payload, from 548 up, and probes for nothing.
        pin_datagram_size(bytes: u16) { config.wire.pinned_datagram = Some(bytes); }
        /// The cipher that a client asks for. Default: AES-GCM with AES hardware, else ChaCha20.
        cipher(cipher: Cipher) { config.wire.cipher = cipher; }
        /// Appends every connection's secrets to a file that only its owner can read, for `tickwire decrypt`.
        /// Whoever has it can read and forge that traffic. Default: none.
        key_log(path: impl Into<PathBuf>) { config.key_log = Some(path.into()); }
    }
}

/// # Memory
impl Config {
    setters! { config;
        /// The most connections of a server or a swarm. Default: 4,096.
        max_connections(count: usize) { config.max_connections = count; }
        /// How many bytes one connection may have queued before `send` answers "full". Messages up to
        /// 4 KiB and larger ones are counted apart. Default: 2 MiB.
        send_queue_limit(bytes: usize) { config.send_queue_limit = bytes; }
        /// How many bytes of reliable messages a peer may send ahead of the application. By default 256 KiB,
        /// which on a client grows up to 2 MiB while it is what limits a transfer.
        receive_window(bytes: u32) { (config.rules.receive_window, config.rules.window_grows) = (bytes, false); }
        /// The bytes that each connection can always have queued for sending, whatever the others do, and half
        /// as many for receiving. A message of up to 4 KiB takes the next power of two of it, and at least 512
        /// going out or 128 coming in. Default: 4 KiB, or less if the reserves would take over half of a pool that has been set.
        connection_reserve(bytes: usize) { config.reserve = Some(bytes); }
        /// How many messages one shard holds in each direction, the reserves included. A bundle counts as one.
        /// Default: the reserves, and a surplus that grows with the connections from 768 to 49,152 going out.
        max_queued_messages(count: usize) { config.max_queued_messages = Some(count); }
        /// One shard's bytes, in each direction, for messages up to 4 KiB, the reserves included.
        /// Default: the reserves, and a surplus that grows with the connections from 512 KiB to 16 MiB going out.
        small_message_pool(bytes: usize) { config.small_pool = Some(bytes); }
        /// One shard's bytes, in each direction, for larger messages. Default: it grows with the connections
        /// up to 24 MiB going out and 32 MiB coming in, and always holds the largest message.
        large_message_pool(bytes: usize) { config.large_pool = Some(bytes); }
    }
}

/// # Threads and sockets
impl Config {
    setters! { config;
        /// How many network threads a server or a swarm has. Default: 1.
        shards(count: usize) { config.shards = count; }
        /// Which cores they run on.
        pinning(pinning: Pinning) { config.pinning = pinning; }
        /// How they talk to the kernel.
        io(backend: IoBackend) { config.io = backend; }
        /// The network interface, such as `eth0`, whose datagrams a server takes with [`IoBackend::Xdp`].
        interface(name: impl Into<String>) { config.interface = Some(name.into()); }
        /// Has each shard, and a game that waits for events, spin instead of sleeping. That answers sooner, and takes a
        /// whole core for each. It turns batching off. Default: off.
        busy_poll(spins: bool) { config.busy_poll = spins; }
        /// How many game threads a server has, itself included; see [`Worker`](crate::Worker). Each has
        /// its own pools for sending. Default: 1.
        workers(count: usize) { config.workers = count; }
        /// How long a busy shard lets datagrams gather. Zero turns batching off. Default: 1 ms.
        batch_window(window: Duration) { config.batch_window = micros(window); }
        /// The size to ask for a socket's two buffers. Default: 4 MiB.
        socket_buffer(bytes: usize) { config.socket_buffer = bytes; }
        /// Keeps a server on `[::]` from taking IPv4 clients too.
        ipv6_only(only: bool) { config.ipv6_only = only; }
    }
}

/// # Admission, on a server
impl Config {
    setters! { config;
        /// The server's identity. Default: a new random key at each start.
        server_key(key: ServerKey) { config.server_key = Some(key); }
        /// Has the game see each client, in an [`Event::Request`](crate::Event::Request), before it is admitted.
        require_approval(required: bool) { config.admission.needs_approval = required; }
        /// Admits only clients with a token that one of these keys, at most four, has sealed.
        require_tokens(keys: impl IntoIterator<Item = TokenKey>) {
            (config.admission.token_keys, config.admission.requires_token) = (keys.into_iter().collect(), true);
        }
        /// Checks a client's token against these keys, and admits clients without one too.
        allow_tokens(keys: impl IntoIterator<Item = TokenKey>) {
            (config.admission.token_keys, config.admission.requires_token) = (keys.into_iter().collect(), false);
        }
        /// Admits only tokens made for this address. By default a server finds out whether a token's
        /// address is its own, which fails only behind a port mapping that it cannot reach itself.
        public_address(address: SocketAddr) { config.admission.public_address = Some(canonical(address)); }
        /// How many used tokens that have not yet expired are remembered. Default: four for each
        /// connection, and at least 65,536.
        max_spent_tokens(count: usize) { config.spent_tokens = Some(count); }
        /// The most connections from one IPv4 address or IPv6 /64. Default: 1,024, loopback aside.
        max_connections_per_source(count: u32) { config.admission.connections_per_source = Limit::Chosen(count); }
        /// The most handshakes per second from one source, on each shard. Default: 500, loopback aside.
        max_handshakes_per_source(per_second: u32) { config.admission.handshakes_per_source = Limit::Chosen(per_second); }
        /// The most packets per second from one connection. Default: 50,000, loopback aside.
        max_packet_rate(per_second: u32) { config.wire.packet_rate = Limit::Chosen(per_second); }
        /// How many key agreements a shard does before it serves its connections again. Default: 4.
        handshakes_per_pass(count: usize) { config.admission.handshakes_per_pass = count; }
        /// How many IP prefixes the block list holds. Default: 4,096.
        max_blocked(count: usize) { config.admission.block_list = count; }
    }
}

/// # Reading settings back
impl Config {
    /// What [`shards`](Self::shards) is set to.
    pub fn shard_count(&self) -> usize {
        self.shards
    }

    /// What [`max_connections`](Self::max_connections) is set to.
    pub fn connection_limit(&self) -> usize {
        self.max_connections
    }

    /// The [`interface`](Self::interface), if one is set.
    pub fn interface_name(&self) -> Option<&str> {
        self.interface.as_deref()
    }

    /// What [`socket_buffer`](Self::socket_buffer) is set to.
    pub fn socket_buffer_size(&self) -> usize {
        self.socket_buffer
    }

    /// What [`tick_interval`](Self::tick_interval) is set to.
    pub fn tick_length(&self) -> Duration {
        Duration::from_micros(self.rules.tick)
    }

    /// The largest message that `send` takes in this mode and on this channel, unless
    /// [the peer takes less](crate::Host::message_size_limit).
    pub fn message_size_limit(&self, delivery: impl Into<Delivery>) -> usize {
        let delivery: Delivery = delivery.into();
        if usize::from(delivery.channel()) < CHANNELS { self.rules.max_size(delivery.stream()) } else { 0 }
    }

    /// The same settings for a host with one connection.
    pub(crate) fn for_one_connection(self) -> Self {
        Self { is_client: true, ..self.max_connections(1).shards(1).workers(1) }
    }

    /// How many connections a shard has. They are divided evenly.
    pub(crate) fn slots(&self, shard: usize) -> usize {
        self.max_connections / self.shards + usize::from(shard < self.max_connections % self.shards)
    }

    /// The [index](crate::ConnectionId::index) of a shard's first connection.
    pub(crate) fn first_index(&self, shard: usize) -> usize {
        (0..shard).map(|earlier| self.slots(earlier)).sum()
    }

    pub(crate) fn admission_rules(&self) -> AdmissionRules {
        let spent_tokens = self.spent_tokens.unwrap_or((4 * self.max_connections).max(65_536));
        AdmissionRules { spent_tokens, ..self.admission.clone() }
    }
}
