//! Two servers that replicate a world each, redirect players to each other and are restarted hot, with a crowd that
//! misbehaves, on paths that change.

mod crowd;
mod faults;
mod player;
mod restart;
mod scene;
mod witness;
mod zone;

use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use tickwire::replication::CHANNEL;
use tickwire::sim::{Link, Simulator};
use tickwire::{Channel, Client, Config, Credentials, Mode, Protocol};

use crate::choices::{self, MAX_PLAYERS, client_address};
use crate::lengthening_steps;
use crate::support::ms;
use crate::support::seeds::run_seeds;
use crowd::{Crowd, MAX_CROWD};
use player::Player;
use witness::Witness;
use zone::{Guest, Zone};

/// Seeds outside the usual range that reach rare states.
#[rustfmt::skip]
const RARE_SEEDS: &[u64] = &[
    416, // A restart overtakes a keyed message.
    5881, 100_300, // A restart with a full pool.
    430, 437, 601, 617, 637, 1030, 19_548, 27_884, // An outage or a new address in a redirect.
    13_013, 27_614, 27_983, 71_159, 74_866, 87_982, // A receiver is out of room.
    27_579, 54_566, // The sending rate has fallen to its least.
];

/// Those whose connections the games' events are checked against.
#[derive(Default)]
struct Clients {
    players: Vec<Player>,
    witness: Option<Witness>,
}

struct Cluster {
    rng: Rng,
    sim: Simulator,
    client_config: Config,
    zones: [Zone; 2],
    clients: Clients,
    crowd: Crowd,
}

/// Without a crowd the pools are often too small for the reserves. With one they hold each reserve, and little more.
fn server_config(rng: &mut Rng, config: Config, has_crowd: bool) -> Config {
    let slots = 2 * MAX_PLAYERS + if has_crowd { MAX_CROWD + 1 } else { 0 };
    let config = config.max_connections(slots).require_approval(rng.bool());
    if has_crowd { config.small_message_pool(slots * 8192).max_queued_messages(slots * 32) } else { config }
}

impl Cluster {
    fn new(seed: u64) -> Self {
        let (mut rng, mut sim) = (Rng::with_seed(seed), Simulator::new(seed));
        let client_config = choices::config(&mut rng, Protocol::Native)
            .channel(CHANNEL, Channel::default().max_message_size(Mode::ReliableOrdered, 1000));
        let has_crowd = rng.bool();
        let zones = [0, 1].map(|number| {
            let config = server_config(&mut rng, client_config.clone(), has_crowd);
            Zone::new(&mut sim, &mut rng, number, config)
        });
        let mut cluster =
            Self { rng, sim, client_config, zones, clients: Clients::default(), crowd: Crowd::default() };
        if has_crowd {
            cluster.add_witness();
            cluster.add_crowd();
        }
        (0..cluster.rng.u8(1..=3)).for_each(|_| cluster.add_player());
        cluster
    }

    fn credentials(&mut self, zone: usize, guest: Guest) -> Credentials {
        self.zones[zone].credentials(&mut self.sim).hello(&guest.to_bytes())
    }

    fn dial(&mut self, address: SocketAddr, zone: usize, guest: Guest) -> Client {
        let (server, credentials) = (self.zones[zone].server.local_addr(), self.credentials(zone, guest));
        self.sim.client(address, server, &credentials, self.client_config.clone()).unwrap()
    }

    fn add_player(&mut self) {
        let (number, zone) = (self.clients.players.len() as u8, self.rng.usize(..2));
        let address = client_address(number);
        self.sim.set_links(address, choices::path(&mut self.rng), choices::path(&mut self.rng));
        let client = self.dial(address, zone, Guest::Player(number, 0));
        self.clients.players.push(Player::new(address, client, zone));
    }

    fn send(&mut self) {
        let (rng, config) = (self.rng.fork(), &self.client_config);
        if self.rng.bool() {
            self.rng.choice(&mut self.clients.players).unwrap().send_burst(rng, config);
        } else if let Some((zone, id, player, visit)) = self.any_visit() {
            let (flow, server) =
                (&mut self.clients.players[player].visits[visit].sent, &mut self.zones[zone].server);
            flow.send_burst(rng, &self.client_config, (server, id));
        }
    }

