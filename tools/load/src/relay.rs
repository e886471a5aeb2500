//! A UDP proxy that applies the simulator's impairments to real traffic, of any protocol.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickwire::sim::{Impairment, Link};

use crate::error::{Error, invalid};
use crate::limits::MAX_RELAYED_CLIENTS;

/// How soon a request to stop is seen.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes that may wait in the relay, with each datagram counted as at least 256.
const MAX_QUEUED_BYTES: usize = 256 << 20;
/// The most datagrams read from one socket before those that are due are sent.
const READ_BATCH: usize = 64;
/// The epoll token of the listening socket. Each client's socket has its own number.
const LISTENER: u64 = 0;

#[derive(Clone, Copy)]
enum Direction {
    ToServer,
    ToClient,
}

/// The two directions at work. Their clock starts with their first datagram.
struct Links {
    impairments: [Impairment; 2],
    /// What a datagram passes first, once [`RelayThread::add_links`] has been called.
    added: Option<Box<[Impairment; 2]>>,
    started_at: Option<Duration>,
}

impl Links {
    fn new(links: &[Link; 2], seed: u64, flow: u64) -> Self {
        let seed = |direction: usize| seed.rotate_left(32) ^ (2 * flow + direction as u64);
        let impairments = [0, 1].map(|direction| Impairment::new(links[direction].clone(), seed(direction)));
        Self { impairments, added: None, started_at: None }
    }

    fn add(&mut self, links: &[Link; 2], seed: u64) {
        self.added.get_or_insert_with(|| Box::new(links.clone().map(|link| Impairment::new(link, seed))));
    }

    fn apply(&mut self, direction: Direction, now: Duration, datagram: &mut [u8]) -> Vec<Duration> {
        let start = *self.started_at.get_or_insert(now);
        let entered_at = match &mut self.added {
            Some(added) => added[direction as usize].apply(now - start, datagram).next(),
            None => Some(now - start),
        };
        let arrivals = entered_at.map(|time| self.impairments[direction as usize].apply(time, datagram));
        arrivals.into_iter().flatten().map(|due| start + due).collect()
    }
}

/// A client, and the socket from which its datagrams are forwarded to the server.
struct Flow {
    client: SocketAddr,
    socket: UdpSocket,
    links: Links,
    last_received_at: Duration,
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
    listener: UdpSocket,
    server: SocketAddr,
    epoll: OwnedFd,
    /// By direction.
    links: [Link; 2],
    added_links: Arc<OnceLock<[Link; 2]>>,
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
        f.debug_struct("Relay").field("server", &self.server).finish_non_exhaustive()
    }
}

fn open(address: impl ToSocketAddrs, epoll: &OwnedFd, token: u64) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(address)?;
    socket.set_nonblocking(true)?;
    rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 4 << 20)?;
    epoll::add(epoll, &socket, epoll::EventData::new_u64(token), epoll::EventFlags::IN)?;
    Ok(socket)
}

/// Whether what is sent to `server` comes back to the listener.
fn is_own_address(listener: &UdpSocket, server: SocketAddr) -> io::Result<bool> {
    let own = listener.local_addr()?;
    // The kernel takes the wildcard, as a destination, for loopback.
    let target: IpAddr = match server.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    };
    // Only an address of this machine can be bound.
    let mut any_port = server;
    any_port.set_ip(target);
    any_port.set_port(0);
    let is_local = || UdpSocket::bind(any_port).is_ok();
    Ok(own.port() == server.port()
        && match own.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => target.is_ipv4() && is_local(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
                (target.is_ipv6() || !rustix::net::sockopt::ipv6_v6only(listener)?) && is_local()
            }
            address => address == target,
        })
}

/// Raises the soft limit on open files to the hard limit, since each client may need a socket.
pub fn raise_file_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    // If this fails, the error from opening one socket too many says what to do.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

/// A relay that runs until this is dropped.
pub(crate) struct RelayThread {
    pub address: SocketAddr,
    added_links: Arc<OnceLock<[Link; 2]>>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl RelayThread {
    /// From now on, each client's datagrams pass these links before its own. [`Link::then`] cannot plan
    /// this, because each client's link has its own clock. Only the first call has an effect, and the links
    /// must not reorder or duplicate.
    pub fn add_links(&self, links: [Link; 2]) {
        self.added_links.get_or_init(|| links);
    }
}

impl Drop for RelayThread {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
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
        let found = server.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        let server = found.ok_or_else(|| unresolved(server))?;
        let addresses: Vec<SocketAddr> = listen.to_socket_addrs().map_err(|_| unresolved(listen))?.collect();
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(io::Error::from)?;
        let listener = open(&addresses[..], &epoll, LISTENER)
            .map_err(|cause| io::Error::other(format!("cannot bind {listen}: {cause}")))?;
        if is_own_address(&listener, server)? {
            return Err(invalid("the relay would forward to itself; listen on another port"));
        }
        Ok(Self {
            shared: None,
            links: [to_server, to_clients],
            added_links: Arc::default(),
            seed,
            flows: HashMap::new(),
            by_client: HashMap::new(),
            last_flow_id: 0,
            queued: BTreeMap::new(),
            queued_bytes: 0,
            started: Instant::now(),
            last_sequence: 0,
            counts: Default::default(),
            listener,
            server,
            epoll,
        })
    }

