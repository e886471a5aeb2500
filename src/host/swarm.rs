//! A host that dials.

use super::{Host, QUEUE_FULL, wrap_host};
use crate::base::{ConnectionId, Error, Protocol};
use crate::config::IoBackend;
use crate::security::Credentials;

/// Makes many connections to one server, each from an address and port of its own, on the same
/// shards as a server's. It has all the methods of [`Host`].
#[derive(Debug)]
pub struct Swarm {
    host: Host,
    io: Option<IoBackend>,
}

impl Swarm {
    pub(crate) fn from_host(host: Host, io: Option<IoBackend>) -> Self {
        Self { host, io }
    }

    /// Starts one more connection at the next flush or poll. It ends in a connected event, or in a
    /// disconnected one that says why not.
    pub fn connect(&mut self, credentials: &Credentials) -> Result<ConnectionId, Error> {
        self.host.dial(credentials)
    }

    /// The back end that its shards run on. A simulated swarm has none.
    pub fn io_backend(&self) -> Option<IoBackend> {
        self.io
    }
}

impl Host {
    pub(super) fn dial(&mut self, credentials: &Credentials) -> Result<ConnectionId, Error> {
        let protocol = self.protocol();
        let encoded = credentials.encode(self.config.is_encrypted(), protocol != Protocol::Radon);
        let encoded = encoded.map_err(|problem| Error::config("credentials", problem))?;
        let id = self.table.next_unused().ok_or(Error::Full("the swarm"))?;
        self.senders[id.shard()].connect(id, self.table.queued_at(id.index()), &encoded).ok_or(QUEUE_FULL)?;
        self.table.start_dialling();
        Ok(id)
    }
}

wrap_host!(Swarm);
