//! A host that dials.

use std::net::SocketAddr;

use super::{Host, QUEUE_FULL, wrap_host};
use crate::base::datagram::canonical;
use crate::base::{ConnectionId, Error, Protocol, Slot};
use crate::config::IoBackend;
use crate::queues::{Command, OtherServer, Payload};
use crate::security::Credentials;

/// Makes many connections to one server or several, each from an address and port of its own, on the
/// same shards as a server's. It has all the methods of [`Host`].
#[derive(Debug)]
pub struct Swarm {
    host: Host,
    server: SocketAddr,
    io: Option<IoBackend>,
}

impl Swarm {
    pub(crate) fn from_host(host: Host, server: SocketAddr, io: Option<IoBackend>) -> Self {
        Self { host, server, io }
    }

    /// Starts one more connection at the next flush or poll. It ends in a connected event, or in a
    /// disconnected one that says why not.
    pub fn connect(&mut self, credentials: &Credentials) -> Result<ConnectionId, Error> {
        self.host.dial(None, credentials)
    }

    /// As [`connect`](Self::connect), to another server that it [can reach](Self::can_reach).
    pub fn connect_to(
        &mut self,
        server: SocketAddr,
        credentials: &Credentials,
    ) -> Result<ConnectionId, Error> {
        let other = OtherServer::new(server).filter(|_| self.can_reach(server));
        let unreachable =
            || Error::config("address", format!("a swarm for {} cannot dial {server}", self.server));
        self.host.dial(Some(other.ok_or_else(unreachable)?), credentials)
    }

    /// The id that the next connection will get, unless the swarm is full.
    pub fn next_connection(&self) -> Option<ConnectionId> {
        self.host.table.next_unused()
    }

    /// Whether its sockets suit this address too. It must have a port, and the family and the IPv6 scope of
    /// the server that the swarm was made for. A swarm for a loopback address reaches only loopback.
    pub fn can_reach(&self, server: SocketAddr) -> bool {
        let scope = |address: SocketAddr| match address {
            SocketAddr::V4(_) => None,
            SocketAddr::V6(address) => Some(address.scope_id()),
        };
        let (own, other) = (canonical(self.server), canonical(server));
        let is_dialable = other.port() != 0 && !other.ip().is_unspecified();
        is_dialable && scope(own) == scope(other) && (other.ip().is_loopback() || !own.ip().is_loopback())
    }

    /// The back end that its shards run on. A simulated swarm has none.
    pub fn io_backend(&self) -> Option<IoBackend> {
        self.io
    }
}

impl Host {
    pub(super) fn dial(
        &mut self,
        server: Option<OtherServer>,
        credentials: &Credentials,
    ) -> Result<ConnectionId, Error> {
        let protocol = self.protocol();
        let encoded = credentials.encode(self.config.is_encrypted(), protocol != Protocol::Radon);
        let encoded = encoded.map_err(|problem| Error::config("credentials", problem.to_string()))?;
        let id = self.table.next_unused().ok_or(Error::Full("the swarm"))?;
        let command = |slot: Slot, credentials: Payload| Command::Connect { slot, server, credentials };
        self.senders[id.shard()]
            .send_credentials((id, self.table.queued_at(id.index())), (&encoded, false), command)
            .ok_or(QUEUE_FULL)?;
        self.table.start_dialling();
        Ok(id)
    }
}

wrap_host!(Swarm);
