//! The server's half of the handshake. It keeps nothing for an address that has not echoed a
//! cookie, and gives a slot only to a client that has finished.

mod exchanges;
mod join;

use std::sync::Arc;

use exchanges::{Exchange, Exchanges, Progress};
use join::Joined;

use super::protection::Salt;
use super::wire::handshake::{Attempt, Cookie, Denial, ToClient, ToServer};
use super::wire::{IdScheme, VERSION};
use super::{EndpointState, Table};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::base::{Counter, DenyReason};
use crate::protocol::admission::{Acceptor, Admission, OwnAddresses};
use crate::security::Security;
use crate::security::noise::{self, Ephemeral, Suite};

const COOKIE_LIFETIME: Micros = 10 * SECOND;
/// How long cookies count towards a shard's load, for the clients that have not arrived yet.
const COOKIE_LOAD_TIME: Micros = 250 * MILLISECOND;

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
    ids: IdScheme,
    salt: Salt,
    /// By slot, and by the hash of the address and the attempt.
    joined: Box<[Joined]>,
    by_attempt: HashIndex,
    exchanges: Exchanges,
    own_addresses: Box<OwnAddresses>,
    /// The cookies that have lately named each shard.
    recent_cookies: Box<[u32]>,
    recent_cookies_until: Micros,
}

