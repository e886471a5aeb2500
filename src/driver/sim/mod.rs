//! A seeded network with a virtual clock, for testing games and the protocol itself.
//!
//! The [`Simulator`] hands out the same [`Server`], [`Client`] and [`Swarm`] as real sockets do,
//! and runs the same protocol code under them. Time passes only in [`Simulator::advance`], so
//! `wait` returns at once, and a seed with the same calls gives the same run to the byte.
//!
//! ```
//! use std::time::Duration;
//! use tickwire::sim::{Link, Simulator};
//! use tickwire::{Config, Credentials, Event, Mode};
//!
//! let (here, there) = ("192.0.2.1:7777".parse()?, "198.51.100.9:4000".parse()?);
//! let mut sim = Simulator::new(42);
//! sim.set_link(there, Link::default().delay(Duration::from_millis(40)).loss(0.2));
//! let mut server = sim.server(here, Config::default())?;
//! let mut client = sim.client(there, here, &Credentials::trust_anyone(), Config::default())?;
//!
//! let mut heard: Vec<u8> = Vec::new();
//! for _ in 0..300 {
//!     if client.poll()?.iter().any(|event| matches!(event, Event::Connected(_))) {
//!         client.send(Mode::ReliableOrdered, b"hello")?;
//!     }
//!     for event in &server.poll()? {
//!         if let Event::Message(message) = event {
//!             heard.extend(message.bytes());
//!         }
//!     }
//!     sim.advance(Duration::from_millis(33));
//! }
//! assert_eq!(heard, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bottleneck;
mod impairment;
mod link;
mod network;
mod node;
mod policer;
mod queue;
mod restart;
mod tcp;
mod trace;

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

pub use impairment::Impairment;
pub use link::{Buffer, Link};
pub use network::Datagram;
pub use restart::{RestartFault, RestartStep};
pub use tcp::Tcp;
pub use trace::{Trace, TraceError};

use crate::base::Error;
use crate::base::memory::Preallocator;
use crate::base::time::{Micros, SECOND, micros};
use crate::config::{Config, Pinning};
use crate::driver::build::build_shard;
use crate::host::{Client, Host, Server, Swarm};
use crate::protocol::{Instance, Role, Target};
use crate::queues::GameQueues;
use crate::security::{ConnectToken, Credentials, Entropy, PublicKey, TokenClaims, TokenError, TokenKey};
use crate::shard::new_admission;
use network::SimNetwork;
use node::{BATCH, Node, SimDriver, VirtualClock};

/// What the wall clock reads at the start: midnight UTC on 1 January 2030.
const FIRST_UNIX_TIME: i64 = 1_893_456_000;
/// The simulator's tokens are dated by their count from here, which is later than any real time.
const FIRST_TOKEN_TIME: u64 = 1 << 62;

/// A network of simulated hosts. Each has one shard, which works on while its game does not poll.
///
/// Keys that it makes come from its seed, and protect nothing.
pub struct Simulator {
    seed: u64,
    rng: fastrand::Rng,
    now: Arc<AtomicU64>,
    /// The wall clock's seconds at the start of the simulation.
    unix_offset: i64,
    /// The servers that have been started with a stored key.
    started: HashSet<(SocketAddr, PublicKey)>,
    tokens_sealed: u64,
    restart_fault: Option<RestartFault>,
    nodes: Vec<Node>,
    network: SimNetwork,
}

impl Simulator {
    /// An empty network, whose links are perfect until they are set.
    pub fn new(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self {
            seed,
            rng,
            now: Arc::default(),
            unix_offset: FIRST_UNIX_TIME,
            started: HashSet::new(),
            tokens_sealed: 0,
            restart_fault: None,
            nodes: Vec::new(),
            network: SimNetwork::default(),
        }
    }

    /// The seed that it was made with, for a game that draws random numbers of its own.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Starts a server at an address.
    pub fn server(&mut self, address: SocketAddr, config: Config) -> Result<Server, Error> {
        let config = Self::check(config)?;
        let instance = self.instance(address, &config);
        let admission =
            new_admission(&config, instance, &mut self.entropy(), &mut Preallocator::on_demand())?;
        let public_key = admission.key.public_key();
        Ok(Server::new(self.start(address, 1, Role::Listen(admission), config)?, address, public_key, None))
    }