    /// Makes all clients share one link, and so one bottleneck, in each direction.
    pub fn share_link(&mut self) {
        self.shared = Some(Links::new(&self.links, self.seed, 0));
    }

    /// The address that clients connect to in place of the server's.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// What it has forwarded from the clients to the server.
    pub fn to_server(&self) -> RelayCounts {
        self.counts[Direction::ToServer as usize]
    }

    /// What it has forwarded from the server to the clients.
    pub fn to_clients(&self) -> RelayCounts {
        self.counts[Direction::ToClient as usize]
    }

    pub(crate) fn spawn(mut self) -> Result<RelayThread, Error> {
        let (address, stop) = (self.local_addr()?, Arc::new(AtomicBool::new(false)));
        let (stopped, added_links) = (stop.clone(), self.added_links.clone());
        let thread = std::thread::Builder::new()
            .name("relay".to_owned())
            .spawn(move || self.run(Duration::MAX, &stopped))?;
        Ok(RelayThread { address, added_links, stop, thread: Some(thread) })
    }

    /// Forwards datagrams until `end` has passed since [`new`](Self::new), or until `stop` is set, which
    /// it checks every 100 ms.
    pub fn run(&mut self, end: Duration, stop: &AtomicBool) -> io::Result<()> {
        let (mut buffer, mut ready) = (vec![0; 65_536], Vec::with_capacity(256));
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
            for event in &ready {
                (0..READ_BATCH).try_for_each(|_| self.receive(event.data.u64(), &mut buffer));
            }
            self.send_due();
            if self.started.elapsed() >= sweep_at {
                self.flows.retain(|_, flow| flow.last_received_at + IDLE_TIMEOUT > sweep_at);
                self.by_client.retain(|_, flow| self.flows.contains_key(flow));
                sweep_at += IDLE_TIMEOUT;
            }
        }
        Ok(())
    }

    /// Reads one datagram into its link. `None` if there was none, or no room for a new client.
    fn receive(&mut self, token: u64, buffer: &mut [u8]) -> Option<()> {
        let (len, id, direction) = if token == LISTENER {
            let (len, client) = self.listener.recv_from(buffer).ok()?;
            (
                len,
                self.by_client.get(&client).copied().or_else(|| self.add_flow(client))?,
                Direction::ToServer,
            )
        } else {
            (self.flows.get(&token)?.socket.recv(buffer).ok()?, token, Direction::ToClient)
        };
        let flow = self.flows.get_mut(&id)?;
        flow.last_received_at = self.started.elapsed();
        self.counts[direction as usize].datagrams_in += 1;
        self.counts[direction as usize].bytes_in += len as u64;
        let links = self.shared.as_mut().unwrap_or(&mut flow.links);
        if let Some(added) = self.added_links.get() {
            links.add(added, self.seed ^ id);
        }
        let has_room = self.queued_bytes < MAX_QUEUED_BYTES;
        for due in
            links.apply(direction, flow.last_received_at, &mut buffer[..len]).into_iter().filter(|_| has_room)
        {
            (self.last_sequence, self.queued_bytes) =
                (self.last_sequence + 1, self.queued_bytes + len.max(256));
            self.queued.insert((due, self.last_sequence), (id, direction, buffer[..len].to_vec()));
        }
        Some(())
    }

    fn add_flow(&mut self, client: SocketAddr) -> Option<u64> {
        let id = Some(self.last_flow_id + 1).filter(|_| self.flows.len() < MAX_RELAYED_CLIENTS)?;
        let any: SocketAddr = if self.server.is_ipv4() {
            (Ipv4Addr::UNSPECIFIED, 0).into()
        } else {
            (Ipv6Addr::UNSPECIFIED, 0).into()
        };
        let socket = open(any, &self.epoll, id)
            .and_then(|socket| socket.connect(self.server).map(|()| socket))
            .ok()?;
        self.flows.insert(
            id,
            Flow {
                client,
                socket,
                links: Links::new(&self.links, self.seed, id),
                last_received_at: Duration::ZERO,
            },
        );
        self.by_client.insert(client, id);
        self.last_flow_id = id;
        Some(id)
    }

    fn send_due(&mut self) {
        let now = self.started.elapsed();
        while let Some(entry) = self.queued.first_entry().filter(|entry| entry.key().0 <= now) {
            let (id, direction, bytes) = entry.remove();
            self.queued_bytes -= bytes.len().max(256);
            let sent = self.flows.get(&id).is_some_and(|flow| match direction {
                Direction::ToServer => flow.socket.send(&bytes).is_ok(),
                Direction::ToClient => self.listener.send_to(&bytes, flow.client).is_ok(),
            });
            self.counts[direction as usize].datagrams_out += u64::from(sent);
        }
    }
}
