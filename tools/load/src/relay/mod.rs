//! A UDP proxy that applies the simulator's impairments to real traffic, of any protocol.

mod links;
mod listener;
mod socket;
mod thread;
mod upstream;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use links::{Direction, Links};
use listener::ClientPath;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::Errno;
pub(crate) use socket::raise_file_limit;
use socket::{is_own_address, open};
use thread::RelayStatus;
pub(crate) use thread::RelayThread;
use tickwire::server_addresses;
use tickwire::sim::Link;
use upstream::Upstream;

use crate::error::{Error, invalid};
use crate::limits::MAX_RELAYED_CLIENTS;

/// How soon a request to stop is seen.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes that may wait in the relay, with each datagram counted as at least 256.
const MAX_QUEUED_BYTES: usize = 256 << 20;
/// The most datagrams read from one socket before those that are due are sent.
const READ_BATCH: usize = 64;
/// The most sockets that are read in one round.
const MAX_READY: usize = 256;
/// The epoll token of a route's socket is its position plus this. That of a client's socket is its flow's id.
const FIRST_ROUTE: u64 = 1 << 63;

/// A socket that clients send to, and the way from it to a server.
struct Route {
    listener: UdpSocket,
    /// The addresses of one server.
    servers: Vec<SocketAddr>,
    /// By direction.
    links: [Link; 2],
}

/// A client, and the socket from which its datagrams are forwarded to the server.
struct Flow {
    client: ClientPath,
    route: usize,
    upstream: Upstream,
    links: Links,
    last_received_at: Duration,
    queued: usize,
    /// Its client has turned to another route. It takes no more datagrams, and ends with its last queued one.
    is_retired: bool,
}

/// What a [`Relay`] has forwarded in one direction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RelayCounts {
    /// The datagrams received.
    pub datagrams_in: u64,
    /// The bytes of their UDP payloads.
    pub bytes_in: u64,
    /// The datagrams sent on, including duplicates.
    pub datagrams_out: u64,
}

/// A UDP proxy between clients and one server, with an impaired [`Link`] for each client and direction.
///
/// It serves up to [`MAX_RELAYED_CLIENTS`] clients, forgets one after a minute of silence, and queues
/// at most 256 MiB. A link's clock, which its trace and its changes follow, starts with its first datagram.
///
/// ```no_run
/// use std::time::Duration;
/// use tickwire::sim::Link;
/// use tickwire_load::{Relay, interrupt_flag};
///
/// let mut relay = Relay::new("127.0.0.1:7778", "127.0.0.1:7777", Link::default().loss(0.05), 1)?;
/// relay.run(Duration::from_secs(60), &*interrupt_flag()?)?;
/// println!("{} datagrams reached the server", relay.to_server().datagrams_out);
/// # Ok::<(), tickwire_load::Error>(())
/// ```
pub struct Relay {
    routes: Vec<Route>,
    epoll: OwnedFd,
    status: Arc<RelayStatus>,
    max_clients: usize,
    seed: u64,
    shared: Option<Links>,
    flows: HashMap<u64, Flow>,
    by_client: HashMap<SocketAddr, u64>,
    last_flow_id: u64,
    /// The delayed datagrams, each with its flow, ordered by when they are due and then by arrival.
    queued: BTreeMap<(Duration, u64), (u64, Direction, Vec<u8>)>,
    queued_bytes: usize,
    started: Instant,
    last_sequence: u64,
    /// By direction.
    counts: [RelayCounts; 2],
}

impl std::fmt::Debug for Relay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Relay").field("clients", &self.by_client.len()).finish_non_exhaustive()
    }
}

impl Relay {
    /// Binds `listen`, and resolves `server`; both are `HOST:PORT`. The seed determines which datagrams
    /// are lost, delayed and so on. It fails if the relay would forward to itself.
    ///
    /// Each client needs a socket, so this raises the process's soft limit on open files.
    pub fn new(listen: &str, server: &str, link: Link, seed: u64) -> Result<Self, Error> {
        Self::with_links(listen, server, link.clone(), link, seed)
    }

