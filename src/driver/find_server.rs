//! Chooses among a name's addresses once, for hosts that cannot try them all with each handshake.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use super::resolve::server_addresses;
use crate::base::{Error, Protocol};
use crate::config::Config;
use crate::config::limits::MAX_DATAGRAM;
use crate::io::dialling_address;
use crate::protocol::write_probe;

/// An address has this head start on the next, as in RFC 8305, and is asked again as often.
const ROUND: Duration = Duration::from_millis(250);
const CHECK: Duration = Duration::from_millis(1);
/// The rounds that are waited after the last address has had its first.
const LAST_ROUNDS: usize = 4;

/// The address of a name at which a server with these settings answers. Of several that do, it is an IPv4 one.
///
/// A name with one address returns at once. Otherwise this sends datagrams for which a server keeps nothing, and
/// blocks until one is answered: for about a second at most, with two addresses. If none is, it gives the first that
/// has not refused. A [`Swarm`](crate::Swarm) does this by itself, so call it to learn the address that tokens must name.
pub fn find_server(server: impl ToSocketAddrs, config: &Config) -> Result<SocketAddr, Error> {
    server_addresses(server).map(|addresses| narrow(addresses, config)[0])
}

/// The one address that answers, or else those that have not refused, or else all.
pub(super) fn narrow(mut addresses: Vec<SocketAddr>, config: &Config) -> Vec<SocketAddr> {
    if addresses.len() == 1 {
        return addresses;
    }
    // Clients on IPv4 loopback can share a socket.
    if let Some(first_ipv4) = addresses.iter().position(SocketAddr::is_ipv4) {
        addresses[..=first_ipv4].rotate_right(1);
    }
    let mut open: Vec<(SocketAddr, UdpSocket)> =
        addresses.iter().filter_map(|&address| Some((address, dial(address).ok()?))).collect();
    let mut probe = [0; MAX_DATAGRAM];
    let len = write_probe(&config.wire, &mut probe);
    // A Radon server never answers a probe, so only refusals tell its addresses apart.
    let (rounds, head_start) =
        if config.wire.protocol == Protocol::Radon { (1, open.len()) } else { (open.len() + LAST_ROUNDS, 1) };
    for round in 0..rounds {
        if let Some(address) = ask(&mut open, head_start + round, &probe[..len]) {
            return vec![address];
        }
    }
    if open.is_empty() { addresses } else { open.into_iter().map(|(address, _)| address).collect() }
}

/// Only a connected socket hears of ICMP errors.
fn dial(server: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(dialling_address(&[server]))?;
    socket.connect(server).and_then(|()| socket.set_nonblocking(true)).map(|()| socket)
}

/// One round, in which the first `count` are asked. Each that refuses is dropped, and the next takes its turn.
fn ask(open: &mut Vec<(SocketAddr, UdpSocket)>, count: usize, probe: &[u8]) -> Option<SocketAddr> {
    let (started, mut asked, mut index) = (Instant::now(), 0, 0);
    while !open.is_empty() && started.elapsed() < ROUND {
        let (address, socket) = &open[index];
        let sent = if index == asked { socket.send(probe).map(|_| asked += 1) } else { Ok(()) };
        match sent.and_then(|()| socket.recv(&mut [0; MAX_DATAGRAM])) {
            Ok(_) => return Some(*address),
            Err(error) if error.kind() == ErrorKind::WouldBlock => index += 1,
            Err(_) => {
                open.remove(index);
                asked -= usize::from(index < asked);
            }
        }
        if index >= count.min(open.len()) {
            index = 0;
            std::thread::sleep(CHECK);
        }
    }
    None
}
