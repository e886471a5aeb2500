//! The server's half of the handshake. An address that has proved nothing gets no more bytes than it
//! sent, and a key agreement only from a small budget. A slot goes only to a client that has finished.

mod cookies;
mod exchanges;
mod join;
mod request;
mod saved;
mod verdicts;

use std::sync::Arc;

use cookies::Placement;
use exchanges::Exchanges;
use join::Joined;
use verdicts::Verdicts;

use super::protection::Salt;
use super::wire::denial::Denial;
use super::wire::handshake::{Attempt, Cookie, ToClient, ToServer};
use super::wire::{FullId, shard_of};
use super::{EndpointState, Table};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::base::time::Micros;
use crate::base::{Counter, DenyReason};
use crate::protocol::admission::{Acceptor, Admission, OwnAddresses};
use crate::protocol::rate_limiter::RateLimiter;
use crate::security::noise::MAX_REPLY_OVERHEAD;
use crate::security::{ResetToken, Security};

/// A handshake packet's sender, and the means to answer it.
struct Responder<'a> {
    path: &'a Path,
    attempt: Attempt,
    outbox: &'a mut Outbox,
}

impl Responder<'_> {
    fn send(&mut self, state: &EndpointState, write: impl FnOnce(&mut [u8]) -> usize) -> Result<(), Counter> {
        state.send(self.outbox, self.path, write)
    }

    fn answer(&mut self, state: &EndpointState, packet: &ToClient) -> Result<(), Counter> {
        self.answer_under(state, state.config.protocol_id, packet)
    }

    fn answer_under(
        &mut self,
        state: &EndpointState,
        protocol_id: u64,
        packet: &ToClient,
    ) -> Result<(), Counter> {
        if matches!(packet, ToClient::Deny(Denial::Final(_))) {
            state.cx.count(Counter::Denials);
        }
        let attempt = self.attempt;
        self.send(state, |datagram| packet.write(datagram, Salt::of(protocol_id), attempt))
    }

    fn repeat(&mut self, state: &EndpointState, packet: &[u8]) -> Result<(), Counter> {
        self.send(state, |datagram| {
            datagram[..packet.len()].copy_from_slice(packet);
            packet.len()
        })
    }
}

pub(super) struct Listener {
    pub acceptor: Acceptor,
    shard: u8,
    /// Cookies from before this are those of the process that this one has replaced.
    restored_at: Micros,
    salt: Salt,
    /// By slot, and by the hash of the address and the attempt.
    joined: Box<[Joined]>,
    by_attempt: HashIndex,
    verdicts: Verdicts,
    exchanges: Exchanges,
    /// The budget of key agreements for requests without a cookie.
    unproved: RateLimiter,
    placement: Placement,
    own_addresses: Box<OwnAddresses>,
}

impl Listener {
    pub fn memory_needed(slots: usize) -> usize {
        Exchanges::memory_needed(slots) + Verdicts::memory_needed(slots)
    }

    pub fn new(
        state: &EndpointState,
        admission: Arc<Admission>,
        shard: u8,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let is_encrypted = state.config.security == Security::Encrypted;
        let reply_room = MAX_REPLY_OVERHEAD + request::reply_payload_len(state);
        Ok(Self {
            shard,
            restored_at: 0,
            salt: Salt::of(state.config.protocol_id),
            joined: memory.filled(state.cx.slots, Joined::default)?,
            by_attempt: HashIndex::new(state.cx.slots, hash_secret, memory)?,
            verdicts: Verdicts::new(state.cx.slots, memory)?,
            exchanges: Exchanges::new((is_encrypted, state.cx.slots), reply_room, hash_secret, memory)?,
            unproved: RateLimiter::default(),
            placement: Placement::new(&admission, shard, memory)?,
            own_addresses: Box::default(),
            acceptor: Acceptor::new(admission, shard, state.cx.slots, hash_secret, memory)?,
        })
    }

    /// An error is a drop's reason.
    pub fn receive(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        path: &Path,
        datagram: &mut [u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        let (attempt, packet) = ToServer::parse(datagram, self.salt)?;
        // The port mapping that a probe comes through may be in a blocked network.
        if packet != ToServer::AddressProbe && self.acceptor.blocks(path.remote.ip()) {
            return Err(Counter::DroppedBlocked);
        }
        let responder = &mut Responder { path, attempt, outbox };
        match packet {
            ToServer::Request(request) => self.on_request(state, responder, &request),
            ToServer::Join(cookie) => self.on_join(state, table, responder, &cookie, datagram),
            ToServer::Withdraw => self.on_withdraw(state, table, responder, datagram),
            ToServer::ResetProbe(id) => self.on_reset_probe(state, table, responder, id),
            ToServer::AddressProbe => {
                self.own_addresses.on_challenge(attempt.nonce).then_some(()).ok_or(Counter::DroppedUnknown)
            }
        }
    }

    /// A bad cookie may be honest, from before a restart, so its sender is told to start again.
    fn check_cookie(
        &self,
        state: &EndpointState,
        responder: &mut Responder,
        cookie: &Cookie,
    ) -> Result<(), Counter> {
        if cookies::is_valid(&self.acceptor.admission, responder, cookie, self.shard, state.cx.now) {
            return Ok(());
        }
        responder.answer(state, &ToClient::Deny(Denial::Retry))?;
        Err(Counter::DroppedBadCookie)
    }

    /// Why this shard takes no new connection now, if it does not.
    fn denial_for(&self, replaces_one: bool) -> Option<Denial> {
        if !self.acceptor.filter.admitting {
            Some(DenyReason::Draining.into())
        } else if replaces_one || !self.acceptor.slots.is_full() {
            None
        } else if self.acceptor.admission.free_slots().any(|free_slots| free_slots > 0) {
            Some(Denial::Retry)
        } else {
            Some(DenyReason::Full.into())
        }
    }

    fn exchange_key(&self, responder: &Responder) -> u64 {
        self.acceptor.admission.hash((responder.path.remote, responder.attempt))
    }

    fn reset_token(&self, path: &Path, FullId { id, tail }: FullId) -> ResetToken {
        self.acceptor.admission.reset_token(path.local, u128::from(id) << 64 | u128::from(tail))
    }

    /// Whoever holds a reset token can end its connection, so it is given out only by the one shard
    /// that would have that connection, and only if it does not.
    fn on_reset_probe(
        &self,
        state: &EndpointState,
        table: &mut Table,
        responder: &mut Responder,
        id: FullId,
    ) -> Result<(), Counter> {
        let shard = shard_of(id.id);
        if shard != self.shard && usize::from(shard) < self.acceptor.admission.shards() {
            return Err(Counter::DroppedUnknown);
        }
        let session = table.session(state.store.moved_slots.slot_of(id.id));
        if session.is_some_and(|session| session.server_id() == id && !session.connection.has_ended()) {
            return Ok(());
        }
        responder.answer(state, &ToClient::Reset(self.reset_token(responder.path, id)))?;
        state.cx.count(Counter::Resets);
        Ok(())
    }
}
