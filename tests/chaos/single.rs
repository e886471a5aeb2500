//! One server and a few players, on each protocol.

use std::net::SocketAddr;

use fastrand::Rng;
use tickwire::sim::{Link, Simulator};
use tickwire::{
    Client, Config, ConnectionId, Credentials, DisconnectReason, Event, Host, Protocol, SendError, Server,
};

use crate::choices::{self, SERVER, client_address};
use crate::conversation::{CLIENT_SIDE, Conversation, SERVER_SIDE};
use crate::lengthening_steps;
use crate::support::ms;
use crate::support::seeds::run_seeds;

/// Seeds outside the usual range that reach rare states: a repeated Join after roaming, an outage right after the Verdict, a shard
/// with no record left for a resend, and a full window of packets whose acks are all withheld.
const RARE_SEEDS: [u64; 10] = [1676, 9596, 35_204, 40_851, 47_754, 51_981, 68_021, 75_069, 80_297, 90_022];

/// A small split message that comes amid a large one, with little room; a close while messages
/// wait behind a lost confirmation; and withheld acks after a freeze has inflated the round trip.
const RARE_RAKNET_SEEDS: [u64; 8] =
    [1182, 1428, 1610, 2384, 810_000_327, 810_001_565, 810_002_279, 950_039_279];

struct Player {
    address: SocketAddr,
    client: Client,
    at_server: Option<ConnectionId>,
    conversation: Conversation,
    reads: bool,
}

struct World {
    protocol: Protocol,
    rng: Rng,
    sim: Simulator,
    config: Config,
    server: Server,
    server_reads: bool,
    players: Vec<Player>,
}

fn on_server_event(server: &Host, players: &mut [Player], event: Event) {
    if let Event::Connected(peer) = event {
        let by_address = || players.iter().position(|player| player.address == peer.address());
        let player = peer.hello().first().map(|&number| number.into()).or_else(by_address).unwrap();
        players[player].at_server = Some(peer.connection())
    }
    let player = players.iter_mut().find(|player| player.at_server == Some(event.connection()));
    assert!(player.is_some(), "{event:?} is about nobody");
    let is_silent = |id| server.stats(id).is_some_and(|stats| stats.rtt().is_zero());
    match (player, event) {
        (Some(player), Event::Disconnected(id, DisconnectReason::TimedOut | DisconnectReason::Replaced))
            if player.conversation.protocol == Protocol::Native
                && is_silent(id)
                && player.conversation.delivered_to(SERVER_SIDE) == 0 =>
        {
            player.conversation.on_unconfirmed()
        }
        (Some(player), event) => player.conversation.on_event(SERVER_SIDE, event),
        (None, _) => {}
    }
}

impl World {
    fn new(seed: u64, protocol: Protocol) -> Self {
        let (mut rng, mut sim) = (Rng::with_seed(seed), Simulator::new(seed));
        let config = choices::config(&mut rng, protocol);
        let requires_approval = rng.bool() && protocol != Protocol::Radon;
        let server = sim.server(SERVER, config.clone().require_approval(requires_approval)).unwrap();
        let mut world = Self { protocol, rng, sim, config, server, server_reads: true, players: Vec::new() };
        (0..world.rng.u8(1..=3)).for_each(|_| world.add_player());
        world
    }

    fn add_player(&mut self) {
        let number = self.players.len() as u8;
        let hello = if self.protocol == Protocol::Radon { &[][..] } else { &[number] };
        let (address, credentials) = (client_address(number), Credentials::trust_anyone().hello(hello));
        self.sim.set_links(
            address,
            choices::link(&mut self.rng, self.protocol),
            choices::link(&mut self.rng, self.protocol),
        );
        let client = self.sim.client(address, SERVER, &credentials, self.config.clone()).unwrap();
        self.players.push(Player {
            address,
            client,
            at_server: None,
            conversation: Conversation::new(self.protocol),
            reads: true,
        });
    }

    /// One end of a player's connection, if it has that end.
    fn end(&mut self, player: usize, side: usize) -> Option<(&mut Host, ConnectionId, &mut Conversation)> {
        let Player { client, at_server, conversation, .. } = &mut self.players[player];
        let id = client.connection();
        Some(if side == CLIENT_SIDE {
            (client.as_host(), id, conversation)
        } else {
            (&mut self.server, (*at_server)?, conversation)
        })
    }

    fn send(&mut self, player: usize, side: usize) {
        let (rng, config) = (self.rng.fork(), self.config.clone());
        if let Some((host, id, conversation)) = self.end(player, side) {
            conversation.send_burst(side, rng, &config, (host, id));
        }
    }

    fn misbehave(&mut self) {
        let (player, side, flag) =
            (self.rng.usize(..self.players.len()), self.rng.usize(..2), self.rng.bool());
        let (address, rate) = (self.players[player].address, self.rng.u64(2000..200_000));
        match self.rng.u8(..20) {
            0..=5 => self.sim.set_links(
                address,
                choices::link(&mut self.rng, self.protocol),
                choices::link(&mut self.rng, self.protocol),
            ),
            6 => self.sim.set_links(address, Link::default().loss(1.0), Link::default().loss(flag.into())),
            7 | 8 => self.players[player].reads = flag,
            9 | 10 => self.server_reads = flag,
            11 => self.sim.freeze(if side == SERVER_SIDE { SERVER } else { address }, flag),
            12 | 13 if self.protocol == Protocol::Native && self.players[player].conversation.is_open() => {
                let ip = if flag { address.ip() } else { [203, 0, self.rng.u8(..), player as u8].into() };
                self.players[player].address = SocketAddr::new(ip, address.port() + 1);
                self.sim.rebind(address, self.players[player].address);
            }
            14 | 15 => _ = self.end(player, side).map(|(host, id, _)| host.pause_receiving(id, flag)),
            16 => {
                _ = self.end(player, side).map(|(host, id, _)| host.cap_send_rate(id, flag.then_some(rate)))
            }
            // A Radon peer is not told, and its next message would make a new connection.
            17 if self.protocol != Protocol::Radon && self.players[player].conversation.is_open() => {
                self.close(player, side)
            }
            18 if self.players.len() < choices::MAX_PLAYERS => self.add_player(),
            19 if flag && self.players[player].conversation.is_open() => {
                self.sim.crash(address);
                self.players[player].conversation.on_crashed();
            }
            _ => {}
        }
    }

