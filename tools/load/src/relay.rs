//! The simulator's impairments between real sockets, for any UDP protocol.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickwire::sim::{Impairment, Link};

use crate::limits::MAX_RELAYED_CLIENTS;
use crate::{Error, invalid};

/// How soon a request to stop is seen.
const RECHECK: Duration = Duration::from_millis(100);
const FORGET_AFTER: Duration = Duration::from_secs(60);
/// The most bytes that may be on their way, with each datagram counted as at least 256.
const MAX_HELD_BYTES: usize = 256 << 20;
/// The most datagrams read from one socket before those that are due are sent.
const READ_BATCH: usize = 64;
/// The epoll token of the listening socket. Each client's socket has its own number.
const LISTENER: u64 = 0;

#[derive(Clone, Copy)]
enum Way {
    ToServer,
    ToClient,
}

/// A client, and the socket that stands for it towards the server.
struct Flow {
    client: SocketAddr,
    socket: UdpSocket,
    links: [Impairment; 2],
    heard_at: Duration,
}

/// Forwards between clients and one server, through a bad link for each.
pub struct Relay {
    listener: UdpSocket,
    server: SocketAddr,
    epoll: OwnedFd,
    link: Link,
    seed: u64,
    shared: Option<[Impairment; 2]>,
    flows: HashMap<u64, Flow>,
    by_client: HashMap<SocketAddr, u64>,
    flows_made: u64,
    /// By the time at which each is due, and then by arrival.
    held: BTreeMap<(Duration, u64), (u64, Way, Vec<u8>)>,
    held_bytes: usize,
    started: Instant,
    copies: u64,
    /// For each way: the datagrams taken in, their bytes, and those passed on.
    counts: [[u64; 3]; 2],
}

fn links(link: &Link, seed: u64, flow: u64) -> [Impairment; 2] {
    [0, 1].map(|way| Impairment::new(link.clone(), seed.rotate_left(32) ^ (2 * flow + way)))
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

/// Lets the process open as many files as it is allowed to, since a client may need a socket.
pub fn raise_file_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    // If this fails, the error from opening one socket too many says what to do.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

/// A relay that runs until this is dropped.
pub(crate) struct RelayThread {
    pub address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Drop for RelayThread {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Relay {
    /// Binds `listen`. The seed picks the fate of each datagram.
    pub fn new(listen: &str, server: &str, link: Link, seed: u64) -> Result<Self, Error> {
        let unresolved = |text: &str| invalid(format_args!("cannot resolve {text:?}; expected HOST:PORT"));
        let found = server.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        let server = found.ok_or_else(|| unresolved(server))?;
        let addresses: Vec<SocketAddr> = listen.to_socket_addrs().map_err(|_| unresolved(listen))?.collect();
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(io::Error::from)?;
        let listener = open(&addresses[..], &epoll, LISTENER)
            .map_err(|cause| io::Error::other(format!("cannot bind {listen}: {cause}")))?;
        if is_own_address(&listener, server)? {
            return Err(invalid("the relay would forward to itself; give --listen another port"));
        }
        Ok(Self {
            shared: None,
            link,
            seed,
            flows: HashMap::new(),
            by_client: HashMap::new(),
            flows_made: 0,
            held: BTreeMap::new(),
            held_bytes: 0,
            started: Instant::now(),
            copies: 0,
            counts: [[0; 3]; 2],
            listener,
            server,
            epoll,
        })
    }

    /// Has all clients share one link.
    pub fn share_link(&mut self) {
        self.shared = Some(links(&self.link, self.seed, 0));
    }

    /// The address for clients to dial.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Towards the server and towards clients: the datagrams taken in, their bytes, and those passed on.
    pub fn counts(&self) -> [[u64; 3]; 2] {
        self.counts
    }

    pub(crate) fn spawn(mut self) -> Result<RelayThread, Error> {
        let (address, stop) = (self.local_addr()?, Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let thread = std::thread::Builder::new()
            .name("relay".to_owned())
            .spawn(move || self.run(Duration::MAX, &stopped))?;
        Ok(RelayThread { address, stop, thread: Some(thread) })
    }

    /// Forwards until `end` has passed since it was made, or `stop` is set.
    pub fn run(&mut self, end: Duration, stop: &AtomicBool) -> io::Result<()> {
        let (mut buffer, mut ready) = (vec![0; 65_536], Vec::with_capacity(256));
        let mut sweep_at = FORGET_AFTER;
        while self.started.elapsed() < end && !stop.load(Ordering::Relaxed) {
            let next = self
                .held
                .keys()
                .next()
                .map_or(end, |&(due, _)| due.min(end))
                .min(self.started.elapsed() + RECHECK);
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
                (0..READ_BATCH).try_for_each(|_| self.take(event.data.u64(), &mut buffer));
            }
            self.send_due();
            if self.started.elapsed() >= sweep_at {
                self.flows.retain(|_, flow| flow.heard_at + FORGET_AFTER > sweep_at);
                self.by_client.retain(|_, flow| self.flows.contains_key(flow));
                sweep_at += FORGET_AFTER;
            }
        }
        Ok(())
    }

    /// Reads one datagram into its link. `None` if there was none, or no room for a new client.
    fn take(&mut self, token: u64, buffer: &mut [u8]) -> Option<()> {
        let (len, id, way) = if token == LISTENER {
            let (len, client) = self.listener.recv_from(buffer).ok()?;
            (len, self.by_client.get(&client).copied().or_else(|| self.add_flow(client))?, Way::ToServer)
        } else {
            (self.flows.get(&token)?.socket.recv(buffer).ok()?, token, Way::ToClient)
        };
        let flow = self.flows.get_mut(&id)?;
        flow.heard_at = self.started.elapsed();
        self.counts[way as usize][0] += 1;
        self.counts[way as usize][1] += len as u64;
        let link = &mut self.shared.as_mut().unwrap_or(&mut flow.links)[way as usize];
        for due in link
            .apply(flow.heard_at, &mut buffer[..len])
            .filter(|_| self.held_bytes < MAX_HELD_BYTES)
            .collect::<Vec<_>>()
        {
            (self.copies, self.held_bytes) = (self.copies + 1, self.held_bytes + len.max(256));
            self.held.insert((due, self.copies), (id, way, buffer[..len].to_vec()));
        }
        Some(())
    }

    fn add_flow(&mut self, client: SocketAddr) -> Option<u64> {
        let id = Some(self.flows_made + 1).filter(|_| self.flows.len() < MAX_RELAYED_CLIENTS)?;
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
            Flow { client, socket, links: links(&self.link, self.seed, id), heard_at: Duration::ZERO },
        );
        self.by_client.insert(client, id);
        self.flows_made = id;
        Some(id)
    }

    fn send_due(&mut self) {
        let now = self.started.elapsed();
        while let Some(entry) = self.held.first_entry().filter(|entry| entry.key().0 <= now) {
            let (id, way, bytes) = entry.remove();
            self.held_bytes -= bytes.len().max(256);
            let sent = self.flows.get(&id).is_some_and(|flow| match way {
                Way::ToServer => flow.socket.send(&bytes).is_ok(),
                Way::ToClient => self.listener.send_to(&bytes, flow.client).is_ok(),
            });
            self.counts[way as usize][2] += u64::from(sent);
        }
    }
}
