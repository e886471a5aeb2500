//! A server and groups of clients, each group a swarm with an address and a link of its own.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::sim::{Link, Simulator};
use tickwire::{
    Config, ConnectionId, Counter, Credentials, DisconnectReason, Event, Host, Message, Mode, Protocol,
    Server, Swarm,
};

use crate::pair::{SERVER, delay};
use crate::support::ms;

pub const TICK: Duration = Duration::from_micros(33_333);
pub const PROTOCOLS: [Protocol; 3] = [Protocol::Native, Protocol::RakNet, Protocol::Radon];

pub fn crawling() -> Link {
    delay(20).bandwidth(256_000, ms(300))
}

/// The mode that a protocol has for this one.
pub fn on(protocol: Protocol, mode: Mode) -> Mode {
    if protocol == Protocol::Radon { Mode::Reliable } else { mode }
}

/// A message that every protocol takes, with the time of its sending. One of under nine bytes is not timed.
pub fn stamped(now: Duration, len: usize) -> Vec<u8> {
    let mut bytes = [&[0xFE][..], &(now.as_micros() as u64).to_le_bytes()].concat();
    bytes.resize(len, 0);
    bytes
}

fn latency(message: &Message, now: Duration) -> Option<Duration> {
    let sent_at = Duration::from_micros(u64::from_le_bytes(*message.bytes()[1..].first_chunk()?));
    Some(now.saturating_sub(sent_at))
}

pub struct Group {
    pub swarm: Swarm,
    pub address: SocketAddr,
    /// Its connections, as the swarm and as the server name them.
    pub own: Vec<ConnectionId>,
    pub at_server: Vec<ConnectionId>,
    pub reads: bool,
    /// The latencies of what its clients have received, and of what the server has received from them.
    pub down: Vec<Duration>,
    pub up: Vec<Duration>,
    /// Why its connections have ended, at either end.
    pub ended: Vec<DisconnectReason>,
}

pub struct Crowd {
    pub sim: Simulator,
    pub server: Server,
    pub groups: Vec<Group>,
    /// What the clients' settings start from.
    pub client_config: Config,
    /// By connection index.
    group_of: Vec<usize>,
}

impl Crowd {
    pub fn new(seed: u64, config: Config) -> Self {
        let mut sim = Simulator::new(seed);
        let (group_of, client_config) =
            (vec![0; config.connection_limit()], Config::default().protocol(config.wire_protocol()));
        let server = sim.server(SERVER, config).unwrap();
        Self { sim, server, groups: Vec::new(), client_config, group_of }
    }

    /// Connects a group, and returns its number.
    pub fn join(&mut self, clients: usize, link: Link) -> usize {
        let number = self.groups.len();
        let address = SocketAddr::from(([10, 0, (number >> 8) as u8, number as u8], 1000));
        // The clients must not be each other's trouble.
        let pool = (clients << 20).clamp(4 << 20, 128 << 20);
        let config = self.client_config.clone().max_connections(clients).large_message_pool(2 * pool);
        let mut swarm = self.sim.swarm(address, SERVER, config).unwrap();
        let own = (0..clients).map(|_| swarm.connect(&Credentials::trust_anyone()).unwrap()).collect();
        let (at_server, down, up, ended) = Default::default();
        self.groups.push(Group { swarm, address, own, at_server, reads: true, down, up, ended });
        self.set_link(number, link);
        self.run_until(ms(9000), |crowd| crowd.groups[number].swarm.connections().len() == clients);
        // A Radon server learns of a peer from its first message.
        self.upload(number, on(self.server.protocol(), Mode::Reliable), 1);
        self.run_until(ms(9000), |crowd| crowd.groups[number].at_server.len() == clients);
        number
    }

    pub fn set_link(&mut self, group: usize, link: Link) {
        let Group { address, ref own, .. } = self.groups[group];
        for port in (address.port()..).take(own.len()) {
            self.sim.set_link((address.ip(), port).into(), link.clone());
        }
    }

    pub fn vanish(&mut self, group: usize) {
        self.sim.freeze(self.groups[group].address, true);
    }

    pub fn turn_deaf(&mut self, group: usize) {
        let Group { swarm, own, reads, .. } = &mut self.groups[group];
        own.iter().for_each(|&id| swarm.pause_receiving(id, true).unwrap());
        *reads = false;
    }

    fn send_all(host: &mut Host, to: &[ConnectionId], mode: Mode, bytes: &[u8]) -> usize {
        to.iter().filter(|&&id| host.send(id, mode, bytes).is_err()).count()
    }

    /// Sends each client of a group a message. Returns how many were refused.
    pub fn download(&mut self, group: usize, mode: Mode, len: usize) -> usize {
        Self::send_all(&mut self.server, &self.groups[group].at_server, mode, &stamped(self.sim.now(), len))
    }

    /// The same from each client.
    pub fn upload(&mut self, group: usize, mode: Mode, len: usize) -> usize {
        let Group { swarm, own, .. } = &mut self.groups[group];
        Self::send_all(swarm, own, mode, &stamped(self.sim.now(), len))
    }

    /// Flushes, lets time pass, and polls.
    pub fn step(&mut self, span: Duration) {
        self.step_with(span, |_, _| {});
    }

    pub fn step_with(&mut self, span: Duration, mut on_message: impl FnMut(&mut Server, &Message)) {
        self.server.flush();
        self.groups.iter_mut().for_each(|group| group.swarm.flush());
        self.sim.advance(span);
        let now = self.sim.now();
        for event in &self.server.poll().unwrap() {
            let index = event.connection().index();
            if let Event::Connected(peer) = event {
                self.group_of[index] =
                    self.groups.iter().position(|group| group.address.ip() == peer.address().ip()).unwrap();
            }
            let group = &mut self.groups[self.group_of[index]];
            match event {
                Event::Connected(peer) => group.at_server.push(peer.connection()),
                Event::Message(message) => {
                    group.up.extend(latency(&message, now));
                    on_message(&mut self.server, &message);
                }
                Event::Disconnected(_, reason) => group.ended.push(reason),
                _ => {}
            }
        }
        for group in self.groups.iter_mut().filter(|group| group.reads) {
            for event in &group.swarm.poll().unwrap() {
                match event {
                    Event::Message(message) => group.down.extend(latency(&message, now)),
                    Event::Disconnected(_, reason) => group.ended.push(reason),
                    _ => {}
                }
            }
        }
    }

    pub fn run(&mut self, span: Duration) {
        (0..span.div_duration_f64(TICK) as u32).for_each(|_| self.step(TICK));
    }

    #[track_caller]
    pub fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) {
        let end = self.sim.now() + limit;
        while !done(self) {
            let ended =
                self.groups.iter().map(|group| (group.up.len(), group.down.len(), group.ended.first()));
            assert!(
                self.sim.now() < end,
                "not done in {limit:?}: {:?} {:?}",
                ended.collect::<Vec<_>>(),
                self.server.counters()
            );
            self.step(ms(10));
        }
    }

    pub fn counted(&self, counter: Counter) -> u64 {
        self.server.counters().get(counter)
    }
}

pub fn slowest(latencies: &[Duration]) -> Duration {
    latencies.iter().copied().max().unwrap_or_default()
}
