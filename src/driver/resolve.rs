//! Turns names into the addresses to bind and to dial.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use crate::base::Error;
use crate::base::datagram::canonical;
use crate::io::address_of_self;

/// The most addresses of one name that a client tries.
const MAX_ADDRESSES: usize = 8;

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
