//! A small game with a protocol of its own, for the manual's launch gate. Numbers are little-endian.
//!
//! | The client sends | The server answers |
//! |---|---|
//! | the hello `town/1` | by accepting the connection |
//! | 1 and a name | 1 and a session id of 8 bytes, or 9 if the name is taken |
//! | 2 and the session id | 2 and the map, of 32 KiB |
//! | 3, the session id, and a number, an x and a y of 2 bytes each | at its next tick, 3 and the newest of those |

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tickwire::{Config, ConnectionId, Error, Event, Mode, Server};

/// The first byte of a login and of its answer.
pub const LOGIN: u8 = 1;
/// The same for the map.
pub const MAP: u8 = 2;
const MOVE: u8 = 3;
const NAME_TAKEN: u8 = 9;
const TICK: Duration = Duration::from_millis(50);
static MAP_MESSAGE: [u8; 1 + (32 << 10)] = [MAP; _];

struct Player {
    name: Vec<u8>,
    session: [u8; 8],
}

/// The game, which runs alike on sockets and in the simulator.
pub struct Town {
    /// Its server.
    pub server: Server,
    players: HashMap<ConnectionId, Player>,
    names: HashSet<Vec<u8>>,
    /// The movements since the last tick, in the order in which they came. A hash map's order would differ
    /// from run to run, and the simulator could not repeat one.
    moves: Vec<(ConnectionId, [u8; 6])>,
    logins: u64,
    next_tick: Duration,
}

impl Town {
    /// The server's settings.
    pub fn config() -> Config {
        Config::default().require_approval(true)
    }

    /// A town with nobody in it.
    pub fn new(server: Server) -> Self {
        let (players, names) = Default::default();
        Self { server, players, names, moves: Vec::new(), logins: 0, next_tick: Duration::ZERO }
    }

    /// Waits up to `timeout` for events, acts on them, and runs a tick if one is due.
    pub fn update(&mut self, timeout: Duration) -> Result<(), Error> {
        let until_tick = self.next_tick.saturating_sub(self.server.clock());
        for event in &self.server.wait(timeout.min(until_tick))? {
            self.on_event(event);
        }
        self.tick_if_due();
        Ok(())
    }

    /// Acts on one event.
    pub fn on_event(&mut self, event: Event) {
        match event {
            Event::Request(peer) if peer.hello() == b"town/1" => self.server.accept(peer.connection()),
            Event::Request(peer) => self.server.refuse(peer.connection(), 1),
            Event::Message(message) => self.on_message(message.connection(), message.bytes()),
            Event::Disconnected(client, _) => {
                self.players.remove(&client).inspect(|player| _ = self.names.remove(&player.name));
            }
            _ => {}
        }
    }

    /// Acts on one message. An answer that finds no room is dropped, which a load test will show.
    pub fn on_message(&mut self, client: ConnectionId, message: &[u8]) {
        let Some((&kind, body)) = message.split_first() else { return };
        match (kind, self.players.get(&client).and_then(|player| body.strip_prefix(&player.session))) {
            (LOGIN, _) if !self.players.contains_key(&client) => self.log_in(client, body),
            (MAP, Some(_)) => _ = self.server.send(client, Mode::ReliableOrdered.on(1), &MAP_MESSAGE),
            (MOVE, Some(movement)) => {
                self.moves.extend(movement.first_chunk().map(|&movement| (client, movement)))
            }
            _ => {}
        }
    }

    fn log_in(&mut self, client: ConnectionId, name: &[u8]) {
        let mut answer = vec![NAME_TAKEN];
        if self.names.insert(name.to_vec()) {
            self.logins += 1;
            let session = self.logins.to_le_bytes();
            self.players.insert(client, Player { name: name.to_vec(), session });
            answer = [&[LOGIN][..], &session].concat();
        }
        let _ = self.server.send(client, Mode::ReliableOrdered, &answer);
    }

    /// Tells each player who has moved where it is now.
    pub fn tick_if_due(&mut self) {
        if self.server.clock() >= self.next_tick {
            self.next_tick = self.server.clock() + TICK;
            let mut told = HashSet::new();
            for (client, movement) in self.moves.drain(..).rev().filter(|&(client, _)| told.insert(client)) {
                let _ =
                    self.server.send(client, Mode::UnreliableSequenced, &[&[MOVE][..], &movement].concat());
            }
        }
        self.server.flush();
    }
}
