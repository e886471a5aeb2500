//! Turns names into the addresses to bind and to dial.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use crate::base::Error;
use crate::base::datagram::{canonical, lacks_scope};
use crate::io::address_of_self;

/// The most addresses of one name that a client tries.
const MAX_ADDRESSES: usize = 8;

fn no_addresses() -> Error {
    Error::Resolve(io::Error::new(io::ErrorKind::NotFound, "it has no addresses"))
}

/// The address to bind: the first, and an IPv4 one where there is a choice.
pub(crate) fn resolve(address: impl ToSocketAddrs) -> Result<SocketAddr, Error> {
    let found = address.to_socket_addrs().map_err(Error::Resolve)?.map(canonical);
    with_scope(found.min_by_key(SocketAddr::is_ipv6).ok_or_else(no_addresses)?)
}

/// The addresses that a client tries for a server's name: up to eight, in the resolver's order but with
/// IPv6 and IPv4 in turn. A wildcard stands for this machine, so that a server's own address can be dialled.
pub fn server_addresses(server: impl ToSocketAddrs) -> Result<Vec<SocketAddr>, Error> {
    let (mut found, mut problem): (Vec<SocketAddr>, Option<Error>) = (Vec::new(), None);
    for address in server.to_socket_addrs().map_err(Error::Resolve)? {
        match dialable(canonical(address)) {
            Ok(address) if !found.contains(&address) => found.push(address),
            outcome => problem = problem.or(outcome.err()),
        }
    }
    let mut ordered: Vec<SocketAddr> = Vec::new();
    while !found.is_empty() && ordered.len() < MAX_ADDRESSES {
        let is_other_family =
            |next: &SocketAddr| ordered.last().is_none_or(|last| next.is_ipv4() != last.is_ipv4());
        ordered.push(found.remove(found.iter().position(is_other_family).unwrap_or(0)));
    }
    if ordered.is_empty() { Err(problem.unwrap_or_else(no_addresses)) } else { Ok(ordered) }
}

fn dialable(server: SocketAddr) -> Result<SocketAddr, Error> {
    if server.port() == 0 {
        return Err(Error::config("address", "a server's port cannot be 0"));
    }
    with_scope(address_of_self(server))
}

fn with_scope(address: SocketAddr) -> Result<SocketAddr, Error> {
    if !lacks_scope(address) {
        return Ok(address);
    }
    let (ip, port) = (address.ip(), address.port());
    let problem =
        format!("{ip} is link-local, so it needs a scope: its interface's number, as in [{ip}%2]:{port}");
    Err(Error::config("address", problem))
}
