//! A non-blocking socket that moves one datagram at a time, on every system.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};

use socket2::SockRef;

#[cfg(target_os = "linux")]
use super::linux::single as system;
use super::{IoCounters, ReceiveErrors};
use crate::base::datagram::Path;

pub(crate) struct PlainSocket {
    pub socket: UdpSocket,
    pub address: SocketAddr,
    pub errors: ReceiveErrors,
}

impl PlainSocket {
    /// `socket` is bound.
    pub fn new(socket: UdpSocket) -> io::Result<Self> {
        let address = socket.local_addr()?;
        socket.set_nonblocking(true)?;
        system::report_destinations(&SockRef::from(&socket), address)?;
        Ok(Self { socket, address, errors: ReceiveErrors::default() })
    }

    pub fn forbid_fragments(&self) -> io::Result<()> {
        system::forbid_fragments(&SockRef::from(&self.socket), self.address)
    }

    /// An error has been counted, and says whether to go on reading.
    pub fn receive(&mut self, buffer: &mut [u8], counters: &mut IoCounters) -> Result<(usize, Path), bool> {
        counters.system_calls += 1;
        let received = system::receive(&self.socket, buffer);
        self.errors.record(received.as_ref().err(), counters);
        received.map_err(|error| error.kind() != ErrorKind::WouldBlock && !self.errors.is_repeating())
    }

    pub fn send(&self, path: &Path, datagram: &[u8]) -> io::Result<()> {
        system::send(&self.socket, self.address, path, datagram)
    }
}

/// Here the system chooses a datagram's source address, and may fragment it.
#[cfg(not(target_os = "linux"))]
mod system {
    use socket2::Socket;

    use super::{Path, SocketAddr, UdpSocket, io};
    use crate::base::datagram::reachable_from;

    pub fn report_destinations(_: &Socket, _: SocketAddr) -> io::Result<()> {
        Ok(())
    }

    pub fn forbid_fragments(_: &Socket, _: SocketAddr) -> io::Result<()> {
        Ok(())
    }

    pub fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<(usize, Path)> {
        socket.recv_from(buffer).map(|(len, from)| (len, Path::to(from)))
    }

    pub fn send(socket: &UdpSocket, bound: SocketAddr, path: &Path, bytes: &[u8]) -> io::Result<()> {
        socket.send_to(bytes, reachable_from(bound, path.remote)).map(drop)
    }
}
