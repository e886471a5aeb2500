//! A server with a world, and its players.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::replication::{CHANNEL, Change, EntityId, Options, Replica, Replicator, World};
use tickwire::sim::{Link, Simulator};
use tickwire::{Client, Config, ConnectionId, Credentials, Event, Server};

use crate::kinds::{schema, walker};
use crate::support::{address, ms};

pub const TICK: Duration = Duration::from_micros(33_333);

pub struct Player {
    pub address: SocketAddr,
    pub client: Client,
    pub connection: ConnectionId,
    pub avatar: EntityId,
    pub replica: Replica,
    /// Those of the last tick, each with the replica's messages.
    pub changes: Vec<Change>,
    pub messages: Vec<Vec<u8>>,
    /// What its changes say is in view.
    pub known: BTreeSet<EntityId>,
}

impl Player {
    fn poll(&mut self) {
        self.changes.clear();
        self.messages.clear();
        for event in &self.client.poll().unwrap() {
            if let Event::Message(message) = event {
                assert_eq!(message.channel(), CHANNEL);
                self.messages.push(message.bytes().to_vec());
            }
            self.changes.extend(self.replica.on_event(&event).unwrap());
        }
        for change in &self.changes {
            match *change {
                Change::Entered(id) => assert!(self.known.insert(id), "{id:?} has entered twice"),
                Change::Changed(id) => assert!(self.known.contains(&id)),
                Change::Left(id) => assert!(self.known.remove(&id)),
            }
        }
        assert_eq!(self.known, self.replica.entities().collect());
        self.client.server_clock().into_iter().for_each(|now| self.replica.advance(now));
    }
}

pub struct Rig {
    pub sim: Simulator,
    pub server: Server,
    pub options: Options,
    pub world: World,
    pub replicator: Replicator,
    pub players: Vec<Player>,
}

pub fn delay(milliseconds: u64) -> Link {
    Link::default().delay(ms(milliseconds))
}

pub fn config() -> Config {
    Config::default().max_connections(8).timeout(ms(30_000))
}

impl Rig {
    pub fn new(seed: u64, options: Options) -> Self {
        let (mut sim, options) = (Simulator::new(seed), options.max_entities(4096));
        let (server, world) =
            (sim.server(address("192.0.2.1:7777"), config()), World::new(schema(), options.clone()).unwrap());
        Self {
            sim,
            server: server.unwrap(),
            replicator: Replicator::new(&world),
            world,
            options,
            players: Vec::new(),
        }
    }

    /// With one player, at the origin.
    pub fn single(link: Link) -> Self {
        let mut rig = Self::new(1, Options::default());
        rig.join(link, [0.0; 2]);
        rig.run(30);
        rig
    }

    /// Returns its avatar.
    pub fn join(&mut self, link: Link, [x, y]: [f32; 2]) -> EntityId {
        let from = SocketAddr::from(([198, 51, 100, 1 + self.players.len() as u8], 4000));
        self.sim.set_link(from, link);
        let mut client =
            self.sim.client(from, self.server.local_addr(), &Credentials::trust_anyone(), config()).unwrap();
        let mut connection = None;
        while connection.is_none() || !client.is_connected() {
            self.sim.advance(ms(10));
            connection = self.poll_server().or(connection);
            drop(client.poll().unwrap());
        }
        let (connection, avatar) = (connection.unwrap(), self.world.spawn(&walker(x, y)).unwrap());
        self.replicator.set_avatar(connection, avatar);
        let (replica, changes, messages, known) =
            (Replica::new(schema()), Vec::new(), Vec::new(), BTreeSet::new());
        self.players.push(Player {
            address: from,
            client,
            connection,
            avatar,
            replica,
            changes,
            messages,
            known,
        });
        avatar
    }

    /// Returns a new connection, if there is one.
    fn poll_server(&mut self) -> Option<ConnectionId> {
        let events = self.server.poll().unwrap();
        let others = events.iter().filter(|event| !self.replicator.on_event(event));
        others.filter(|event| matches!(event, Event::Connected(_))).map(|event| event.connection()).last()
    }

    pub fn tick_filtered(&mut self, filter: impl FnMut(EntityId, EntityId) -> f32) {
        self.poll_server();
        self.world.commit(self.server.clock());
        self.replicator.send_filtered(&self.world, &mut *self.server, filter).unwrap();
        self.server.flush();
        self.sim.advance(TICK);
        self.players.iter_mut().for_each(Player::poll);
    }

    pub fn tick(&mut self) {
        self.tick_filtered(|_, _| 1.0);
    }

    pub fn run(&mut self, ticks: usize) {
        (0..ticks).for_each(|_| self.tick());
    }

    pub fn replica(&self) -> &Replica {
        &self.players[0].replica
    }

    /// After a few more ticks.
    pub fn sees(&mut self, player: usize, entity: EntityId) -> bool {
        self.run(10);
        self.players[player].known.contains(&entity)
    }

    /// As a new process would, though on the same transport.
    pub fn restore_from_bytes(&mut self) {
        self.world = World::restore(schema(), self.options.clone(), &self.world.save()).unwrap();
        self.change_replicator();
    }

    pub fn change_replicator(&mut self) {
        let old = std::mem::replace(&mut self.replicator, Replicator::new(&self.world));
        for Player { connection, .. } in &self.players {
            self.replicator
                .restore_client(&self.world, *connection, &old.save_client(*connection).unwrap())
                .unwrap();
        }
    }
}
