//! The last step of a handshake: from a Join to a connection, or to a sealed denial.

use std::net::SocketAddr;

use super::exchanges::Progress;
use super::request::UNPROVED_PER_SECOND;
use super::{Listener, Responder, cookies};
use crate::base::bytes::Reader;
use crate::base::datagram::{Outbox, Path};
use crate::base::{Counter, DenyReason, DisconnectReason, Slot};
use crate::protocol::admission::{Ownership, PeerInfos, ValidToken};
use crate::protocol::connection::{Phase, Side};
use crate::protocol::native::handshake::Handshake;
use crate::protocol::native::protection::Protection;
use crate::protocol::native::session::Session;
use crate::protocol::native::wire::denial::Denial;
use crate::protocol::native::wire::handshake::{Attempt, Cookie, ToClient, ToServer};
use crate::protocol::native::wire::parameters::Parameters;
use crate::protocol::native::wire::sealed::{JoinBody, Verdict, open_withdraw};
use crate::protocol::native::wire::{FullId, WireId, wire_id};
use crate::protocol::native::{EndpointState, Table};
use crate::security::Security;

/// The handshake that a slot was last given to.
#[derive(Default)]
pub(super) struct Joined {
    pub attempt: Attempt,
    pub cookie_issued_at: u64,
}

/// An authenticated Join.
struct Applicant<'a> {
    body: JoinBody<'a>,
    parameters: Parameters,
    /// Its handshake has been counted against its source.
    is_counted: bool,
    /// The slot that its address had last.
    earlier: Option<Slot>,
}

/// What an admitted client gets.
struct Admitted {
    slot: Slot,
    peer_infos: PeerInfos,
    token: Option<[u8; 12]>,
    user_id: Option<u64>,
}

/// Why an authenticated Join gets no slot.
enum JoinError {
    Denied(Denial),
    /// It is left for the client to send again.
    Dropped(Counter),
}

impl From<DenyReason> for JoinError {
    fn from(reason: DenyReason) -> Self {
        Self::Denied(reason.into())
    }
}

impl Listener {
    pub(super) fn on_join(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        responder: &mut Responder,
        cookie: &Cookie,
        datagram: &mut [u8],
    ) -> Result<(), Counter> {
        if let Some(slot) = self.find_attempt(responder) {
            return self.on_repeated_join(state, table, responder, slot);
        }
        // Opened before the cookie is judged, so that a damaged copy does not restart a handshake.
        let opened = self.protection_for(state, responder, cookie).map(|(mut protection, is_counted)| {
            JoinBody::open(datagram, &mut protection).map(|body| (body, protection, is_counted))
        });
        let opened = opened.transpose()?;
        self.check_cookie(state, responder, cookie)?;
        let earlier = self.acceptor.slots.find(responder.path.remote);
        // Only a handshake that began later may replace a connection. Anything else is a replay.
        let is_replay =
            earlier.is_some_and(|slot| self.joined[slot as usize].cookie_issued_at >= cookie.issued_at);
        let Some((body, mut protection, is_counted)) = opened.filter(|_| !is_replay) else {
            responder.answer(state, &ToClient::Deny(Denial::Retry))?;
            return Err(Counter::DroppedUnknown);
        };
        let parameters = Parameters::decode(body.parameters).ok_or(Counter::DroppedMalformed)?;
        let tail = state.entropy.u64().ok_or(Counter::DroppedBusy)?;
        let applicant = Applicant { body, parameters, is_counted, earlier };
        match self.admit(state, table, responder, &applicant) {
            Ok(Admitted { slot, peer_infos: [peer_info, request_info], token, user_id }) => {
                self.assign_slot(state, responder, (slot, cookie), token, is_counted);
                let server_id = FullId { id: self.id_for(state, slot), tail };
                let handshake = self.handshake(responder, server_id, &applicant.parameters, protection);
                let session = table.install(state, slot, |state| Session::new(state, slot, handshake));
                state.cx.set_peer_limits(slot, |stream| applicant.parameters.size_limit(stream));
                state.cx.stats.directory.set_user(slot, user_id);
                session.connection.peer_info = peer_info;
                if self.acceptor.admission.rules.needs_approval {
                    session.connection.request(&mut state.cx, &state.config, request_info);
                } else {
                    self.on_approval(state, session, Ok(()), responder.outbox);
                }
                Ok(())
            }
            Err(JoinError::Dropped(reason)) => Err(reason),
            Err(JoinError::Denied(denial)) => {
                // A late copy of the Join must not get in after its client has heard no.
                self.exchanges.finish(self.exchange_key(responder));
                state.cx.count(Counter::Denials);
                responder.repeat(state, &Verdict::Deny(denial).seal(responder.attempt, &mut protection))
            }
        }
    }

