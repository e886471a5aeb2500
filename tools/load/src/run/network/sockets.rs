//! Real sockets, with a relay on loopback for the clients that have links.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, SystemTime};

use rustix::io::Errno;
use tickwire::sim::Link;
use tickwire::{Config, ConnectToken, ConnectionId, Swarm, TokenClaims, TokenError, TokenKey};

use super::{LinkUsage, Network, Route, SwarmId, SwarmKey};
use crate::error::Error;
use crate::login::TokenIssuer;
use crate::relay::{Relay, RelayThread, raise_file_limit};

/// The files that the process may have open beside its swarms, and that each shard has beside its clients'.
const OWN_FILES: usize = 16;
const FILES_PER_SHARD: usize = 4;

struct SwarmRoutes {
    /// For each route, two addresses that lead to its server. A connection takes the one that its slot did
    /// not have before, which is how a relay knows to give it a new link.
    addresses: Vec<[SocketAddr; 2]>,
    /// By slot, the address that it had last.
    used_second: Vec<bool>,
    relay: Option<RelayThread>,
}

pub struct SocketNetwork {
    swarms: Vec<SwarmRoutes>,
    files_needed: usize,
    file_limit: Option<u64>,
}

impl SocketNetwork {
    pub fn new() -> Self {
        Self { swarms: Vec::new(), files_needed: OWN_FILES, file_limit: raise_file_limit() }
    }

    /// A relay opens its sockets as clients come, so a shortage would otherwise look like a silent server.
    fn claim_files(&mut self, count: usize) -> Result<(), Error> {
        self.files_needed += count;
        match self.file_limit {
            Some(limit) if self.files_needed as u64 > limit => Err(Error::Generator(format!(
                "its clients need {} file descriptors and it may have {limit}; raise `ulimit -Hn`, or add generators",
                self.files_needed
            ))),
            _ => Ok(()),
        }
    }
}

fn open_relay(
    routes: Vec<Route>,
    clients: usize,
    seed: u64,
) -> io::Result<(Vec<[SocketAddr; 2]>, RelayThread)> {
    let mut relay = Relay::without_routes(clients, seed)?;
    let add = |route: Route| {
        let links = route.links.unwrap_or_default();
        let mut add_one = || relay.add_route((Ipv4Addr::LOCALHOST, 0), &[route.server], links.clone());
        Ok([add_one()?, add_one()?])
    };
    Ok((routes.into_iter().map(add).collect::<io::Result<_>>()?, RelayThread::spawn(relay)?))
}

/// The limit of this machine that an error stands for.
fn generator_limit(cause: &io::Error) -> Option<Error> {
    let limit = match Errno::from_io_error(cause)? {
        Errno::MFILE | Errno::NFILE => {
            "it has no file descriptors left; raise `ulimit -Hn`, or add generators"
        }
        Errno::ADDRINUSE => "it has no ports left; widen `net.ipv4.ip_local_port_range`, or add generators",
        _ => return None,
    };
    Some(Error::Generator(limit.to_owned()))
}

fn open_swarm(server: SocketAddr, config: Config) -> Result<Swarm, Error> {
    Swarm::new(server, config).map_err(|error| match &error {
        tickwire::Error::Bind { cause, .. }
        | tickwire::Error::System { cause, .. }
        | tickwire::Error::Uring(cause) => generator_limit(cause).unwrap_or(error.into()),
        _ => error.into(),
    })
}

impl Network for SocketNetwork {
    fn name(&self) -> &'static str {
        "sockets"
    }

    fn seed(&self) -> u64 {
        // Short enough to be typed in again.
        RandomState::new().hash_one(()) >> 32
    }

    fn is_real(&self) -> bool {
        true
    }

    fn swarm_key(&self, route: &Route, spread: usize) -> SwarmKey {
        if route.links.is_some() { SwarmKey::Relayed(spread) } else { SwarmKey::direct(route.server) }
    }

    fn open(&mut self, routes: Vec<Route>, config: Config, seed: u64) -> Result<(SwarmId, Swarm), Error> {
        let (clients, first) = (config.connection_limit(), routes[0].server);
        let (is_relayed, shares_sockets) =
            (routes[0].links.is_some(), first.is_ipv4() && first.ip().is_loopback());
        let client_files = if is_relayed {
            clients + 2 * routes.len()
        } else if shares_sockets {
            0
        } else {
            clients
        };
        self.claim_files(client_files + FILES_PER_SHARD * config.shard_count())?;
        let (addresses, relay) = if is_relayed {
            let opened = open_relay(routes, clients, seed);
            let (addresses, relay) =
                opened.map_err(|cause| generator_limit(&cause).unwrap_or(cause.into()))?;
            (addresses, Some(relay))
        } else {
            (routes.iter().map(|route| [route.server; 2]).collect(), None)
        };
        let swarm = open_swarm(addresses[0][0], config)?;
        self.swarms.push(SwarmRoutes { addresses, used_second: vec![false; clients], relay });
        Ok((SwarmId(self.swarms.len() - 1), swarm))
    }

    fn prepare(&mut self, swarm: SwarmId, route: usize, connection: ConnectionId) -> SocketAddr {
        let SwarmRoutes { addresses, used_second, .. } = &mut self.swarms[swarm.0];
        used_second[connection.index()] ^= true;
        addresses[route][usize::from(used_second[connection.index()])]
    }

    fn add_links(&mut self, swarm: SwarmId, links: [Link; 2]) {
        if let Some(relay) = &self.swarms[swarm.0].relay {
            relay.add_links(links);
        }
    }

    fn sleep(&mut self, span: Duration) -> Result<(), Error> {
        std::thread::sleep(span);
        Ok(())
    }

    fn link_usage(&self, swarms: &[SwarmId]) -> LinkUsage {
        let relays = || swarms.iter().filter_map(|swarm| self.swarms[swarm.0].relay.as_ref());
        let failure = relays().find_map(RelayThread::failure).map(str::to_owned);
        LinkUsage { busy: relays().map(RelayThread::busy_time).collect(), failure }
    }
}

impl TokenIssuer for SocketNetwork {
    fn wall_clock(&self) -> SystemTime {
        SystemTime::now()
    }

    fn seal_token(&mut self, claims: &TokenClaims, key: &TokenKey) -> Result<ConnectToken, TokenError> {
        claims.seal(key)
    }
}
