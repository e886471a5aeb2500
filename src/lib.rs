//! A reliable-UDP networking engine for games.
//!
//! A [`Server`] runs one thread for each shard, and hands [`Event`]s to the game thread. A
//! [`Client`] is polled from the game's own loop, and a [`Swarm`] is thousands of clients for load
//! tests. Each message names one of five [`Mode`]s and a channel. The [`sim`] module runs all
//! three on a virtual network, and [`lobby`] and [`lockstep`] build matches on top of them.
//!
//! ```no_run
//! use std::time::Duration;
//! use tickwire::{Config, Event, Server};
//!
//! let mut server = Server::bind("127.0.0.1:7777", Config::default())?;
//! loop {
//!     for event in &server.wait(Duration::from_secs(1))? {
//!         if let Event::Message(message) = event {
//!             let client = message.connection();
//!             if server.send(client, message.delivery(), message.bytes()).is_err() {
//!                 server.close(client, 1);
//!             }
//!         }
//!     }
//! }
//! # Ok::<(), tickwire::Error>(())
//! ```

// Some of what the sharded engine alone uses lives in the layers that every system builds.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

pub mod bits;
mod bytes;
mod client;
mod config;
mod datagram;
mod delivery;
#[cfg(target_os = "linux")]
mod engine;
mod error;
mod host;
mod io;
pub mod lobby;
pub mod lockstep;
mod memory;
pub mod ops;
mod protocol;
mod pump;
pub mod radon;
pub mod raknet;
mod security;
#[cfg(feature = "settings")]
pub mod settings;
pub mod sim;
mod system;
mod tasks;
mod text;
mod time;

pub use client::Transport;
pub use config::{Config, IoBackend, Pinning};
pub use delivery::{
    Channel, Counter, Counters, Delivery, DenyReason, DisconnectReason, LinkQuality, Mode, ParseModeError,
    QualityPolicy, Resend, Resource, Stats, Traffic,
};
#[cfg(target_os = "linux")]
pub use engine::{Handler, HandlerServer};
pub use error::{Error, SendError};
pub use host::{
    Client, ConnectionId, Event, EventIter, Events, Host, Message, Monitor, Peer, Receipt, Server, Snapshot,
    Swarm, Worker,
};
pub use protocol::{ParseProtocolError, Protocol};
pub use security::{
    Cipher, ConnectToken, Credentials, KeyError, Network, ParseNetworkError, PublicKey, Security, ServerKey,
    TokenClaims, TokenError, TokenKey, redacted,
};
pub use tasks::{Async, Hosted};
pub use text::escaped;
