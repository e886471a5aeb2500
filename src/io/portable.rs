//! The back end on `std::net`, for every system: one call for each datagram.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use socket2::{Domain, Protocol, Socket, Type};

use super::{Io, Sink, Sleep, SocketOptions, Tally};
use crate::datagram::{Outbox, Path, reachable_from};
use crate::time::Micros;

const BATCH: usize = 64;

/// Where a socket binds that can reach all these servers. It is not connected, so it hears no ICMP
/// errors and follows the machine to a new address.
pub(crate) fn dialling_address(servers: &[SocketAddr]) -> SocketAddr {
    let all = |test: fn(&SocketAddr) -> bool| servers.iter().all(test);
    let ip: IpAddr = match (all(SocketAddr::is_ipv4), all(|server| server.ip().is_loopback())) {
        (true, true) => Ipv4Addr::LOCALHOST.into(),
        (true, false) => Ipv4Addr::UNSPECIFIED.into(),
        (false, true) if all(SocketAddr::is_ipv6) => Ipv6Addr::LOCALHOST.into(),
        (false, _) => Ipv6Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(ip, 0)
}

/// Where this machine reaches a socket that is bound to `bound`, which may be a wildcard.
pub(crate) fn address_of_self(mut bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    bound
}

pub(crate) struct Portable {
    socket: UdpSocket,
    address: SocketAddr,
    /// One byte longer than the largest datagram, so that a longer one shows.
    buffer: Box<[u8]>,
    tally: Tally,
}

impl Portable {
    pub fn bind(address: SocketAddr, options: SocketOptions, largest_datagram: usize) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
        if address.is_ipv6() {
            socket.set_only_v6(options.ipv6_only)?;
        }
        // Some systems refuse a size over their limit, and their default is then as good as any.
        let _ = socket.set_recv_buffer_size(options.buffer).and(socket.set_send_buffer_size(options.buffer));
        socket.bind(&address.into())?;
        socket.set_nonblocking(true)?;
        let socket = UdpSocket::from(socket);
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            buffer: vec![0; largest_datagram + 1].into(),
            tally: Tally::default(),
        })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// A function that ends a sleep from any thread, with an empty datagram.
    pub fn alarm(&self) -> io::Result<impl Fn() + Send + Sync + use<>> {
        let target = address_of_self(self.address);
        let socket = UdpSocket::bind((target.ip(), 0))?;
        // If it is lost, the socket is full, and nobody is asleep on it.
        Ok(move || _ = socket.send_to(&[], target))
    }
}

impl Io for Portable {
    fn receive(&mut self, sink: &mut impl Sink) -> io::Result<bool> {
        for _ in 0..BATCH {
            self.tally.system_calls += 1;
            match self.socket.recv_from(&mut self.buffer) {
                Ok((0, _)) => {}
                Ok((len, _)) if len == self.buffer.len() => self.tally.oversized += 1,
                Ok((len, from)) => sink.take(&Path::to(from), &mut self.buffer[..len]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                // Windows reports an ICMP error, or a datagram that was too long, here.
                Err(_) => {}
            }
        }
        Ok(true)
    }

    fn send(&mut self, outbox: &Outbox) -> io::Result<()> {
        for (path, bytes) in outbox.datagrams() {
            let to = reachable_from(self.address, path.remote);
            self.tally.system_calls += 1;
            self.tally.send_errors += u64::from(self.socket.send_to(bytes, to).is_err());
        }
        Ok(())
    }

    fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }
}

impl Sleep for Portable {
    fn sleep(&mut self, timeout: Option<Micros>) -> io::Result<()> {
        self.socket.set_read_timeout(timeout.map(|timeout| Duration::from_micros(timeout.max(1))))?;
        self.socket.set_nonblocking(false)?;
        // Whatever ended the wait, the next receive meets it.
        let _ = self.socket.peek_from(&mut self.buffer);
        self.tally.system_calls += 4;
        self.socket.set_nonblocking(true)
    }
}
