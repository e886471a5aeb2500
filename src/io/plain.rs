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

/// Here the system chooses a datagram's source address. Outside Windows it may also fragment the datagram.
#[cfg(not(target_os = "linux"))]
mod system {
    use socket2::Socket;

    use super::{Path, SocketAddr, UdpSocket, io};
    use crate::base::datagram::reachable_from;

    pub fn report_destinations(_: &Socket, _: SocketAddr) -> io::Result<()> {
        Ok(())
    }

    #[cfg(not(windows))]
    pub fn forbid_fragments(_: &Socket, _: SocketAddr) -> io::Result<()> {
        Ok(())
    }

    /// An IPv6 socket needs both options if it also carries IPv4.
    #[cfg(windows)]
    #[allow(unsafe_code)]
    pub fn forbid_fragments(socket: &Socket, bound: SocketAddr) -> io::Result<()> {
        use std::os::windows::io::AsRawSocket;

        use windows_sys::Win32::Networking::WinSock::{
            IP_DONTFRAGMENT, IPPROTO_IP, IPPROTO_IPV6, IPV6_DONTFRAG, setsockopt,
        };

        let options = [
            (IPPROTO_IPV6, IPV6_DONTFRAG, bound.is_ipv6()),
            (IPPROTO_IP, IP_DONTFRAGMENT, bound.is_ipv4() || !socket.only_v6()?),
        ];
        for (level, name, _) in options.into_iter().filter(|option| option.2) {
            // SAFETY: the pointer and the length describe four bytes.
            if unsafe {
                setsockopt(socket.as_raw_socket() as _, level, name, 1_u32.to_ne_bytes().as_ptr(), 4)
            } != 0
            {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }

    pub fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<(usize, Path)> {
        socket.recv_from(buffer).map(|(len, from)| (len, Path::to(from)))
    }

    pub fn send(socket: &UdpSocket, bound: SocketAddr, path: &Path, bytes: &[u8]) -> io::Result<()> {
        socket.send_to(bytes, reachable_from(bound, path.remote)).map(drop)
    }
}
