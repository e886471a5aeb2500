//! One client's socket towards the server. It tries the server's addresses in turn until one answers.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::Duration;

use super::socket::open_towards;

/// How long an address has to answer. It doubles with each round, so that a distant server is heard in the end.
const FIRST_WAIT: Duration = Duration::from_millis(250);
const MAX_DOUBLINGS: usize = 4;

pub struct Upstream {
    socket: UdpSocket,
    /// The socket's epoll token.
    token: u64,
    /// The addresses that are left to choose from, with the current one first.
    servers: Vec<SocketAddr>,
    tries: usize,
    give_up_at: Option<Duration>,
}

impl Upstream {
    pub fn open(servers: &[SocketAddr], epoll: &OwnedFd, token: u64) -> io::Result<Self> {
        let mut servers = servers.to_vec();
        Ok(Self {
            socket: open_first(&mut servers, epoll, token)?,
            token,
            servers,
            tries: 0,
            give_up_at: None,
        })
    }

    pub fn send(&mut self, bytes: &[u8], epoll: &OwnedFd, now: Duration) -> bool {
        if self.servers.len() > 1 {
            if self.give_up_at.take_if(|at| now >= *at).is_some() {
                self.servers.rotate_left(1);
                self.tries += 1;
                let Ok(socket) = open_first(&mut self.servers, epoll, self.token) else { return false };
                self.socket = socket;
            }
            let doublings = (self.tries / self.servers.len()).min(MAX_DOUBLINGS);
            self.give_up_at.get_or_insert(now + FIRST_WAIT * (1 << doublings));
        }
        self.socket.send(bytes).is_ok()
    }

    pub fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let received = self.socket.recv(buffer);
        match &received {
            Ok(_) => self.servers.truncate(1),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => self.give_up_at = Some(Duration::ZERO),
        }
        received.ok()
    }
}

/// Skips the addresses that this machine has no route to.
fn open_first(servers: &mut [SocketAddr], epoll: &OwnedFd, token: u64) -> io::Result<UdpSocket> {
    for _ in 1..servers.len() {
        match open_towards(servers[0], epoll, token) {
            Ok(socket) => return Ok(socket),
            Err(_) => servers.rotate_left(1),
        }
    }
    open_towards(servers[0], epoll, token)
}