    /// Generations start at random, so that clients from before a restart seldom hit another's connection.
    fn id_for(&self, state: &EndpointState, slot: Slot) -> WireId {
        let first = self.acceptor.admission.hash(slot) as u32;
        wire_id(self.shard, slot, state.cx.events.generation(slot).wrapping_add(first))
    }

    fn handshake(
        &self,
        responder: &Responder,
        server_id: FullId,
        peer: &Parameters,
        protection: Protection,
    ) -> Handshake {
        Handshake {
            side: Side::Server,
            path: *responder.path,
            attempt: responder.attempt,
            server_id,
            reset_token: self.reset_token(responder.path, server_id),
            peer: peer.session,
            protection,
        }
    }

    /// The slot that this very handshake got, wherever its client is now.
    fn find_attempt(&self, responder: &Responder) -> Option<Slot> {
        let slot = self.by_attempt.find(self.exchange_key(responder))?;
        (self.joined[slot].attempt == responder.attempt).then_some(slot as Slot)
    }

    /// The client has not had its verdict, and shows that it is still waiting.
    fn on_repeated_join(
        &mut self,
        state: &EndpointState,
        table: &mut Table,
        responder: &mut Responder,
        slot: Slot,
    ) -> Result<(), Counter> {
        let session = table.session(slot).filter(|session| !session.connection.has_ended());
        let unconfirmed = match (session, self.verdicts.get(slot)) {
            (Some(session), _) if session.connection.is_confirmed() => return Err(Counter::DroppedDuplicate),
            (Some(session), _) if matches!(session.connection.phase, Phase::Requested { .. }) => {
                session.connection.last_received_at = state.cx.now;
                return Err(Counter::DroppedDuplicate);
            }
            (Some(session), Some(unconfirmed)) => {
                session.connection.last_received_at = state.cx.now;
                unconfirmed
            }
            (None, Some(unconfirmed)) if unconfirmed.is_denied => unconfirmed,
            _ => return responder.answer(state, &ToClient::Deny(Denial::Retry)),
        };
        responder.repeat(state, &unconfirmed.verdict)
    }

    /// The client has given up before it had its verdict.
    pub(super) fn on_withdraw(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        responder: &Responder,
        datagram: &mut [u8],
    ) -> Result<(), Counter> {
        let slot = self.find_attempt(responder).ok_or(Counter::DroppedUnknown)?;
        let session = table.session(slot).ok_or(Counter::DroppedUnknown)?;
        let close = open_withdraw(datagram, &mut session.protection)?;
        session.connection.end(&mut state.cx, close.reason());
        self.on_confirmed(slot);
        Ok(())
    }

    /// The client's handshake is over, so its token is used for good.
    pub fn on_confirmed(&mut self, slot: Slot) {
        if let Some(unconfirmed) = self.verdicts.get(slot) {
            unconfirmed.token = None;
        }
    }

    /// The keys for a Join, and whether its handshake has been counted against its source. `None` if the
    /// key exchange that made its cookie has been overwritten, was another process's, or never happened.
    fn protection_for(
        &mut self,
        state: &EndpointState,
        responder: &Responder,
        cookie: &Cookie,
    ) -> Option<(Protection, bool)> {
        if state.config.security == Security::Checksum {
            let (protocol_id, nonce) = (state.config.protocol_id, responder.attempt.nonce);
            return Some((Protection::checksum(protocol_id, nonce, Side::Server), false));
        }
        let exchange = self.exchanges.find(self.exchange_key(responder));
        let (exchange, _) = exchange.filter(|_| cookie.issued_at >= self.restored_at)?;
        match &exchange.progress {
            // A cookie that is not this server's may be damaged, which opening the Join will show.
            Progress::Answered { secrets, at, .. }
                if *at == cookie.issued_at
                    || !cookies::is_valid(
                        &self.acceptor.admission,
                        responder,
                        cookie,
                        self.shard,
                        state.cx.now,
                    ) =>
            {
                Some((Protection::encrypted(secrets, Side::Server), exchange.source.is_some()))
            }
            _ => None,
        }
    }

