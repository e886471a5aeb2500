//! The simulator, in which the game's server runs in turn with the bots.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, SystemTime};

use tickwire::sim::{Link, Simulator};
use tickwire::{Config, ConnectToken, ConnectionId, Swarm, TokenClaims, TokenError, TokenKey};

use super::{Network, Route, SwarmId, SwarmKey};
use crate::error::Error;
use crate::limits::MAX_SIMULATED_CLIENTS;
use crate::login::TokenIssuer;

/// The simulated time between two turns of the game and of the bots.
const STEP: Duration = Duration::from_millis(1);
/// The first swarm's address. A server's default limits on one source do not apply to loopback, which suits
/// clients that stand for players in many places.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);

pub type Game<'a> = dyn FnMut(&mut Simulator) -> Result<(), tickwire::Error> + 'a;

struct SimulatedSwarm {
    routes: Vec<Route>,
    clients: usize,
    added_links: Option<[Link; 2]>,
}

pub struct SimulatedNetwork<'a> {
    sim: &'a mut Simulator,
    game: &'a mut Game<'a>,
    swarms: Vec<SimulatedSwarm>,
}

fn client_address(swarm: usize, index: usize) -> SocketAddr {
    (Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + swarm as u32), 1 + index as u16).into()
}

impl<'a> SimulatedNetwork<'a> {
    pub fn new(sim: &'a mut Simulator, game: &'a mut Game<'a>) -> Self {
        Self { sim, game, swarms: Vec::new() }
    }
}

impl Network for SimulatedNetwork<'_> {
    fn name(&self) -> &'static str {
        "the simulator"
    }

    fn seed(&self) -> u64 {
        self.sim.seed()
    }

    fn is_real(&self) -> bool {
        false
    }

    fn swarm_key(&self, route: &Route, _: usize) -> SwarmKey {
        SwarmKey::direct(route.server)
    }

    fn open(&mut self, routes: Vec<Route>, config: Config, _: u64) -> Result<(SwarmId, Swarm), Error> {
        let (id, clients) = (self.swarms.len(), config.connection_limit());
        if clients > MAX_SIMULATED_CLIENTS {
            return Err(Error::Generator(format!(
                "the simulator runs at most {MAX_SIMULATED_CLIENTS} clients"
            )));
        }
        let swarm = self.sim.swarm(client_address(id, 0), routes[0].server, config)?;
        self.swarms.push(SimulatedSwarm { routes, clients, added_links: None });
        Ok((SwarmId(id), swarm))
    }

    fn prepare(&mut self, swarm: SwarmId, route: usize, connection: ConnectionId) -> SocketAddr {
        let (address, swarm) = (client_address(swarm.0, connection.index()), &self.swarms[swarm.0]);
        self.sim.remove_links(address);
        for [up, down] in swarm.routes[route].links.iter().chain(&swarm.added_links).cloned() {
            self.sim.add_links(address, up, down);
        }
        swarm.routes[route].server
    }

    fn add_links(&mut self, swarm: SwarmId, [up, down]: [Link; 2]) {
        for index in 0..self.swarms[swarm.0].clients {
            self.sim.add_links(client_address(swarm.0, index), up.clone(), down.clone());
        }
        self.swarms[swarm.0].added_links = Some([up, down]);
    }

    fn sleep(&mut self, _: Duration) -> Result<(), Error> {
        self.sim.advance(STEP);
        Ok((self.game)(self.sim)?)
    }
}

impl TokenIssuer for SimulatedNetwork<'_> {
    fn wall_clock(&self) -> SystemTime {
        self.sim.wall_clock()
    }

    fn seal_token(&mut self, claims: &TokenClaims, key: &TokenKey) -> Result<ConnectToken, TokenError> {
        self.sim.seal_token(claims, key)
    }
}
