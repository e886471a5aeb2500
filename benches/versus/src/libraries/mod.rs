//! Each library behind one interface, with the settings that suit it best.

mod enet;
mod fleet;
mod floor;
mod quinn;
mod raknet;
mod renet;
mod tasks;
mod tickwire;

use std::fmt;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};

pub use self::tickwire::Variant;
use fleet::Fleet;

const SOCKET_BUFFER: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unreliable,
    /// Reliable and ordered.
    Reliable,
}

/// Takes a connection's number and a message, and returns whether to send that back, reliably.
pub type OnMessage<'a> = &'a mut dyn FnMut(usize, &[u8]) -> bool;

/// A server, or a crowd of clients. Its connections are numbered from 0.
pub trait Host {
    fn connections(&self) -> usize;
    fn send(&mut self, to: usize, kind: Kind, bytes: &[u8]);
    fn flush(&mut self);
    /// Waits up to `wait` for messages.
    fn poll(&mut self, wait: Duration, on_message: OnMessage);

    /// Lets time pass while the game has nothing to do.
    fn idle(&mut self, span: Duration) {
        std::thread::sleep(span);
    }

    fn broadcast(&mut self, bytes: &[u8]) {
        (0..self.connections()).for_each(|to| self.send(to, Kind::Unreliable, bytes));
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Library {
    /// `recvmmsg` and `sendmmsg`, with no protocol.
    Floor,
    /// A blocking `recv_from` and `send_to`, with no protocol.
    Blocking,
    Tickwire(Variant),
    Enet,
    Quinn,
    Renet,
    Raknet,
}

pub const TICKWIRE: Library = Library::Tickwire(Variant::Default);
pub const SWARM: Library = Library::Tickwire(Variant::Swarm);
pub const PEERS: [Library; 4] = [Library::Enet, Library::Quinn, Library::Renet, Library::Raknet];

impl Library {
    pub fn listen(self, connections: usize) -> anyhow::Result<(Box<dyn Host>, SocketAddr)> {
        let socket = bind()?;
        let address = socket.local_addr()?;
        let host: Box<dyn Host> = match self {
            Self::Tickwire(variant) => return tickwire::listen(variant, connections),
            Self::Floor => Box::new(floor::Batched::new(socket)),
            Self::Blocking => Box::new(floor::Blocking::new(socket, None)?),
            Self::Enet => Box::new(enet::Enet::new(socket, connections, None)?),
            Self::Quinn => Box::new(quinn::listen(socket)?),
            Self::Renet => Box::new(renet::Server::new(socket, connections)?),
            Self::Raknet => Box::new(raknet::listen(socket)?),
        };
        Ok((host, address))
    }

    pub fn dial(self, server: SocketAddr, clients: usize) -> anyhow::Result<Box<dyn Host>> {
        Ok(match self {
            Self::Raknet | Self::Tickwire(Variant::RakNet) => Box::new(raknet::dial(server, clients)?),
            Self::Tickwire(variant) => tickwire::dial(variant, server, clients)?,
            Self::Floor => Box::new(Fleet::new(clients, |_| floor::Plain::new(bind()?, server))?),
            Self::Blocking => Box::new(floor::Blocking::new(bind()?, Some(server))?),
            Self::Enet => Box::new(Fleet::new(clients, |_| enet::Enet::new(bind()?, 1, Some(server)))?),
            Self::Quinn => Box::new(quinn::dial(server, clients)?),
            Self::Renet => Box::new(Fleet::new(clients, |id| renet::Client::new(bind()?, server, id))?),
        })
    }

    /// The most connections that one server of the library can have.
    pub fn max_connections(self) -> usize {
        match self {
            Self::Enet => 4095,
            Self::Renet => 1024,
            _ => usize::MAX,
        }
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Floor => "the floor: no protocol",
            Self::Blocking => "blocking UDP echo",
            Self::Tickwire(variant) => variant.name(),
            Self::Enet => "rusty_enet, unencrypted",
            Self::Quinn => "quinn",
            Self::Renet => "renet",
            Self::Raknet => "rust-raknet, unencrypted",
        })
    }
}

fn bind() -> std::io::Result<UdpSocket> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    let options = socket2::SockRef::from(&socket);
    options.set_recv_buffer_size(SOCKET_BUFFER)?;
    options.set_send_buffer_size(SOCKET_BUFFER)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

fn wait_readable(socket: &UdpSocket, wait: Duration) {
    if !wait.is_zero() {
        // An interrupted wait only makes the caller poll early.
        let _ =
            nix::poll::ppoll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], Some(wait.into()), None);
    }
}
