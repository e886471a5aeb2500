//! What only a server does: it decides whom to admit.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::connections::ConnectionState;
use super::worker::Worker;
use super::{Host, QUEUE_FULL, wrap_host};
use crate::base::{ConnectionId, Error};
use crate::config::IoBackend;
use crate::config::limits::MAX_TOKEN_KEYS;
use crate::queues::{Command, Policy};
use crate::security::{IpPrefix, PublicKey, TokenKey};

/// Takes connections. It has all the methods of [`Host`].
///
/// Dropping it tells each client, with one datagram, and frees the port. Changes to whom it admits
/// take effect at the next flush or poll.
#[derive(Debug)]
pub struct Server {
    host: Host,
    address: SocketAddr,
    public_key: PublicKey,
    io: Option<IoBackend>,
    /// Each blocked prefix's position in the shards' lists, and the positions that are free.
    blocked: HashMap<IpPrefix, u32>,
    free_positions: Vec<u32>,
    workers: Vec<Worker>,
}

impl Server {
    /// `hosts` has one for each worker.
    pub(crate) fn new(
        mut hosts: Vec<Host>,
        address: SocketAddr,
        public_key: PublicKey,
        io: Option<IoBackend>,
    ) -> Self {
        let host = hosts.remove(0);
        let positions = host.config.admission.block_list;
        // A map that is at most half full reuses its deleted entries instead of growing.
        let blocked = HashMap::with_capacity(2 * positions);
        Self {
            host,
            address,
            public_key,
            io,
            blocked,
            free_positions: (0..positions as u32).collect(),
            workers: hosts.into_iter().map(|host| Worker { host }).collect(),
        }
    }

    /// The workers from number 1 on, if [`Config::workers`](crate::Config::workers) asked for any. A second call gives none.
    pub fn take_workers(&mut self) -> Vec<Worker> {
        std::mem::take(&mut self.workers)
    }

    /// Its own, and those of the workers that have not been taken.
    pub(super) fn hosts(&mut self) -> impl Iterator<Item = &mut Host> {
        std::iter::once(&mut self.host).chain(self.workers.iter_mut().map(|worker| &mut worker.host))
    }

    /// The address that it listens on, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The key for clients to pin, and for tokens to name. Without encryption it has no use.
    pub fn public_key(&self) -> PublicKey {
        self.public_key
    }

    /// The back end that its shards run on. A simulated server has none.
    pub fn io_backend(&self) -> Option<IoBackend> {
        self.io
    }

    /// Admits the client of an [`Event::Request`](crate::Event::Request). Its connected event
    /// follows, unless the request has timed out.
    pub fn accept(&mut self, request: ConnectionId) {
        if let Some(entry) =
            self.host.table.get_mut(request).filter(|entry| entry.state == ConnectionState::Requested)
        {
            entry.state = ConnectionState::Connecting;
            self.host.senders[request.shard()].accept(request);
        }
    }

    /// Turns down the client of an [`Event::Request`](crate::Event::Request), which is told `code`.
    pub fn refuse(&mut self, request: ConnectionId, code: u32) {
        self.host.close(request, code);
    }

    /// With `false`, new clients are denied as [`Draining`](crate::DenyReason::Draining), or on RakNet
    /// as [`Full`](crate::DenyReason::Full). A [`drain`](Self::drain) cannot be undone with it.
    pub fn set_admitting(&mut self, admitting: bool) -> Result<(), Error> {
        if admitting && self.host.table.is_draining() {
            return Err(Error::config("set_admitting", "a server that has been drained admits nobody"));
        }
        self.set_policies(&[Policy::Admitting(admitting)])
    }

    /// Ignores handshakes from a range of addresses, and lets no connection move there. Connections that are
    /// there already stay until they are closed.
    pub fn block(&mut self, prefix: impl Into<IpPrefix>) -> Result<(), Error> {
        let prefix = prefix.into();
        if !self.blocked.contains_key(&prefix) {
            let position = *self.free_positions.last().ok_or(Error::Full("the block list"))?;
            self.set_policies(&[Policy::Block { position, prefix: Some(prefix) }])?;
            self.free_positions.pop();
            self.blocked.insert(prefix, position);
        }
        Ok(())
    }

    /// Undoes the [`block`](Self::block) of exactly this prefix.
    pub fn unblock(&mut self, prefix: impl Into<IpPrefix>) -> Result<(), Error> {
        let prefix = prefix.into();
        if let Some(&position) = self.blocked.get(&prefix) {
            self.set_policies(&[Policy::Block { position, prefix: None }])?;
            self.blocked.remove(&prefix);
            self.free_positions.push(position);
        }
        Ok(())
    }

    /// Replaces the token keys. To rotate, set the old and the new, move the matchmaker to the
    /// new, and drop the old once its tokens have expired.
    pub fn set_token_keys(&mut self, keys: &[TokenKey]) -> Result<(), Error> {
        if self.host.config.admission.token_keys.is_empty() {
            return Err(Error::config("require_tokens", "the server was started without token keys"));
        } else if keys.len() > MAX_TOKEN_KEYS {
            return Err(Error::config("require_tokens", format!("it takes at most {MAX_TOKEN_KEYS} keys")));
        }
        let policy = |position: usize| Policy::TokenKey {
            position: position as u8,
            secret: keys.get(position).map(|key| *key.secret()),
        };
        self.set_policies(&std::array::from_fn::<_, MAX_TOKEN_KEYS, _>(policy))
    }

    /// Replaces what a RakNet server answers to a ping. See [`Config::raknet_ping_reply`](crate::Config::raknet_ping_reply).
    pub fn set_ping_reply(&mut self, reply: &[u8]) -> Result<(), Error> {
        self.host.config.check_ping_reply(reply)?;
        self.send_to_all_shards(Policy::ping_reply_parts(reply), |part| {
            Command::Policy(Policy::ping_reply(reply, part))
        })
    }

    fn set_policies(&mut self, policies: &[Policy]) -> Result<(), Error> {
        self.send_to_all_shards(policies.len(), |index| Command::Policy(policies[index]))
    }

    /// Sends `count` commands to every shard, or to none.
    pub(super) fn send_to_all_shards(
        &mut self,
        count: usize,
        command: impl Fn(usize) -> Command,
    ) -> Result<(), Error> {
        let senders = &mut self.host.senders;
        if !senders.iter_mut().all(|sender| sender.has_room(count)) {
            return Err(QUEUE_FULL);
        }
        senders
            .iter_mut()
            .try_for_each(|sender| (0..count).try_for_each(|index| sender.try_send(command(index))))
            .or(Err(QUEUE_FULL))
    }
}

wrap_host!(Server);
