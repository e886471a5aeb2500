//! The UDP sockets that the libraries are given.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};

const SOCKET_BUFFER: usize = 4 << 20;

pub fn bind() -> std::io::Result<UdpSocket> {
    bind_at(Ipv4Addr::LOCALHOST)
}

/// A client's socket. Any server but one on loopback is in a namespace of the benchmark's own.
pub fn bind_for(server: SocketAddr) -> std::io::Result<UdpSocket> {
    if server.ip().is_loopback() { bind() } else { bind_at(Ipv4Addr::UNSPECIFIED) }
}

pub fn bind_at(address: Ipv4Addr) -> std::io::Result<UdpSocket> {
    let socket = UdpSocket::bind((address, 0))?;
    let options = socket2::SockRef::from(&socket);
    options.set_recv_buffer_size(SOCKET_BUFFER)?;
    options.set_send_buffer_size(SOCKET_BUFFER)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub fn wait_readable(socket: &UdpSocket, wait: Duration) {
    if !wait.is_zero() {
        // An interrupted wait only makes the caller poll early.
        let _ =
            nix::poll::ppoll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], Some(wait.into()), None);
    }
}
