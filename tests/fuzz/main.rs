//! The fuzz targets that need only the public API. Most reach their parser through the simulator.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod bits;
mod client_datagrams;
mod decryptor;
mod frames;
#[path = "../matches/hash_game.rs"]
mod hash_game;
mod hostile_peer;
mod keys_and_tokens;
#[allow(dead_code, reason = "only the kinds are needed here")]
#[path = "../replication/kinds.rs"]
mod kinds;
mod lobby_messages;
mod match_files;
mod radon;
mod raknet;
mod replication;
mod server_datagrams;
#[cfg(feature = "settings")]
mod settings;
#[path = "../support/mod.rs"]
mod support;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use support::raw;
use tickwire::{Channel, Config, Mode, Protocol, Security};

const SERVER: SocketAddr = host(1);

const fn host(number: u8) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, number)), 7777)
}

fn cramped(encrypted: bool) -> Config {
    cramped_on(Protocol::Native).security(if encrypted { Security::Encrypted } else { Security::Checksum })
}

/// Every optional frame, and the channels of [`cramped`]: 32 with 2 keys, and 70,000 bytes in each mode.
fn parameters() -> Vec<u8> {
    let channels = [&[32, 2][..], &[0xf0, 0xa2, 0x04].repeat(Mode::ALL.len())].concat();
    [raw::parameter(4, &Vec::from_iter(6..32)), raw::parameter(5, &channels)].concat()
}

fn raw_client(address: SocketAddr, nonce: u64) -> raw::RawClient {
    raw::RawClient { parameters: parameters(), ..raw::RawClient::new(address, SERVER, nonce) }
}

/// Tables so small that a short input can exhaust them.
fn cramped_on(protocol: Protocol) -> Config {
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
