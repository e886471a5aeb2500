//! One of two zones that share a border. Each player walks to the far side and back, and then crosses over.
//!
//! It sends what the `world` app does, so that `tickwire load --scenario tick` can check every message.

use std::collections::HashMap;
use std::net::SocketAddr;

use tickwire::{ConnectionId, Error, Event, Protocol, Server};
use tickwire_load::world::{self, InputEcho, Position, TICKS_PER_EVENT};

#[derive(Default)]
struct Player {
    /// How many ticks it has walked here.
    steps: u32,
    /// How often it has crossed. The client carries this and could change it, so it must be worth nothing.
    crossings: u32,
    input: InputEcho,
    snapshots: Position,
    events: Position,
}

/// A server, and the players on its side of the border.
pub struct Zone {
    /// Both zones' servers have the same key.
    pub server: Server,
    /// The most crossings that a player has arrived with.
    pub most_crossings: u32,
    neighbour: SocketAddr,
    walk_ticks: u32,
    players: HashMap<ConnectionId, Player>,
}

impl Zone {
    /// A player reaches the border every `walk_ticks` ticks.
    pub fn new(server: Server, neighbour: SocketAddr, walk_ticks: u32) -> Self {
        Self { server, most_crossings: 0, neighbour, walk_ticks, players: HashMap::new() }
    }

    /// Call it 30 times a second.
    pub fn tick(&mut self) -> Result<(), Error> {
        for event in &self.server.poll()? {
            self.on_event(event);
        }
        let (key, [snapshots, events]) = (self.server.public_key(), world::deliveries(Protocol::Native));
        for (&id, player) in &mut self.players {
            // The player stays in this zone, and gets its snapshots, until the other has taken it.
            let outcome = self.server.send(id, snapshots, &world::snapshot(player.snapshots, player.input));
            player.snapshots.advance(outcome.is_ok());
            if player.steps.is_multiple_of(TICKS_PER_EVENT) {
                player.events.advance(self.server.send(id, events, &world::event(player.events)).is_ok());
            }
            player.steps += 1;
            if player.steps.is_multiple_of(self.walk_ticks) {
                // If it cannot cross now, it walks another round.
                let _ = self.server.redirect(
                    id,
                    self.neighbour,
                    key,
                    &player.crossings.saturating_add(1).to_le_bytes(),
                );
            }
        }
        self.server.flush();
        Ok(())
    }

    fn on_event(&mut self, event: Event) {
        match (event, self.players.get_mut(&event.connection())) {
            (Event::Connected(peer), _) => {
                let crossings = peer.hello().try_into().map_or(0, u32::from_le_bytes);
                self.most_crossings = self.most_crossings.max(crossings);
                self.players.insert(peer.connection(), Player { crossings, ..Player::default() });
            }
            (Event::Message(message), Some(player)) => {
                player.input = message.bytes().first_chunk().copied().unwrap_or(player.input);
            }
            (Event::RedirectFailed(id, error), _) => eprintln!("{id:?} stays here: {error}"),
            (Event::Disconnected(id, _), _) => _ = self.players.remove(&id),
            _ => {}
        }
    }
}
