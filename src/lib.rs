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

// The layers that every system builds hold some code that only sockets, matches, hot restarts or Linux's shards use.
#![cfg_attr(
    not(all(feature = "hot-restart", feature = "matches", target_os = "linux")),
    allow(dead_code, unused_imports)
)]

mod base;
mod config;
mod delivery;
mod driver;
mod host;
mod io;
#[cfg(feature = "matches")]
pub mod lobby;
#[cfg(feature = "matches")]
pub mod lockstep;
pub mod ops;
mod protocol;
mod queues;
#[cfg(feature = "system")]
pub mod radon;
#[cfg(feature = "system")]
pub mod raknet;
#[cfg(feature = "replication")]
pub mod replication;
mod security;
mod shard;

pub use base::text::escaped;
pub use base::{
    ConnectionId, Counter, Counters, Delivery, DenyReason, DisconnectReason, Error, LinkQuality, Mode,
    ParseModeError, ParseProtocolError, Protocol, QualityPolicy, RedirectError, Resource, SendError,
    Shortage, Verdict, Way, bits,
};
#[cfg(feature = "settings")]
pub use config::settings;
pub use config::{Channel, Config, IoBackend, Pinning, Resend};
#[cfg(all(feature = "hot-restart", target_os = "linux"))]
pub use driver::HotRestart;
#[cfg(feature = "system")]
pub use driver::find_server;
pub use driver::{Async, AsyncHost, Transport, server_addresses, sim};
#[cfg(all(feature = "shards", target_os = "linux"))]
pub use driver::{Handler, HandlerServer};
pub use host::{
    Client, ConnectionInfo, ConnectionMap, Event, EventIter, Events, FlightRecorder, GameState, Host,
    Message, Metrics, Monitor, Peer, Receipt, Redirect, Restartable, Server, Swarm, Worker,
};
pub use protocol::{Decrypted, Decryptor, KeyLogError};
pub use queues::{ChannelStats, Stats, Traffic};
pub use security::{
    Cipher, ConnectToken, Credentials, IpPrefix, KeyError, ParseIpPrefixError, PublicKey, Security,
    ServerKey, TokenClaims, TokenError, TokenKey, redacted,
};
