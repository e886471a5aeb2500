//! Each library behind one interface, with the settings that suit it best.

mod async_host;
mod bare_udp;
mod client_set;
mod enet;
mod host;
pub mod quinn;
mod raknet;
mod renet;
mod socket;
mod tickwire;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};

use serde::{Deserialize, Serialize};

pub use self::tickwire::Variant;
use client_set::ClientSet;
pub use host::{Host, Reliability};
pub use socket::bind;
use socket::{bind_at, bind_for};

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
    pub fn listen(self, ip: Ipv4Addr, connections: usize) -> anyhow::Result<(Box<dyn Host>, SocketAddr)> {
        let socket = bind_at(ip)?;
        let address = socket.local_addr()?;
        let host: Box<dyn Host> = match self {
            Self::Tickwire(variant) => return tickwire::listen(variant, ip, connections),
            Self::Floor => Box::new(bare_udp::Batched::new(socket)),
            Self::Blocking => Box::new(bare_udp::Blocking::new(socket, None)?),
            Self::Enet => Box::new(enet::Enet::new(socket, connections, None)?),
            Self::Quinn => Box::new(quinn::listen(socket)?),
            Self::Renet => Box::new(renet::Server::new(socket, connections)?),
            Self::Raknet => Box::new(raknet::listen(socket)?),
        };
        Ok((host, address))
    }

    pub fn connect(self, server: SocketAddr, clients: usize) -> anyhow::Result<Box<dyn Host>> {
        Ok(match self {
            Self::Raknet | Self::Tickwire(Variant::RakNet) => Box::new(raknet::connect(server, clients)?),
            Self::Tickwire(variant) => tickwire::connect(variant, server, clients)?,
            Self::Floor => {
                Box::new(ClientSet::new(clients, |_| bare_udp::Plain::new(bind_for(server)?, server))?)
            }
            Self::Blocking => Box::new(bare_udp::Blocking::new(bind_for(server)?, Some(server))?),
            Self::Enet => {
                Box::new(ClientSet::new(clients, |_| enet::Enet::new(bind_for(server)?, 1, Some(server)))?)
            }
            Self::Quinn => Box::new(quinn::connect(server, clients)?),
            Self::Renet => {
                Box::new(ClientSet::new(clients, |id| renet::Client::new(bind_for(server)?, server, id))?)
            }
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