    /// A restart is dated by the clock that the tokens are. A server's first start counts as earlier than
    /// any token, which lets a test make its tokens beforehand.
    fn instance(&mut self, address: SocketAddr, config: &Config) -> Instance {
        let key = config.server_key.as_ref().map(|key| key.public_key());
        match (key.is_some_and(|key| !self.started.insert((address, key))), self.tokens_sealed) {
            (false, _) => Instance { address, started_at: 0 },
            (true, 0) => Instance::starting_now(address),
            (true, sealed) => Instance { address, started_at: FIRST_TOKEN_TIME + sealed },
        }
    }

    /// As [`TokenClaims::seal`], whose random nonce and time of issue differ from run to run. These follow
    /// from the seed, so use it only with a token key that protects nothing.
    pub fn seal_token(&mut self, claims: &TokenClaims, key: &TokenKey) -> Result<ConnectToken, TokenError> {
        let issued_at = FIRST_TOKEN_TIME + self.tokens_sealed;
        self.tokens_sealed += 1;
        claims.seal_at(key, issued_at, self.entropy().bytes().ok_or(TokenError::NoRandomness)?)
    }

    /// Starts a client at an address, and has it dial a server.
    pub fn client(
        &mut self,
        address: SocketAddr,
        server: SocketAddr,
        credentials: &Credentials,
        config: Config,
    ) -> Result<Client, Error> {
        let config = Self::check(config.for_one_connection())?;
        Client::new(
            self.start(address, 1, Role::Dial(Target::OwnSockets(server)), config)?.remove(0),
            credentials,
        )
    }

    /// Starts a swarm whose clients have the ports from that of `first` upwards.
    pub fn swarm(&mut self, first: SocketAddr, server: SocketAddr, config: Config) -> Result<Swarm, Error> {
        let config = Self::check(config)?;
        let sockets = u16::try_from(config.max_connections)
            .ok()
            .filter(|&count| first.port().checked_add(count).is_some());
        let sockets = sockets.ok_or_else(|| {
            Error::config("max_connections", format!("there are not that many ports from {first}"))
        })?;
        Ok(Swarm::from_host(
            self.start(first, sockets, Role::Dial(Target::OwnSockets(server)), config.workers(1))?.remove(0),
            server,
            None,
        ))
    }

    fn check(config: Config) -> Result<Config, Error> {
        let config = config.shards(1).pinning(Pinning::Off);
        config.validate().map(|()| config)
    }

    fn entropy(&mut self) -> Entropy {
        Entropy::Seeded(self.rng.fork())
    }

    fn start(
        &mut self,
        address: SocketAddr,
        sockets: u16,
        role: Role,
        config: Config,
    ) -> Result<Vec<Host>, Error> {
        self.retire_dropped();
        if self.nodes.iter().any(|node| node.has(address)) {
            return Err(Error::Bind { address, cause: io::ErrorKind::AddrInUse.into() });
        }
        let started = Arc::new(self.now.load(Relaxed).into());
        let clock = VirtualClock { simulated: self.now.clone(), started, unix_time: 0 };
        let (node, hosts) = self.build((address, sockets, clock), role, &config)?;
        self.nodes.push(node);
        Ok(hosts)
    }

    fn build(
        &mut self,
        (address, sockets, clock): (SocketAddr, u16, VirtualClock),
        role: Role,
        config: &Config,
    ) -> Result<(Node, Vec<Host>), Error> {
        let (memory, dials) = (&mut Preallocator::on_demand(), matches!(role, Role::Dial(_)));
        let (event_loop, queues) = build_shard(config, (0, role), self.entropy(), memory)?;
        let (outbox, alive) = (config.batching(BATCH).new_outbox(memory)?, Arc::new(()));
        let host = |queues: GameQueues| {
            let driver = SimDriver { clock: clock.clone(), _alive: alive.clone() };
            Host::new(config.clone(), dials, vec![queues], Box::new(driver), memory)
        };
        let hosts = queues.into_iter().map(host).collect::<Result<_, _>>()?;
        let arrived = Default::default();
        Ok((Node { address, sockets, event_loop, outbox, clock, alive, frozen: false, arrived }, hosts))
    }

