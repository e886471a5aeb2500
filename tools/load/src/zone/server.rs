//! The zone's game.

use std::time::Duration;

use tickwire::replication::{EntityId, Error, Options, Replicator, World};
use tickwire::{ConnectionId, ConnectionMap, Event};

use super::{Input, Npcs, Walker, schema};

/// A player may apply this many inputs at once after they were held up, but one in a tick on average.
const MAX_BURST: u8 = 8;

#[derive(Debug)]
struct Player {
    avatar: EntityId,
    /// Unrounded.
    walker: Walker,
    allowance: u8,
}

/// The server's side. In each tick, give it the events, [`step`](Self::step) it, and have the replicator send the world.
#[derive(Debug)]
pub struct Zone {
    /// Its walkers.
    pub world: World,
    /// Its clients.
    pub replicator: Replicator,
    options: Options,
    side: f32,
    npcs: Npcs,
    npc_ids: Vec<EntityId>,
    players: ConnectionMap<Player>,
}

impl Zone {
    /// With this many NPCs and room for this many players, in a square of this side.
    pub fn new(npcs: usize, players: usize, side: f32) -> Result<Self, Error> {
        let options = Options::default().max_entities(npcs.saturating_add(players));
        let (mut world, npcs) = (World::new(schema()?, options.clone())?, Npcs::new(npcs, side, 1));
        let npc_ids = npcs.iter().map(|npc| world.spawn(npc)).collect::<Result<_, _>>()?;
        let (replicator, players) = (Replicator::new(&world), ConnectionMap::with_capacity(players));
        Ok(Self { world, replicator, options, side, npcs, npc_ids, players })
    }

    /// Takes any of the server's events. It fails if there is no room for a player.
    pub fn on_event(&mut self, event: &Event) -> Result<(), Error> {
        match event {
            _ if self.replicator.on_event(event) => {}
            Event::Connected(peer) => self.join(peer.connection())?,
            Event::Message(message) => {
                message.unpack().into_iter().for_each(|input| self.on_input(message.connection(), input))
            }
            Event::Disconnected(client, _) => {
                self.players.remove(*client);
                self.replicator.remove(*client).map(|avatar| self.world.despawn(avatar));
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives a client an avatar at a random place.
    pub fn join(&mut self, client: ConnectionId) -> Result<(), Error> {
        let walker = self.npcs.anywhere();
        let avatar = self.world.spawn(&walker)?;
        self.replicator.set_avatar(client, avatar);
        self.players.insert(client, Player { avatar, walker, allowance: MAX_BURST });
        Ok(())
    }

    /// An input beyond a player's allowance counts as applied, and moves nothing.
    pub fn on_input(&mut self, client: ConnectionId, input: Input) {
        if let Some(player) = self.players.get_mut(client).filter(|player| player.allowance > 0) {
            input.apply(&mut player.walker, self.side);
            player.allowance -= 1;
        }
        self.replicator.set_input(client, input.number);
    }

    /// Moves the NPCs, and commits the tick at this time.
    pub fn step(&mut self, now: Duration) -> Result<(), Error> {
        self.npcs.step();
        self.npc_ids.iter().zip(self.npcs.iter()).try_for_each(|(&id, npc)| self.world.set(id, npc))?;
        for (_, player) in self.players.iter_mut() {
            player.allowance = MAX_BURST.min(player.allowance + 1);
            self.world.set(player.avatar, &player.walker)?;
        }
        self.world.commit(now);
        Ok(())
    }

    /// Goes on from what [`World::save`] wrote. Its NPCs take the place of this zone's own.
    pub fn restore(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.world = World::restore(schema()?, self.options.clone(), bytes)?;
        (self.replicator, self.npcs) = (Replicator::new(&self.world), Npcs::new(0, self.side, 1));
        self.npc_ids.clear();
        for id in self.world.entities() {
            // Only NPCs walk.
            if let Some(npc) = self.world.get::<Walker>(id).filter(|walker| walker.animation == 1) {
                self.npcs.push(npc);
                self.npc_ids.push(id);
            }
        }
        Ok(())
    }

    /// Goes on from what [`Replicator::save_client`] wrote.
    pub fn restore_client(&mut self, client: ConnectionId, bytes: &[u8]) -> Result<(), Error> {
        self.replicator.restore_client(&self.world, client, bytes)?;
        let avatar = self.replicator.avatar(client).unwrap_or_default();
        let walker = self.world.get(avatar).ok_or(Error::NoSuchEntity)?;
        self.players.insert(client, Player { avatar, walker, allowance: MAX_BURST });
        Ok(())
    }
}
