//! What a test runs on: real sockets, or the simulator.

mod simulated;
mod sockets;

use std::net::SocketAddr;
use std::time::Duration;

pub use simulated::SimulatedNetwork;
pub use sockets::SocketNetwork;
use tickwire::sim::Link;
use tickwire::{Config, ConnectionId, Swarm};

use crate::error::Error;
use crate::login::TokenIssuer;

/// The way from some clients to their server.
#[derive(Clone)]
pub struct Route {
    pub server: SocketAddr,
    /// Each client's own, towards the server and towards the client.
    pub links: Option<[Link; 2]>,
}

/// Names a swarm to the [`Network`] that opened it.
#[derive(Clone, Copy)]
pub struct SwarmId(usize);

/// How the threads that carry the links have fared.
#[derive(Default)]
pub struct LinkUsage {
    /// Each thread's.
    pub busy: Vec<Duration>,
    pub failure: Option<String>,
}

pub trait Network: TokenIssuer {
    /// For the report.
    fn name(&self) -> &'static str;

    /// For a test that sets none.
    fn seed(&self) -> u64;

    /// Whether time passes by itself, so that a swarm can wait and a server can be asked for its metrics.
    fn is_real(&self) -> bool;

    /// Routes with the same key can share a swarm. `spread` differs between routes, up to the number of shards.
    fn swarm_key(&self, route: &Route, spread: usize) -> SwarmKey;

    /// Opens a swarm for routes that have one key.
    fn open(&mut self, routes: Vec<Route>, config: Config, seed: u64) -> Result<(SwarmId, Swarm), Error>;

    /// Gets the swarm's `route` ready for its next connection, and returns the address to dial.
    fn prepare(&mut self, swarm: SwarmId, route: usize, connection: ConnectionId) -> SocketAddr;

    /// From now on, the datagrams of all the swarm's clients also pass these links. Its routes must have links.
    fn add_links(&mut self, swarm: SwarmId, links: [Link; 2]);

    /// Lets about this much time pass.
    fn sleep(&mut self, span: Duration) -> Result<(), Error>;

    fn link_usage(&self, _swarms: &[SwarmId]) -> LinkUsage {
        LinkUsage::default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SwarmKey {
    /// The IPv6 scope of the servers, if they have that family, and whether they are on loopback.
    Direct(Option<u32>, bool),
    /// The clients reach their servers through the relay with this number.
    Relayed(usize),
}

impl SwarmKey {
    fn direct(server: SocketAddr) -> Self {
        let scope = if let SocketAddr::V6(server) = server { Some(server.scope_id()) } else { None };
        Self::Direct(scope, server.ip().is_loopback())
    }
}