    /// Sets both directions of the link between an address and the rest of the network.
    pub fn set_link(&mut self, address: SocketAddr, link: Link) {
        self.set_links(address, link.clone(), link);
    }

    /// Sets the direction away from an address, and the direction towards it. A datagram crosses
    /// its source's link and then its destination's, so a server's is shared by all its clients.
    pub fn set_links(&mut self, address: SocketAddr, outgoing: Link, incoming: Link) {
        self.network.set_links(address, [outgoing, incoming], &mut self.rng);
    }

    /// Puts another pair of links in series with those that an address has. Their clock, which a trace and
    /// [`Link::then`] follow, starts now. In both directions a datagram crosses the newest link first.
    pub fn add_links(&mut self, address: SocketAddr, outgoing: Link, incoming: Link) {
        self.network.add_links(address, [outgoing, incoming], self.now(), &mut self.rng);
    }

    /// Makes the way between an address and the rest of the network perfect again.
    pub fn remove_links(&mut self, address: SocketAddr) {
        self.network.links.remove(&address);
    }

    /// Lets time pass. Hosts act on what their games have flushed, and on what arrives.
    pub fn advance(&mut self, span: Duration) {
        let end = self.now.load(Relaxed) + micros(span);
        self.retire_dropped();
        loop {
            let next = self.nodes.iter().map(Node::next_event).fold(self.network.next_event(), Micros::min);
            let now = next.clamp(self.now.load(Relaxed), end);
            self.now.store(now, Relaxed);
            if next > end {
                return;
            }
            while let Some(datagram) = self.network.pop_arrived(now) {
                if let Some(node) = self.nodes.iter_mut().find(|node| node.has(datagram.to)) {
                    node.deliver(datagram);
                }
            }
            let unix_time = self.unix_time();
            for node in self.nodes.iter_mut().filter(|node| node.next_event() <= now) {
                node.clock.unix_time = unix_time;
                node.run(&mut self.network);
            }
        }
    }

    fn retire_dropped(&mut self) {
        for mut node in self.nodes.extract_if(.., |node| node.is_dropped()) {
            node.run(&mut self.network);
        }
    }

    /// The time since the simulation began.
    pub fn now(&self) -> Duration {
        Duration::from_micros(self.now.load(Relaxed))
    }

    fn unix_time(&self) -> u64 {
        (self.now.load(Relaxed) / SECOND).saturating_add_signed(self.unix_offset)
    }

    /// What the hosts' wall clocks read, which is what tokens expire by.
    pub fn wall_clock(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.unix_time())
    }

    /// Steps the wall clocks, as an administrator or NTP might.
    pub fn set_wall_clock(&mut self, time: SystemTime) {
        let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        self.unix_offset = seconds as i64 - self.now().as_secs() as i64;
    }

    /// Stops or resumes the whole machine at an address. Datagrams wait in its socket meanwhile.
    pub fn freeze(&mut self, address: SocketAddr, frozen: bool) {
        self.nodes.iter_mut().filter(|node| node.has(address)).for_each(|node| node.frozen = frozen);
    }

    /// [Advances](Self::advance) by `span` while the machine at an address sleeps. What is sent to it meanwhile is
    /// lost, and its clock stands still, as a paused virtual machine's does.
    pub fn suspend(&mut self, address: SocketAddr, span: Duration) {
        self.freeze(address, true);
        self.advance(span);
        for node in self.nodes.iter_mut().filter(|node| node.has(address)) {
            node.clock.started.fetch_add(micros(span), Relaxed);
            node.arrived.clear();
            node.frozen = false;
        }
    }

    /// Makes the host at an address vanish without telling its peers, and frees the address.
    pub fn crash(&mut self, address: SocketAddr) {
        self.nodes.retain(|node| !node.has(address));
    }

    /// Gives a host a new address, as a NAT or a change of network does. Its link moves with it,
    /// and what is on its way to the old address is lost.
    pub fn rebind(&mut self, old: SocketAddr, new: SocketAddr) {
        self.nodes.iter_mut().filter(|node| node.address == old).for_each(|node| node.address = new);
        if let Some(links) = self.network.links.remove(&old) {
            self.network.links.insert(new, links);
        }
    }

    /// Has a datagram of any content arrive at the next advance, as if `from` had sent it.
    pub fn inject(&mut self, from: SocketAddr, to: SocketAddr, bytes: &[u8]) {
        self.network.inject(Datagram { sent_at: self.now(), from, to, bytes: bytes.to_vec() });
    }

    /// Returns the datagrams that hosts have sent since the last call. The first call starts the recording.
    pub fn capture(&mut self) -> Vec<Datagram> {
        self.network.recording.replace(Vec::new()).unwrap_or_default()
    }

    /// How many records and buffers the hosts have in use for messages. When every message has
    /// been settled and every event released it is zero, so anything else then is a leak.
    pub fn resources_in_use(&self) -> usize {
        self.nodes.iter().map(|node| node.event_loop.records_in_use()).sum()
    }
}

