//! What the drivers on real sockets ask of the system: clocks and names.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Instant, SystemTime};

use crate::config::Config;
use crate::datagram::canonical;
use crate::error::Error;
pub(crate) use crate::io::thread::{Process, Thread, spawn};
use crate::io::{Portable, SocketOptions, address_of_self};
use crate::protocol::Instance;
use crate::pump::Clock;
use crate::time::{Micros, unix_micros};

/// The most addresses of one name that a client tries.
const MAX_ADDRESSES: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct SystemClock {
    started: Instant,
}

impl SystemClock {
    pub fn start() -> Self {
        Self { started: Instant::now() }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Micros {
        let elapsed = self.started.elapsed();
        elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
    }

    fn unix_time(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
    }
}

impl Instance {
    /// Call it once the address is bound, since an earlier server may have had it until then.
    pub fn starting_now(address: SocketAddr) -> Self {
        Self { address, started_at: unix_micros(SystemTime::now()) }
    }
}

/// The first address, and an IPv4 one where there is a choice: a server on `localhost` and a
/// client that dials it then agree.
pub(crate) fn resolve(address: impl ToSocketAddrs) -> Result<SocketAddr, Error> {
    let preferred =
        address.to_socket_addrs().map_err(Error::Resolve)?.map(canonical).min_by_key(SocketAddr::is_ipv6);
    preferred.ok_or_else(|| Error::Resolve(io::Error::new(io::ErrorKind::NotFound, "it has no addresses")))
}

/// As [`resolve`], with a wildcard standing for this machine, so that a server's own address can be dialled.
pub(crate) fn resolve_server(address: impl ToSocketAddrs) -> Result<SocketAddr, Error> {
    dialable(resolve(address)?)
}

/// Every address that a server may have, in the resolver's order but with the two families in turn.
pub(crate) fn resolve_all(address: impl ToSocketAddrs) -> Result<Vec<SocketAddr>, Error> {
    let mut found: Vec<SocketAddr> = address
        .to_socket_addrs()
        .map_err(Error::Resolve)?
        .map(canonical)
        .map(dialable)
        .collect::<Result<_, _>>()?;
    let mut ordered = vec![resolve(found.drain(..found.len().min(1)).as_slice())?];
    while let Some(last) = ordered.last().filter(|_| !found.is_empty() && ordered.len() < MAX_ADDRESSES) {
        ordered
            .push(found.remove(found.iter().position(|next| next.is_ipv4() != last.is_ipv4()).unwrap_or(0)));
    }
    Ok(ordered)
}

fn dialable(server: SocketAddr) -> Result<SocketAddr, Error> {
    if server.port() == 0 {
        return Err(Error::config("address", "a server's port cannot be 0"));
    }
    Ok(address_of_self(server))
}

/// Refuses to use a host in a forked child. Its copy has the parent's socket, keys and packet
/// numbers, so it would take the parent's datagrams and repeat its nonces.
pub(crate) fn check_process(owner: Process) -> Result<(), Error> {
    if owner.is_current() { Ok(()) } else { Err(Error::Forked) }
}

impl Config {
    pub(crate) fn open_portable(&self, address: SocketAddr) -> io::Result<Portable> {
        Portable::bind(address, self.socket_options(), self.wire.largest_datagram())
    }

    pub(crate) fn socket_options(&self) -> SocketOptions {
        SocketOptions { buffer: self.socket_buffer, ipv6_only: self.ipv6_only }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn batching(&self, datagrams: usize) -> crate::io::Batching {
        let buffers = self.receive_buffers();
        crate::io::Batching { datagrams, largest_datagram: self.wire.largest_datagram(), buffers }
    }
}
