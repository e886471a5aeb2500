//! The verb that only a dialling host has.

use std::ops::{Deref, DerefMut};

use super::{ConnectionId, Host};
use crate::config::IoBackend;
use crate::delivery::{Delivery, Mode};
use crate::error::{Error, SendError};
use crate::protocol::{Order, Protocol};
use crate::security::Credentials;

/// Makes many connections to one server, each from an address and port of its own, on the same
/// shards as a server's. It has all the methods of [`Host`].
#[derive(Debug)]
pub struct Swarm {
    host: Host,
    io: Option<IoBackend>,
}

impl Swarm {
    pub(crate) fn over(host: Host, io: Option<IoBackend>) -> Self {
        Self { host, io }
    }

    /// Starts one more connection at the next flush or poll. It ends in a connected event, or in a
    /// disconnected one that says why not.
    pub fn connect(&mut self, credentials: &Credentials) -> Result<ConnectionId, Error> {
        self.host.dial(credentials)
    }

    /// See [`Host::send`]. It is repeated here so that its arguments can borrow `self`.
    #[inline]
    pub fn send(
        &mut self,
        to: ConnectionId,
        delivery: impl Into<Delivery>,
        bytes: &[u8],
    ) -> Result<(), SendError> {
        self.host.send(to, delivery, bytes)
    }

    /// The back end that its shards run on. A simulated swarm has none.
    pub fn io_backend(&self) -> Option<IoBackend> {
        self.io
    }
}

impl Host {
    /// The credentials cross to the shard as a message's payload would, and come back the same way.
    pub(super) fn dial(&mut self, credentials: &Credentials) -> Result<ConnectionId, Error> {
        let protocol = self.protocol();
        let encoded = credentials.encode(self.config.is_encrypted(), protocol != Protocol::Radon);
        let encoded = encoded.map_err(|problem| Error::config("credentials", problem))?;
        let id = self.roster.next_unused().ok_or(Error::Full("the swarm"))?;
        let outlet = &mut self.outlets[id.shard()];
        let has_credit =
            outlet.has_credit(&Default::default(), usize::MAX, &Mode::Reliable.into(), encoded.len());
        let credentials =
            has_credit.then(|| outlet.store(&encoded)).flatten().ok_or(Error::Full("a shard's queue"))?;
        self.roster.start_dialling();
        self.roster.queued_at(id.index()).add(encoded.len(), self.tick);
        outlet.debit(false);
        outlet.order_reserved(Order::Connect { slot: outlet.slot(id), credentials });
        Ok(id)
    }
}

impl Deref for Swarm {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl DerefMut for Swarm {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.host
    }
}