    /// As [`new`](Self::new), with a link for each direction.
    pub fn with_links(
        listen: &str,
        server: &str,
        to_server: Link,
        to_clients: Link,
        seed: u64,
    ) -> Result<Self, Error> {
        raise_file_limit();
        let unresolved = |text: &str| invalid(format_args!("cannot resolve {text:?}; expected HOST:PORT"));
        let mut servers = server_addresses(server).map_err(|error| match error {
            tickwire::Error::Resolve(_) => unresolved(server),
            error => invalid(error),
        })?;
        servers.sort_by_key(SocketAddr::is_ipv6);
        let addresses: Vec<SocketAddr> = listen.to_socket_addrs().map_err(|_| unresolved(listen))?.collect();
        let mut relay = Self::without_routes(MAX_RELAYED_CLIENTS, seed)?;
        relay
            .add_route(&addresses[..], &servers, [to_server, to_clients])
            .map_err(|cause| io::Error::other(format!("cannot bind {listen}: {cause}")))?;
        for server in servers {
            if is_own_address(&relay.routes[0].listener, server)? {
                return Err(invalid("the relay would forward to itself; listen on another port"));
            }
        }
        Ok(relay)
    }

    pub(crate) fn without_routes(max_clients: usize, seed: u64) -> io::Result<Self> {
        Ok(Self {
            routes: Vec::new(),
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            status: Arc::default(),
            max_clients,
            seed,
            shared: None,
            flows: HashMap::new(),
            by_client: HashMap::new(),
            last_flow_id: 0,
            queued: BTreeMap::new(),
            queued_bytes: 0,
            started: Instant::now(),
            last_sequence: 0,
            counts: Default::default(),
        })
    }

    /// Returns the address that it got. A client that turns to another route starts afresh, with a new link and
    /// a new port towards the server.
    pub(crate) fn add_route(
        &mut self,
        listen: impl ToSocketAddrs,
        servers: &[SocketAddr],
        links: [Link; 2],
    ) -> io::Result<SocketAddr> {
        let listener = open(listen, &self.epoll, FIRST_ROUTE + self.routes.len() as u64)?;
        let address = listener.local_addr()?;
        listener::report_destinations(&listener)?;
        self.routes.push(Route { listener, servers: servers.to_vec(), links });
        Ok(address)
    }

    /// Makes all clients share one link, and so one bottleneck, in each direction.
    pub fn share_link(&mut self) {
        self.shared = Some(Links::new(&self.routes[0].links, self.seed, 0));
    }