    fn close(&mut self, player: usize, side: usize) {
        if let Some((host, id, conversation)) = self.end(player, side) {
            host.close(id, side as u32);
            conversation.on_closed(side);
        }
    }

    fn step(&mut self, milliseconds: u64) {
        self.server.flush();
        self.players.iter_mut().for_each(|player| player.client.flush());
        self.sim.advance(ms(milliseconds));
        for player in self.players.iter_mut().filter(|player| player.reads) {
            player
                .client
                .poll()
                .unwrap()
                .iter()
                .for_each(|event| player.conversation.on_event(CLIENT_SIDE, event));
        }
        for event in self.server_reads.then(|| self.server.poll().unwrap()).iter().flatten() {
            match event {
                Event::Request(peer) => self.server.accept(peer.connection()),
                _ => on_server_event(&self.server, &mut self.players, event),
            }
        }
    }

    fn heal(&mut self) {
        self.server_reads = true;
        self.sim.freeze(SERVER, false);
        for player in 0..self.players.len() {
            self.players[player].reads = true;
            self.sim.freeze(self.players[player].address, false);
            self.sim.set_link(self.players[player].address, Link::default().delay(ms(10)));
        }
        self.step(10);
        for (player, side) in
            (0..self.players.len()).flat_map(|player| [(player, CLIENT_SIDE), (player, SERVER_SIDE)])
        {
            let relieve = |world: &mut Self| {
                let (host, id, _) = world.end(player, side)?;
                host.pause_receiving(id, false).and(host.cap_send_rate(id, None)).err()
            };
            while !self.players[player].conversation.has_crashed(side)
                && relieve(self) == Some(SendError::Full)
            {
                self.step(10);
            }
        }
    }

    fn run_until(&mut self, what: &str, done: impl Fn(&mut Self) -> bool) {
        let mut spans = lengthening_steps();
        while !done(self) {
            let Some(span) = spans.next() else {
                let counters: Vec<_> = self.players.iter().map(|player| player.client.counters()).collect();
                panic!("never {what}: {:?} {counters:#?}", self.server.counters())
            };
            self.step(span);
        }
    }

    /// A Radon server knows a client only once a message has got through. Returns whether it knows them all.
    fn introduce(&mut self) -> bool {
        let strangers: Vec<usize> =
            (0..self.players.len()).filter(|&player| self.players[player].at_server.is_none()).collect();
        strangers.iter().for_each(|&player| self.send(player, CLIENT_SIDE));
        strangers.is_empty()
    }

    fn is_drained(&self) -> bool {
        let drained = |player: &Player| {
            let queued = player.at_server.and_then(|id| self.server.queued_messages(id)).unwrap_or(0)
                + player.client.queued_messages();
            player.conversation.is_over() || (player.conversation.is_open() && queued == 0)
        };
        self.players.iter().all(drained) && self.sim.resources_in_use() == 0
    }
}

/// Returns how many messages were delivered.
fn run(seed: u64, protocol: Protocol) -> u64 {
    let mut world = World::new(seed, protocol);
    let (tick, sends_per_tick, calm) = (world.rng.u64(5..=33), world.rng.usize(1..6), world.rng.u8(4..40));
    for _ in 0..world.rng.usize(50..200) {
        for _ in 0..world.rng.usize(..=sends_per_tick) {
            let (player, side) = (world.rng.usize(..world.players.len()), world.rng.usize(..2));
            world.send(player, side);
        }
        if world.rng.u8(..calm) == 0 {
            world.misbehave();
        }
        world.step(tick);
    }
    world.heal();
    if protocol == Protocol::Radon {
        world.run_until("introduced", World::introduce);
    }
    world.run_until("drained", |world| world.is_drained());
    world.step(50);
    world.players.iter().for_each(|player| player.conversation.check_complete());
    for player in 0..world.players.len() {
        let side = world.rng.usize(..2);
        if world.players[player].conversation.is_open() {
            world.close(player, side);
        }
    }
    world.run_until("closed", |world| world.players.iter().all(|player| player.conversation.is_over()));
    world.step(10);
    assert_eq!((world.sim.resources_in_use(), world.server.connections().len()), (0, 0));
    world.players.iter().map(|player| player.conversation.delivered() as u64).sum()
}

#[test]
fn promises_hold_for_any_configuration_and_faults() {
    run_seeds("0..400", &RARE_SEEDS, |seed| run(seed, Protocol::Native));
}

#[test]
fn they_hold_on_raknet() {
    run_seeds("0..200", &RARE_RAKNET_SEEDS, |seed| run(seed, Protocol::RakNet));
}

#[test]
fn they_hold_on_radon() {
    run_seeds("0..100", &[], |seed| run(seed, Protocol::Radon));
}