impl Listener {
    pub fn new(
        state: &EndpointState,
        admission: Arc<Admission>,
        ids: IdScheme,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            ids,
            salt: Salt::of(state.config.protocol_id),
            joined: memory.filled(state.cx.slots, Joined::default)?,
            by_attempt: HashIndex::new(state.cx.slots, hash_secret, memory)?,
            exchanges: Exchanges::new(state.config.security == Security::Encrypted, hash_secret, memory)?,
            own_addresses: Box::default(),
            recent_cookies: memory.filled(admission.free_slots().count(), || 0)?,
            recent_cookies_until: 0,
            acceptor: Acceptor::new(admission, ids.shard(), state.cx.slots, hash_secret, memory)?,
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
            ToServer::Request { version, protocol_id, security } => {
                let answer = self.answer_request(state, responder, (version, protocol_id, security));
                responder.answer_under(state, protocol_id, &answer)
            }
            ToServer::KeyOffer { cookie, suite, message } => {
                self.on_key_offer(state, responder, &cookie, suite, message)
            }
            ToServer::Join { cookie } => self.on_join(state, table, responder, &cookie, datagram),
            ToServer::AddressProbe => {
                self.own_addresses.on_challenge(attempt.nonce).then_some(()).ok_or(Counter::DroppedUnknown)
            }
        }
    }

    fn answer_request(
        &mut self,
        state: &EndpointState,
        responder: &Responder,
        request: (u8, u64, Option<Security>),
    ) -> ToClient<'static> {
        let reason = match request {
            (version, ..) if version != VERSION => DenyReason::WrongVersion,
            (_, protocol_id, _) if protocol_id != state.config.protocol_id => DenyReason::WrongProtocolId,
            (.., security) if security != Some(state.config.security) => DenyReason::WrongSecurity,
            _ if !self.acceptor.filter.admitting => DenyReason::Draining,
            _ => {
                let (client, issued_at) = (responder.path.remote, state.cx.now);
                let shard =
                    self.acceptor.admission.shard_of(client).unwrap_or_else(|| self.least_loaded(issued_at));
                let mac = self.acceptor.admission.cookie_mac(client, (responder.attempt, shard, issued_at));
                return ToClient::Cookie(Cookie { shard, issued_at, mac });
            }
        };
        ToClient::Deny(reason.into())
    }

    fn least_loaded(&mut self, now: Micros) -> u8 {
        if now >= self.recent_cookies_until {
            self.recent_cookies.fill(0);
            self.recent_cookies_until = now + COOKIE_LOAD_TIME;
        }
        let room = |(shard, free_slots): (usize, u32)| {
            (free_slots > 0, i64::from(free_slots) - i64::from(self.recent_cookies[shard]), shard)
        };
        let shard =
            self.acceptor.admission.free_slots().enumerate().map(room).max().map_or(0, |(.., shard)| shard);
        self.recent_cookies[shard] = self.recent_cookies[shard].saturating_add(1);
        shard as u8
    }

    /// A bad cookie may be honest, from before a restart, so its sender is told to start again.
    fn check_cookie(
        &self,
        state: &EndpointState,
        responder: &mut Responder,
        cookie: &Cookie,
    ) -> Result<(), Counter> {
        let mac = self
            .acceptor
            .admission
            .cookie_mac(responder.path.remote, (responder.attempt, cookie.shard, cookie.issued_at));
        let fresh = state.cx.now.saturating_sub(cookie.issued_at) < COOKIE_LIFETIME;
        if mac == cookie.mac && fresh && cookie.shard == self.ids.shard() {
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

    fn on_key_offer(
        &mut self,
        state: &EndpointState,
        responder: &mut Responder,
        cookie: &Cookie,
        suite: Suite,
        offer: &[u8],
    ) -> Result<(), Counter> {
        if state.config.security != Security::Encrypted {
            return Err(Counter::DroppedMalformed);
        }
        self.check_cookie(state, responder, cookie)?;
        let key = self.exchange_key(responder);
        match self.exchanges.find(key).map(|exchange| &exchange.progress) {
            Some(Progress::Answered { reply, .. }) => {
                return responder.answer(state, &ToClient::KeyReply(reply));
            }
            Some(Progress::Refused) => {
                return responder.answer(state, &ToClient::Deny(DenyReason::WrongKey.into()));
            }
            Some(Progress::Offered(..) | Progress::Over) => return Err(Counter::DroppedDuplicate),
            None => {}
        }
        let client = responder.path.remote;
        let replaces_one =
            self.acceptor.slots.find(client).is_some_and(|slot| self.acceptor.slots.get(slot).occupied);
        if let Some(denial) = self.denial_for(replaces_one) {
            return responder.answer(state, &ToClient::Deny(denial));
        } else if !self.acceptor.within_rate(client.ip(), state.cx.now) {
            return Err(Counter::DroppedRateLimited);
        }
        let progress = Progress::Offered(suite, offer.try_into().map_err(|_| Counter::DroppedMalformed)?);
        let exchange = Exchange { path: *responder.path, attempt: responder.attempt, progress };
        self.exchanges.push(key, exchange, state.cx.now).then_some(()).ok_or(Counter::DroppedBusy)
    }

    pub fn has_work(&self) -> bool {
        self.exchanges.has_unanswered()
    }

    /// Does one pass's share of the key agreements, so that many handshakes do not delay the players.
    pub fn agree_keys(&mut self, state: &mut EndpointState, outbox: &mut Outbox) {
        for _ in 0..self.acceptor.admission.rules.handshakes_per_pass {
            if outbox.is_full() || !self.has_work() {
                return;
            }
            let Some(ephemeral) = state.entropy.bytes().map(Ephemeral::from_bytes) else { return };
            let Some(Exchange { path, attempt, progress }) = self.exchanges.next_unanswered() else { return };
            let Progress::Offered(suite, offer) = progress else { continue };
            let prologue = attempt.prologue(state.config.protocol_id);
            let agreed = noise::respond(*suite, &prologue, (&self.acceptor.admission.key, &ephemeral), offer);
            let answer = agreed
                .as_ref()
                .map_or(ToClient::Deny(DenyReason::WrongKey.into()), |(reply, _)| ToClient::KeyReply(reply));
            // The outbox had space, so this cannot fail.
            let _ = Responder { path, attempt: *attempt, outbox }.answer(state, &answer);
            *progress = agreed.map_or(Progress::Refused, |(reply, secrets)| Progress::Answered {
                reply,
                secrets,
                at: state.cx.now,
            });
        }
    }
}