    /// The address that clients connect to in place of the server's.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.routes[0].listener.local_addr()
    }

    /// What it has forwarded from the clients to the server.
    pub fn to_server(&self) -> RelayCounts {
        self.counts[Direction::ToServer as usize]
    }

    /// What it has forwarded from the server to the clients.
    pub fn to_clients(&self) -> RelayCounts {
        self.counts[Direction::ToClient as usize]
    }

    /// Forwards datagrams until `end` has passed since [`new`](Self::new), or until `stop` is set, which
    /// it checks every 100 ms.
    pub fn run(&mut self, end: Duration, stop: &AtomicBool) -> io::Result<()> {
        let (mut buffer, mut ready) = (vec![0; 65_536], Vec::with_capacity(MAX_READY));
        let mut sweep_at = IDLE_TIMEOUT;
        while self.started.elapsed() < end && !stop.load(Ordering::Relaxed) {
            let next = self
                .queued
                .keys()
                .next()
                .map_or(end, |&(due, _)| due.min(end))
                .min(self.started.elapsed() + STOP_CHECK_INTERVAL);
            // epoll's own timeout is in whole milliseconds, which would add to every delay.
            let timeout = Timespec::try_from(next.saturating_sub(self.started.elapsed())).unwrap_or_default();
            ready.clear();
            let waited =
                poll(&mut [PollFd::new(&self.epoll, PollFlags::IN)], Some(&timeout)).and_then(|_| {
                    epoll::wait(
                        &self.epoll,
                        rustix::buffer::spare_capacity(&mut ready),
                        Some(&Timespec::default()),
                    )
                });
            if let Err(error) = waited
                && error != Errno::INTR
            {
                return Err(error.into());
            }
            let woken_at = Instant::now();
            self.receive_all(&ready, &mut buffer);
            self.send_due();
            self.status.busy_micros.fetch_add(woken_at.elapsed().as_micros() as u64, Ordering::Relaxed);
            if self.started.elapsed() >= sweep_at {
                self.flows.retain(|_, flow| flow.last_received_at + IDLE_TIMEOUT > sweep_at);
                self.by_client.retain(|_, flow| self.flows.contains_key(flow));
                sweep_at += IDLE_TIMEOUT;
            }
        }
        Ok(())
    }

    /// A listener carries one direction of all its clients, so it gets a larger batch than one client's socket. A full round
    /// may have left it out, and then it is read all the same.
    fn receive_all(&mut self, ready: &[epoll::Event], buffer: &mut [u8]) {
        let is_ready = |token: &u64| ready.iter().any(|event| event.data.u64() == *token);
        let routes = FIRST_ROUTE..FIRST_ROUTE + self.routes.len() as u64;
        for route in routes.filter(|route| ready.len() == MAX_READY || is_ready(route)) {
            (0..4 * MAX_READY).try_for_each(|_| self.receive(route, buffer));
        }
        for flow in ready.iter().map(|event| event.data.u64()).filter(|&token| token < FIRST_ROUTE) {
            (0..READ_BATCH).try_for_each(|_| self.receive(flow, buffer));
        }
    }

    /// Reads one datagram into its link. `None` if there was none, or no room for a new client.
    fn receive(&mut self, token: u64, buffer: &mut [u8]) -> Option<()> {
        let (len, id, direction) = if let Some(route) = token.checked_sub(FIRST_ROUTE) {
            let (len, client) = listener::receive(&self.routes[route as usize].listener, buffer)?;
            (len, self.flow_of(client, route as usize)?, Direction::ToServer)
        } else {
            (self.flows.get_mut(&token)?.upstream.receive(buffer)?, token, Direction::ToClient)
        };
        let flow = self.flows.get_mut(&id).filter(|flow| !flow.is_retired)?;
        flow.last_received_at = self.started.elapsed();
        self.counts[direction as usize].datagrams_in += 1;
        self.counts[direction as usize].bytes_in += len as u64;
        let links = self.shared.as_mut().unwrap_or(&mut flow.links);
        if let Some(added) = self.status.added_links.get() {
            links.add(added, self.seed ^ id);
        }
        for due in links.apply(direction, flow.last_received_at, &mut buffer[..len]) {
            if self.queued_bytes >= MAX_QUEUED_BYTES {
                self.status.failure.get_or_init(|| format!("its links held {} MiB", MAX_QUEUED_BYTES >> 20));
                break;
            }
            (self.last_sequence, self.queued_bytes, flow.queued) =
                (self.last_sequence + 1, self.queued_bytes + len.max(256), flow.queued + 1);
            self.queued.insert((due, self.last_sequence), (id, direction, buffer[..len].to_vec()));
        }
        Some(())
    }

    fn flow_of(&mut self, client: ClientPath, route: usize) -> Option<u64> {
        let known = self.by_client.get(&client.0).and_then(|id| Some((*id, self.flows.get_mut(id)?)));
        match known {
            Some((id, flow)) if flow.route == route => {
                flow.client = client;
                return Some(id);
            }
            Some((id, flow)) if flow.queued == 0 => drop(self.flows.remove(&id)),
            Some((_, flow)) => flow.is_retired = true,
            None if self.by_client.len() >= self.max_clients => return None,
            None => {}
        }
        self.by_client.remove(&client.0);
        let added = self.add_flow(client, route);
        added
            .map_err(|cause| self.status.failure.get_or_init(|| format!("a link got no socket: {cause}")))
            .ok()
    }

    fn add_flow(&mut self, client: ClientPath, route: usize) -> io::Result<u64> {
        let (id, Route { servers, links, .. }) = (self.last_flow_id + 1, &self.routes[route]);
        let (upstream, links) = (Upstream::open(servers, &self.epoll, id)?, Links::new(links, self.seed, id));
        let flow = Flow {
            client,
            route,
            upstream,
            links,
            last_received_at: Duration::ZERO,
            queued: 0,
            is_retired: false,
        };
        self.flows.insert(id, flow);
        self.by_client.insert(client.0, id);
        self.last_flow_id = id;
        Ok(id)
    }

    fn send_due(&mut self) {
        let now = self.started.elapsed();
        while let Some(entry) = self.queued.first_entry().filter(|entry| entry.key().0 <= now) {
            let (id, direction, bytes) = entry.remove();
            self.queued_bytes -= bytes.len().max(256);
            let Some(flow) = self.flows.get_mut(&id) else { continue };
            let sent = match direction {
                Direction::ToServer => flow.upstream.send(&bytes, &self.epoll, now),
                // The address has passed to another connection.
                Direction::ToClient if flow.is_retired => false,
                Direction::ToClient => listener::send(&self.routes[flow.route].listener, &bytes, flow.client),
            };
            self.counts[direction as usize].datagrams_out += u64::from(sent);
            flow.queued -= 1;
            if flow.is_retired && flow.queued == 0 {
                self.flows.remove(&id);
            }
        }
    }
}
