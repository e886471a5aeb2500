//! The sockets of a relay.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::OwnedFd;

use rustix::event::epoll;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub fn open(address: impl ToSocketAddrs, epoll: &OwnedFd, token: u64) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(address)?;
    socket.set_nonblocking(true)?;
    rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 4 << 20)?;
    epoll::add(epoll, &socket, epoll::EventData::new_u64(token), epoll::EventFlags::IN)?;
    Ok(socket)
}

pub fn open_towards(server: SocketAddr, epoll: &OwnedFd, token: u64) -> io::Result<UdpSocket> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = open((any, 0), epoll, token)?;
    socket.connect(server).map(|()| socket)
}

/// Whether what is sent to `server` comes back to the listener.
pub fn is_own_address(listener: &UdpSocket, server: SocketAddr) -> io::Result<bool> {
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

/// Raises the soft limit on open files to the hard limit, since each client may need a socket. Returns the limit.
pub fn raise_file_limit() -> Option<u64> {
    let most = getrlimit(Resource::Nofile).maximum;
    // If this fails, the limit stays as it was.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    getrlimit(Resource::Nofile).current
}
