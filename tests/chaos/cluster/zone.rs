//! A server and its game.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fastrand::Rng;
use tickwire::sim::Simulator;
use tickwire::{
    Config, ConnectionId, Credentials, Event, Host, Peer, SendError, Server, ServerKey, TokenClaims, TokenKey,
};

use super::Clients;
use super::scene::Scene;
use crate::support::secs;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Guest {
    /// The player's number. With it a hello has the number of its dial, and a game that of its visit.
    Player(u8, u8),
    Crowd,
    Witness,
}

impl Guest {
    pub fn to_bytes(self) -> [u8; 2] {
        match self {
            Self::Player(player, number) => [player, number],
            Self::Crowd => [0xFE; 2],
            Self::Witness => [0xFF; 2],
        }
    }

    pub fn from_bytes([player, number]: [u8; 2]) -> Self {
        match player {
            0xFE => Self::Crowd,
            0xFF => Self::Witness,
            _ => Self::Player(player, number),
        }
    }
}

pub struct Game {
    number: usize,
    pub guests: BTreeMap<ConnectionId, Guest>,
    pub scene: Scene,
}

impl Game {
    pub fn on_event(&mut self, event: Event, clients: &mut Clients) {
        let id = event.connection();
        if let Event::Connected(peer) = event {
            let guest = self.admit(&peer, clients);
            return assert_eq!(self.guests.insert(id, guest), None);
        }
        match *self.guests.get(&id).unwrap_or_else(|| panic!("{event:?} is about nobody")) {
            _ if self.scene.replicator.on_event(&event) => {}
            Guest::Player(player, visit) => {
                clients.players[usize::from(player)].on_server_event(visit.into(), event)
            }
            Guest::Witness => clients.witness.as_mut().unwrap().on_event(event),
            Guest::Crowd => {}
        }
        if let Event::Disconnected(..) = event {
            self.guests.remove(&id);
            self.scene.leave(id);
        }
    }

    fn admit(&mut self, peer: &Peer, clients: &mut Clients) -> Guest {
        let guest = Guest::from_bytes(peer.hello().try_into().unwrap());
        // The world's updates would take it past its reserve.
        if guest == Guest::Witness {
            return guest;
        }
        let avatar = self.scene.join(peer.connection());
        let Guest::Player(player, dial) = guest else { return guest };
        let visit = (dial, peer.address().port());
        Guest::Player(player, clients.players[usize::from(player)].on_visit(visit, self.number, avatar))
    }
}

fn token_key() -> TokenKey {
    TokenKey::from_bytes([2; 32])
}

pub struct Zone {
    pub server: Server,
    pub config: Config,
    pub game: Game,
    pub reads: bool,
    requires_tokens: bool,
    is_frozen: bool,
}

impl Zone {
    pub fn new(sim: &mut Simulator, rng: &mut Rng, number: usize, config: Config) -> Self {
        let requires_tokens = config.is_encrypted() && rng.bool();
        let with_tokens = config
            .clone()
            .server_key(ServerKey::from_bytes([number as u8; 32]))
            .require_tokens([token_key()]);
        let config = if requires_tokens { with_tokens } else { config };
        let server =
            sim.server(SocketAddr::from(([192, 0, 2, 1 + number as u8], 7777)), config.clone()).unwrap();
        let game = Game { number, guests: BTreeMap::new(), scene: Scene::new(rng) };
        Self { server, config, game, reads: true, requires_tokens, is_frozen: false }
    }

    pub fn credentials(&self, sim: &mut Simulator) -> Credentials {
        let (address, key) = (self.server.local_addr(), self.server.public_key());
        match (self.requires_tokens, self.config.is_encrypted()) {
            (true, _) => {
                let claims = TokenClaims::new(1, address, key, sim.wall_clock() + secs(60));
                Credentials::token(sim.seal_token(&claims, &token_key()).unwrap())
            }
            (_, true) => Credentials::trust_key(key),
            _ => Credentials::trust_anyone(),
        }
    }

    pub fn crowd(&self) -> impl Iterator<Item = ConnectionId> {
        self.game.guests.iter().filter(|(_, guest)| **guest == Guest::Crowd).map(|(&id, _)| id)
    }

    pub fn freeze(&mut self, sim: &mut Simulator, is_frozen: bool) {
        self.is_frozen = is_frozen;
        sim.freeze(self.server.local_addr(), is_frozen);
    }

    pub fn resume(&mut self, sim: &mut Simulator) {
        self.reads = true;
        self.freeze(sim, false);
    }

    pub fn is_stalled(&self) -> bool {
        self.is_frozen || !self.reads
    }

    /// Lifts every pause and cap. Returns whether there was room for that.
    pub fn relieve(&mut self) -> bool {
        self.game.guests.keys().all(|&id| relieve(&mut self.server, id))
    }

    pub fn send_world(&mut self) {
        self.game.scene.send(&mut self.server);
        self.server.flush();
    }

    pub fn poll(&mut self, clients: &mut Clients) {
        for event in self.reads.then(|| self.server.poll().unwrap()).iter().flatten() {
            match event {
                Event::Request(peer) => self.server.accept(peer.connection()),
                _ => self.game.on_event(event, clients),
            }
        }
    }
}

pub fn relieve(host: &mut Host, id: ConnectionId) -> bool {
    host.pause_receiving(id, false).and(host.cap_send_rate(id, None)) != Err(SendError::Full)
}
