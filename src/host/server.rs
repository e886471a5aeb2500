//! The verbs that only a server has: whom to admit.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};

use super::roster::State;
use super::{ConnectionId, Host, Worker};
use crate::config::IoBackend;
use crate::delivery::Delivery;
use crate::error::{Error, SendError};
use crate::protocol::MAX_TOKEN_KEYS;
use crate::protocol::{Order, Policy};
use crate::security::{Network, PublicKey, TokenKey};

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
    /// Each blocked network's place in the shards' lists, and the places that are free.
    blocked: HashMap<Network, u32>,
    free_places: Vec<u32>,
    pub(crate) workers: Vec<Worker>,
}

impl Server {
    pub(crate) fn new(host: Host, address: SocketAddr, public_key: PublicKey, io: Option<IoBackend>) -> Self {
        let places = host.config.admission.block_list;
        // A map that is at most half full reuses its deleted entries instead of growing.
        let blocked = HashMap::with_capacity(2 * places);
        Self {
            host,
            address,
            public_key,
            io,
            blocked,
            free_places: (0..places as u32).collect(),
            workers: Vec::new(),
        }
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

    /// The workers from number 1 on, if [`Config::workers`](crate::Config::workers) asked for any. A second call gives none.
    pub fn take_workers(&mut self) -> Vec<Worker> {
        std::mem::take(&mut self.workers)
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
        if let Some(entry) = self.host.roster.get_mut(request).filter(|entry| entry.state == State::Requested)
        {
            entry.state = State::Connecting;
            let outlet = &mut self.host.outlets[request.shard()];
            outlet.order_reserved(Order::Accept { slot: outlet.slot(request) });
        }
    }

    /// Turns down the client of an [`Event::Request`](crate::Event::Request), which is told `code`.
    pub fn refuse(&mut self, request: ConnectionId, code: u32) {
        self.host.close(request, code);
    }

    /// With `false`, new clients are denied as [`Draining`](crate::DenyReason::Draining), or on RakNet
    /// as [`Full`](crate::DenyReason::Full). A [`drain`](Self::drain) cannot be undone with it.
    pub fn set_admitting(&mut self, admitting: bool) -> Result<(), Error> {
        if admitting && self.host.roster.is_draining() {
            return Err(Error::config("set_admitting", "a server that has been drained admits nobody"));
        }
        self.announce(&[Policy::Admitting(admitting)])
    }

    /// Ignores handshakes from a network, and lets no connection move there. Connections that are
    /// there already stay until they are closed.
    pub fn block(&mut self, network: impl Into<Network>) -> Result<(), Error> {
        let network = network.into();
        if !self.blocked.contains_key(&network) {
            let position = *self.free_places.last().ok_or(Error::Full("the block list"))?;
            self.announce(&[Policy::Block { position, network: Some(network) }])?;
            self.free_places.pop();
            self.blocked.insert(network, position);
        }
        Ok(())
    }

    /// Undoes the [`block`](Self::block) of exactly this network.
    pub fn unblock(&mut self, network: impl Into<Network>) -> Result<(), Error> {
        let network = network.into();
        if let Some(&position) = self.blocked.get(&network) {
            self.announce(&[Policy::Block { position, network: None }])?;
            self.blocked.remove(&network);
            self.free_places.push(position);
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
        self.announce(&std::array::from_fn::<_, MAX_TOKEN_KEYS, _>(policy))
    }

    /// Replaces what a RakNet server answers to a ping. See [`Config::raknet_ping_reply`](crate::Config::raknet_ping_reply).
    pub fn set_ping_reply(&mut self, reply: &[u8]) -> Result<(), Error> {
        self.host.config.check_ping_reply(reply)?;
        self.order_all(Policy::ping_reply_parts(reply), |part| Order::Policy(Policy::ping_reply(reply, part)))
    }

    fn announce(&mut self, policies: &[Policy]) -> Result<(), Error> {
        self.order_all(policies.len(), |index| Order::Policy(policies[index]))
    }

    /// Gives `count` orders to every shard, or to none.
    pub(super) fn order_all(&mut self, count: usize, order: impl Fn(usize) -> Order) -> Result<(), Error> {
        let outlets = &mut self.host.outlets;
        if !outlets.iter_mut().all(|outlet| outlet.has_room(count)) {
            return Err(Error::Full("a shard's queue"));
        }
        for outlet in outlets.iter_mut() {
            (0..count).for_each(|index| outlet.order_reserved(order(index)));
        }
        Ok(())
    }
}

impl Deref for Server {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.host
    }
}