    fn step(&mut self, span: Duration) {
        self.zones.iter_mut().for_each(Zone::send_world);
        self.clients.players.iter_mut().for_each(|player| player.client.flush());
        self.sim.advance(span);
        if let Some(witness) = &mut self.clients.witness {
            witness.on_time_passed(span, self.zones[0].is_stalled());
        }
        self.crowd.poll();
        self.clients.players.iter_mut().for_each(|player| player.poll(&self.zones));
        self.zones.iter_mut().for_each(|zone| zone.poll(&mut self.clients));
    }

    fn play(&mut self) {
        let (tick, sends_per_tick, calm) =
            (ms(self.rng.u64(5..=33)), self.rng.usize(1..6), self.rng.u8(2..20));
        for _ in 0..self.rng.usize(50..200) {
            (0..self.rng.usize(..=sends_per_tick)).for_each(|_| self.send());
            self.zones.iter_mut().for_each(|zone| zone.game.scene.change(&mut self.rng));
            self.crowd.make_trouble(&mut self.rng, &mut self.sim, &mut self.zones[0]);
            self.clients.witness.iter_mut().for_each(|witness| witness.play(&mut self.zones[0]));
            if self.rng.u8(..calm) == 0 {
                self.add_fault();
            }
            self.step(tick);
        }
    }

    fn heal(&mut self) {
        self.crowd.leave(&mut self.rng, &mut self.sim);
        self.zones.iter_mut().for_each(|zone| zone.resume(&mut self.sim));
        for player in &mut self.clients.players {
            player.reads = true;
            self.sim.freeze(player.address, false);
            self.sim.set_link(player.address, Link::default().delay(ms(10)));
        }
        self.run_until("relieved", |cluster| {
            let players = cluster.clients.players.iter_mut().all(Player::relieve);
            players && cluster.zones.iter_mut().all(Zone::relieve)
        });
    }

    fn run_until(&mut self, what: &str, done: impl Fn(&mut Self) -> bool) {
        let mut spans = lengthening_steps();
        while !done(self) {
            let span = spans.next().unwrap_or_else(|| panic!("never {what}: {:#?}", self.clients.players));
            self.step(ms(span));
        }
    }

    fn is_drained(&self) -> bool {
        let queued = |zone: &Zone| {
            zone.game.guests.keys().filter_map(|&id| zone.server.queued_messages(id)).sum::<usize>()
        };
        self.clients.players.iter().all(|player| player.is_settled(&self.zones))
            && self.zones.iter().all(|zone| queued(zone) == 0 && zone.crowd().next().is_none())
            && self.sim.resources_in_use() == 0
    }

    fn close_all(&mut self) {
        self.clients.witness.iter_mut().for_each(Witness::finish);
        for player in self.clients.players.iter_mut().filter(|player| player.is_open()) {
            player.close();
        }
        self.run_until("closed", |cluster| {
            cluster.zones.iter().all(|zone| zone.game.guests.is_empty())
                && cluster.clients.players.iter().all(|player| !player.is_open_or_closing())
        });
        self.step(ms(10));
        assert!(self.zones.iter().all(|zone| zone.server.connections().is_empty()));
        assert_eq!(self.sim.resources_in_use(), 0);
    }
}

/// Returns how many messages were delivered.
fn run(seed: u64) -> u64 {
    let mut cluster = Cluster::new(seed);
    cluster.play();
    cluster.heal();
    cluster.run_until("drained", |cluster| cluster.is_drained());
    cluster.step(ms(50));
    cluster.clients.players.iter().for_each(Player::check_messages);
    cluster.close_all();
    cluster.clients.players.iter().for_each(Player::check_endings);
    cluster.clients.players.iter().map(|player| player.delivered() as u64).sum()
}

#[test]
fn promises_hold_with_everything_at_once() {
    run_seeds("0..400", RARE_SEEDS, run);
}
