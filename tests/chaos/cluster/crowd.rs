//! Clients that misbehave, and to which the first zone sends all that it can. Nothing is promised to them.

use std::net::SocketAddr;

use fastrand::Rng;
use tickwire::sim::{Link, Simulator};
use tickwire::{Config, ConnectionId, Host, Protocol, Swarm};

use super::Cluster;
use super::zone::{Guest, Zone};
use crate::choices::{self, pick};
use crate::support::{ms, secs};

const GROUPS: usize = 3;
const MAX_GROUP: usize = 3;
pub const MAX_CROWD: usize = GROUPS * MAX_GROUP;
static ZEROS: [u8; 150_000] = [0; _];

#[derive(Clone, Copy)]
enum Trouble {
    Vanish,
    Crawl,
    Deaf,
    /// Its messages come out of order and incomplete.
    Lossy,
}

struct Group {
    address: SocketAddr,
    swarm: Swarm,
    trouble: Option<Trouble>,
}

impl Group {
    fn set_link(&self, sim: &mut Simulator, link: Link) {
        for port in (self.address.port()..).take(MAX_GROUP) {
            sim.set_link((self.address.ip(), port).into(), link.clone());
        }
    }

    fn start_trouble(&mut self, rng: &mut Rng, sim: &mut Simulator) {
        match *self
            .trouble
            .insert(pick(rng, &[Trouble::Vanish, Trouble::Crawl, Trouble::Deaf, Trouble::Lossy]))
        {
            Trouble::Vanish => sim.freeze(self.address, true),
            Trouble::Crawl => {
                self.set_link(sim, Link::default().bandwidth(rng.u64(16_000..256_000), secs(1)))
            }
            Trouble::Lossy => self.set_link(sim, Link::default().loss(0.4).bandwidth(500_000, ms(100))),
            Trouble::Deaf => self
                .swarm
                .connections()
                .to_vec()
                .into_iter()
                .for_each(|id| _ = self.swarm.pause_receiving(id, true)),
        }
    }
}

#[derive(Default)]
pub struct Crowd(Vec<Group>);

fn flood(rng: &mut Rng, config: &Config, host: &mut Host, connections: Vec<ConnectionId>) {
    let Some(id) = rng.choice(connections) else { return };
    let delivery = choices::delivery(rng, Protocol::Native);
    let (size, count) = choices::burst(rng, config.message_size_limit(delivery));
    (0..8 * count).take_while(|_| host.send(id, delivery, &ZEROS[..size]).is_ok()).for_each(drop);
}

impl Crowd {
    pub fn make_trouble(&mut self, rng: &mut Rng, sim: &mut Simulator, zone: &mut Zone) {
        for group in &mut self.0 {
            if group.trouble.is_none() && !group.swarm.connections().is_empty() && rng.u8(..4) == 0 {
                group.start_trouble(rng, sim);
            }
            let (own, at_server) = (group.swarm.connections().to_vec(), zone.crowd().collect());
            flood(rng, &zone.config, &mut group.swarm, own);
            flood(rng, &zone.config, &mut zone.server, at_server);
            group.swarm.flush();
        }
    }

    pub fn poll(&mut self) {
        self.0.iter_mut().for_each(|group| drop(group.swarm.poll().unwrap()));
    }

    /// Most say so. A server must wait for the others to time out.
    pub fn leave(&mut self, rng: &mut Rng, sim: &mut Simulator) {
        for group in self.0.drain(..) {
            group.set_link(sim, Link::default());
            if rng.u8(..8) == 0 { sim.crash(group.address) } else { sim.freeze(group.address, false) }
        }
    }
}

impl Cluster {
    pub(super) fn add_crowd(&mut self) {
        for number in 0..self.rng.usize(1..=GROUPS) {
            let address = SocketAddr::from(([10, 0, 0, number as u8], 1000));
            let config = self.client_config.clone().max_connections(MAX_GROUP);
            let mut swarm = self.sim.swarm(address, self.zones[0].server.local_addr(), config).unwrap();
            for _ in 0..self.rng.usize(1..=MAX_GROUP) {
                swarm.connect(&self.credentials(0, Guest::Crowd)).unwrap();
            }
            let group = Group { address, swarm, trouble: None };
            group.set_link(&mut self.sim, Link::default().delay(ms(10)).bandwidth(2_000_000, ms(50)));
            self.crowd.0.push(group);
        }
    }
}
