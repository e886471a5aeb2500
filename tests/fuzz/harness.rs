//! What the fuzz targets share. They reach every parser through the simulator.

#[path = "../support/raknet.rs"]
pub mod raknet;
#[path = "../support/raw.rs"]
pub mod raw;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tickwire::{Channel, Config, Mode, Protocol, Security};

pub const SERVER: SocketAddr = host(1);

pub const fn host(number: u8) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, number)), 7777)
}

pub fn cramped(encrypted: bool) -> Config {
    cramped_on(Protocol::Native).security(if encrypted { Security::Encrypted } else { Security::Checksum })
}

/// A client whose channels match those of [`cramped`]: 32 with 2 keys, and 70,000 bytes in each mode.
pub fn raw_client(address: SocketAddr, nonce: u64) -> raw::RawClient {
    let channels = [&[32, 2][..], &[0xf0, 0xa2, 0x04].repeat(Mode::ALL.len())].concat();
    raw::RawClient { parameters: raw::parameter(5, &channels), ..raw::RawClient::new(address, SERVER, nonce) }
}

/// Tables so small that a short input can exhaust them.
pub fn cramped_on(protocol: Protocol) -> Config {
    let channel = Channel::default().keys(if protocol == Protocol::Native { 2 } else { 0 });
    let modes = if protocol == Protocol::Radon { &[] } else { Mode::ALL };
    Config::default()
        .protocol(protocol)
        .all_channels(modes.iter().fold(channel, |channel, &mode| channel.max_message_size(mode, 70_000)))
        .max_connections(2)
        .max_queued_messages(64)
        .small_message_pool(64 << 10)
        .large_message_pool(if protocol == Protocol::RakNet { 464 << 10 } else { 420 << 10 })
        .max_blocked(0)
        .max_spent_tokens(1)
}
