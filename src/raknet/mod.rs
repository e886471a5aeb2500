//! Asks a RakNet server who it is, as a server browser does.
//!
//! To serve or dial RakNet, set [`Protocol::RakNet`](crate::Protocol::RakNet) in a [`Config`].

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use crate::base::Error;
use crate::base::datagram::{canonical, reachable_from};
use crate::config::Config;
use crate::config::limits::MAX_DATAGRAM;
use crate::driver::resolve::server_addresses;
use crate::driver::sockets::open_for;
use crate::protocol::raknet::wire::offline::{ToClient, ToServer};

const RESEND: Duration = Duration::from_millis(250);

/// A server's answer to a [`ping`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pong {
    guid: u64,
    reply: Vec<u8>,
    rtt: Duration,
}

impl Pong {
    /// The number by which the server names itself.
    pub fn guid(&self) -> u64 {
        self.guid
    }

    /// What its application answers, as it came. A 16-bit length of zero counts as nothing.
    pub fn reply(&self) -> &[u8] {
        &self.reply
    }

    /// The round trip.
    pub fn rtt(&self) -> Duration {
        self.rtt
    }
}

/// Pings each of a server's addresses four times a second, and blocks until one answers or `timeout` has passed.
///
/// ```
/// use std::time::Duration;
/// use tickwire::{Config, Protocol, Server, raknet};
///
/// let config = Config::default().protocol(Protocol::RakNet).raknet_ping_reply(b"harbour, 3 players");
/// let server = Server::bind("127.0.0.1:0", config)?;
/// let pong = raknet::ping(server.local_addr(), Duration::from_secs(10))?;
/// assert_eq!(pong.reply(), b"harbour, 3 players");
/// # Ok::<(), tickwire::Error>(())
/// ```
pub fn ping(server: impl ToSocketAddrs, timeout: Duration) -> Result<Pong, Error> {
    let mut config = Config::default();
    config.wire.candidates = server_addresses(server)?;
    let socket = open_for(&mut config, |address, _| {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.bind(&address.into()).map(|()| UdpSocket::from(socket))
    })?;
    exchange(&socket, &config.wire.candidates, timeout).map_err(Error::system("ping the server"))
}

fn exchange(socket: &UdpSocket, servers: &[SocketAddr], timeout: Duration) -> io::Result<Pong> {
    let (started, mut ping_at, mut datagram) = (Instant::now(), Duration::ZERO, [0; MAX_DATAGRAM]);
    let waiter = crate::io::Waiter::new(socket)?;
    while let now = started.elapsed()
        && now < timeout
    {
        if now >= ping_at {
            // The server only echoes the time, so it can be finer than milliseconds.
            let len = ToServer::Ping { time: now.as_micros() as u64, only_if_open: false }
                .write(&mut datagram, servers[0]);
            let local = socket.local_addr()?;
            let send = |&server: &SocketAddr| socket.send_to(&datagram[..len], reachable_from(local, server));
            // It fails only if no address can be reached.
            servers.iter().map(send).reduce(Result::or).transpose()?;
            ping_at = now + RESEND;
        }
        waiter.wait(socket, ping_at.min(timeout) - now)?;
        // An error is that nothing has come, or an ICMP error from an earlier ping.
        if let Ok((len, from)) = socket.recv_from(&mut datagram)
            && servers.contains(&canonical(from))
            && let Some((ToClient::Pong { time, reply }, guid)) = ToClient::parse(&datagram[..len])
        {
            return Ok(Pong {
                guid,
                reply: reply.to_vec(),
                rtt: started.elapsed().saturating_sub(Duration::from_micros(time)),
            });
        }
    }
    Err(ErrorKind::TimedOut.into())
}