    /// Runs every check, and spends the token last, when nothing else can fail.
    fn admit(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        responder: &mut Responder,
        applicant: &Applicant,
    ) -> Result<Admitted, JoinError> {
        let (client, Applicant { body, earlier, .. }) = (responder.path.remote, applicant);
        let token =
            self.acceptor.filter.check_token(&self.acceptor.admission, body.token, state.unix_time)?;
        if let Some(token) = &token {
            self.check_address(state, responder, token.address)?;
        }
        applicant.parameters.check_channels(&state.cx.rules)?;
        let replaced = earlier.filter(|&slot| self.acceptor.slots.get(slot).occupied);
        if let Some(denial) = self.denial_for(replaced.is_some()) {
            return Err(JoinError::Denied(denial));
        }
        if !applicant.is_counted && !self.acceptor.within_rate(client.ip(), state.cx.now) {
            return Err(JoinError::Dropped(Counter::DroppedRateLimited));
        }
        if let Some(slot) = replaced {
            table.end(state, slot, DisconnectReason::Replaced);
            self.acceptor.vacate(slot);
        }
        let slot = self.acceptor.slots.next_free().ok_or(JoinError::Dropped(Counter::DroppedBusy))?;
        let contents = token.as_ref().map_or(&[][..], |token| &token.contents);
        let peer_infos = self
            .acceptor
            .allocate_peer_infos((&mut state.cx, slot), body.hello, contents)
            .ok_or(JoinError::Dropped(Counter::DroppedBusy))?;
        let unconfirmed = earlier.and_then(|slot| self.verdicts.get(slot)?.token);
        let unspent = token.as_ref().filter(|token| Some(token.nonce) != unconfirmed);
        if let Err(reason) = self.enter(state, responder, unspent) {
            peer_infos.into_iter().flatten().for_each(|buffer| state.cx.events.pool.free(slot, buffer));
            return Err(reason.into());
        }
        Ok(Admitted {
            slot,
            peer_infos,
            token: unspent.map(|token| token.nonce),
            user_id: Reader(contents).u64(),
        })
    }

    /// A token is good only on the server that its address leads to.
    fn check_address(
        &mut self,
        state: &EndpointState,
        responder: &mut Responder,
        named: SocketAddr,
    ) -> Result<(), JoinError> {
        let (admission, now) = (&self.acceptor.admission, state.cx.now);
        let ownership = match admission.has_address(named, responder.path.local) {
            Some(true) => Ownership::Own,
            Some(false) => Ownership::Foreign,
            None => self.own_addresses.check(named, now, admission.hash((named, now))),
        };
        match ownership {
            Ownership::Own => Ok(()),
            Ownership::Foreign => Err(DenyReason::TokenForeign.into()),
            Ownership::Unknown(challenge) => {
                let probe = |buffer: &mut [u8]| {
                    ToServer::write_address_probe(buffer, self.salt, self.shard, challenge)
                };
                state.send(responder.outbox, &Path::to(named), probe).map_err(JoinError::Dropped)?;
                Err(JoinError::Dropped(Counter::DroppedBusy))
            }
        }
    }

    fn enter(
        &self,
        state: &EndpointState,
        responder: &Responder,
        token: Option<&ValidToken>,
    ) -> Result<(), DenyReason> {
        if !self.acceptor.admission.enter_source(responder.path.remote) {
            return Err(DenyReason::SourceLimit);
        }
        let spent = token.map_or(Ok(()), |token| {
            self.acceptor.admission.spent_tokens.spend(token.nonce, token.expires_at, state.unix_time)
        });
        let admission = &self.acceptor.admission;
        spent.inspect_err(|_| admission.leave_source(admission.source_of(responder.path.remote)))
    }

    fn assign_slot(
        &mut self,
        state: &EndpointState,
        responder: &Responder,
        (slot, cookie): (Slot, &Cookie),
        unconfirmed_token: Option<[u8; 12]>,
        was_counted: bool,
    ) {
        let key = self.exchange_key(responder);
        self.exchanges.finish(key);
        if state.config.security == Security::Encrypted && !was_counted {
            self.unproved.refund(UNPROVED_PER_SECOND);
        }
        self.by_attempt.insert(slot as usize, key);
        self.joined[slot as usize] =
            Joined { attempt: responder.attempt, cookie_issued_at: cookie.issued_at };
        self.verdicts.begin(slot, unconfirmed_token);
        self.acceptor.slots.occupy(responder.path.remote);
    }

    /// Tells a client whether it is admitted, and opens its session if it is.
    pub fn on_approval(
        &mut self,
        state: &mut EndpointState,
        session: &mut Session,
        outcome: Result<(), DenyReason>,
        outbox: &mut Outbox,
    ) {
        let slot = session.connection.slot;
        let verdict = outcome.map_or_else(|reason| Verdict::Deny(reason.into()), |()| session.acceptance());
        let (attempt, token) =
            (self.joined[slot as usize].attempt, self.verdicts.get(slot).and_then(|old| old.token));
        let unconfirmed = self.verdicts.begin(slot, token.filter(|_| outcome.is_ok()));
        (unconfirmed.verdict, unconfirmed.is_denied) =
            (verdict.seal(attempt, &mut session.protection), outcome.is_err());
        // If the outbox is full, the client's next Join fetches the verdict.
        let _ =
            Responder { path: &session.connection.path, attempt, outbox }.repeat(state, &unconfirmed.verdict);
        if outcome.is_ok() {
            session.connection.open(&mut state.cx);
        }
    }
}