impl std::fmt::Debug for Simulator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Simulator")
            .field("now", &self.now())
            .field("hosts", &self.nodes.len())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{Counter, Mode};
    use crate::security::Security;

    #[test]
    fn connections_that_time_out_together_are_spread_over_several_passes() {
        let config = Config::default().max_connections(2000).security(Security::Checksum);
        let (address, mut sim) = (([127, 0, 0, 1], 1).into(), Simulator::new(1));
        let server = sim.server(address, config.clone()).unwrap();
        let mut swarm = sim.swarm(([127, 0, 0, 2], 1).into(), address, config).unwrap();
        (0..2000).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
        swarm.flush();
        sim.advance(Duration::from_secs(1));
        sim.now.store(20 * SECOND, Relaxed);
        let ended = [(); 4].map(|()| {
            sim.nodes[0].run(&mut sim.network);
            server.counters().get(Counter::Disconnects)
        });
        assert_eq!(ended, [512, 1024, 1536, 2000]);
    }

    #[test]
    fn a_host_that_is_behind_reads_more_than_it_sends_and_joins_the_ticks_that_wait() {
        let config = Config::default().max_connections(200).security(Security::Checksum);
        let (address, mut sim) = (([127, 0, 0, 1], 1).into(), Simulator::new(1));
        let mut server = sim.server(address, config.clone()).unwrap();
        let mut swarm = sim.swarm(([127, 0, 0, 2], 1).into(), address, config).unwrap();
        (0..200).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
        swarm.flush();
        sim.advance(Duration::from_secs(1));
        drop(server.poll().unwrap());
        let junk = Datagram { sent_at: sim.now(), from: address, to: address, bytes: vec![0] };
        (0..4 * BATCH).for_each(|_| sim.nodes[0].deliver(junk.clone()));
        sim.nodes[0].run(&mut sim.network);
        sim.capture();
        let sent = [(); 3].map(|()| {
            server.broadcast(Mode::UnreliableSequenced, &[7], |_, _| {}).unwrap();
            server.flush();
            sim.nodes[0].run(&mut sim.network);
            sim.capture().len()
        });
        sim.advance(Duration::from_millis(1));
        assert_eq!(
            (sent, swarm.counters().get(Counter::MessagesReceived)),
            ([BATCH / 2, BATCH / 2, 200], 600)
        );
    }

    #[test]
    fn receipts_that_are_released_count_as_room_for_a_sender_that_waits() {
        let (address, mut sim) = (([127, 0, 0, 1], 1).into(), Simulator::new(1));
        let _server = sim.server(address, Config::default()).unwrap();
        let config = Config::default().max_queued_messages(64);
        let mut client =
            sim.client(([127, 0, 0, 2], 1).into(), address, &Credentials::trust_anyone(), config).unwrap();
        sim.advance(Duration::from_secs(1));
        drop(client.poll().unwrap());
        let delivery = Mode::Reliable.with_receipt(0);
        for _ in 0..64 {
            client.send(delivery, &[]).unwrap();
            client.as_host().flush_and_take_room();
            sim.advance(Duration::from_millis(100));
        }
        let receipts = client.poll().unwrap();
        assert_eq!(client.send(delivery, &[]), Err(crate::SendError::Full));
        drop(receipts);
        assert!(client.as_host().flush_and_take_room());
    }
}
