//! The last step of a handshake: from a Join to a connection, or to a sealed denial.

use std::net::SocketAddr;

use super::exchanges::Progress;
use super::{Listener, Responder};
use crate::base::datagram::{Outbox, Path};
use crate::base::{Counter, DenyReason, DisconnectReason, Slot};
use crate::protocol::admission::{Ownership, PeerInfos, ValidToken};
use crate::protocol::connection::Side;
use crate::protocol::native::protection::Protection;
use crate::protocol::native::session::{Session, SessionParams};
use crate::protocol::native::wire::handshake::{
    Attempt, Cookie, Denial, JoinBody, ToClient, ToServer, Verdict, VerdictPacket,
};
use crate::protocol::native::{EndpointState, Table};
use crate::queues::RecvBuffer;
use crate::security::Security;

/// The handshake that a slot was last given to.
#[derive(Default)]
pub(super) struct Joined {
    attempt: Attempt,
    cookie_issued_at: u64,
    /// The answer to repeat to a repeated Join. Empty while the game has not decided.
    verdict: VerdictPacket,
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
        if let Some(Joined { verdict, .. }) = self.find_attempt(responder) {
            return if verdict.is_empty() {
                Err(Counter::DroppedDuplicate)
            } else {
                responder.repeat(state, verdict)
            };
        }
        // Opened before the cookie is judged, so that a damaged copy does not restart a handshake.
        let opened = self
            .protection_for(state, responder)
            .map(|mut protection| JoinBody::open(datagram, &mut protection).map(|body| (body, protection)));
        let opened = opened.transpose()?;
        self.check_cookie(state, responder, cookie)?;
        let earlier = self.acceptor.slots.find(responder.path.remote);
        // Only a handshake that began later may replace a connection. Anything else is a replay.
        let is_replay =
            earlier.is_some_and(|slot| self.joined[slot as usize].cookie_issued_at >= cookie.issued_at);
        let Some((body, mut protection)) = opened.filter(|_| !is_replay) else {
            responder.answer(state, &ToClient::Deny(Denial::Retry))?;
            return Err(Counter::DroppedUnknown);
        };
        let replaced = earlier.filter(|&slot| self.acceptor.slots.get(slot).occupied);
        match self.admit(state, table, responder, &body, replaced) {
            Ok((slot, [peer_info, request_info])) => {
                let params = SessionParams {
                    side: Side::Server,
                    path: *responder.path,
                    local_id: self.ids.id(slot, state.cx.events.generation(slot)),
                    peer_id: responder.attempt.client_id,
                    peer_window: body.receive_window,
                    protection,
                };
                let session = table.install(state, slot, |state| Session::new(state, slot, params));
                session.connection.peer_info = peer_info;
                self.assign_slot(state, session, request_info, responder, cookie);
                Ok(())
            }
            Err(JoinError::Dropped(reason)) => Err(reason),
            Err(JoinError::Denied(denial)) => {
                state.cx.count(Counter::Denials);
                responder.repeat(state, &Verdict::Deny(denial).seal(responder.attempt, &mut protection))
            }
        }
    }

    /// What this very handshake got, wherever its client is now.
    fn find_attempt(&self, responder: &Responder) -> Option<&Joined> {
        let slot = self.by_attempt.find(self.exchange_key(responder))?;
        Some(&self.joined[slot]).filter(|joined| {
            joined.attempt == responder.attempt
                && self.acceptor.slots.get(slot as Slot).joined_from == responder.path.remote
        })
    }

    /// `None` if the key exchange has been overwritten, or never happened.
    fn protection_for(&self, state: &EndpointState, responder: &Responder) -> Option<Protection> {
        if state.config.security == Security::Checksum {
            return Some(Protection::checksum(
                state.config.protocol_id,
                responder.attempt.nonce,
                Side::Server,
            ));
        }
        match &self.exchanges.find(self.exchange_key(responder))?.progress {
            Progress::Answered { secrets, .. } => Some(Protection::encrypted(secrets, Side::Server)),
            _ => None,
        }
    }

    /// Runs every check, and spends the token last, when nothing else can fail.
    fn admit(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        responder: &mut Responder,
        body: &JoinBody,
        replaced: Option<Slot>,
    ) -> Result<(Slot, PeerInfos), JoinError> {
        let client = responder.path.remote;
        let token =
            self.acceptor.filter.check_token(&self.acceptor.admission, body.token, state.unix_time)?;
        if let Some(token) = &token {
            self.check_address(state, responder, token.address)?;
        }
        if let Some(denial) = self.denial_for(replaced.is_some()) {
            return Err(JoinError::Denied(denial));
        }
        // With encryption the key offer has been counted.
        if state.config.security == Security::Checksum
            && !self.acceptor.within_rate(client.ip(), state.cx.now)
        {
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
            .allocate_peer_infos(&mut state.cx, body.hello, contents)
            .ok_or(JoinError::Dropped(Counter::DroppedBusy))?;
        if let Err(reason) = self.enter(state, responder, token.as_ref()) {
            peer_infos.into_iter().flatten().for_each(|buffer| state.cx.events.free(buffer));
            return Err(reason.into());
        }
        Ok((slot, peer_infos))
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
                    ToServer::write_address_probe(buffer, self.salt, self.ids.shard(), challenge)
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
            self.acceptor.admission.spend_token(token.nonce, token.expires_at, state.unix_time)
        });
        spent.inspect_err(|_| self.acceptor.admission.leave_source(responder.path.remote))
    }

    fn assign_slot(
        &mut self,
        state: &mut EndpointState,
        session: &mut Session,
        request_info: Option<RecvBuffer>,
        responder: &mut Responder,
        cookie: &Cookie,
    ) {
        let (key, slot) = (self.exchange_key(responder), session.connection.slot as usize);
        self.exchanges.finish(key);
        self.by_attempt.insert(slot, key);
        self.joined[slot] = Joined {
            attempt: responder.attempt,
            cookie_issued_at: cookie.issued_at,
            verdict: VerdictPacket::new(),
        };
        self.acceptor.slots.occupy(responder.path.remote);
        if self.acceptor.admission.rules.needs_approval {
            session.connection.request(&mut state.cx, request_info);
        } else {
            self.on_approval(state, session, Ok(()), responder.outbox);
        }
    }

    /// Tells a client whether it is admitted, and opens its session if it is.
    pub fn on_approval(
        &mut self,
        state: &mut EndpointState,
        session: &mut Session,
        outcome: Result<(), DenyReason>,
        outbox: &mut Outbox,
    ) {
        let verdict = match outcome {
            Ok(()) => {
                Verdict::Accept { server_id: session.local_id, receive_window: state.cx.rules.receive_window }
            }
            Err(reason) => Verdict::Deny(reason.into()),
        };
        let joined = &mut self.joined[session.connection.slot as usize];
        joined.verdict = verdict.seal(joined.attempt, &mut session.protection);
        // If the outbox is full, the client's next Join fetches the verdict.
        let _ = Responder { path: &session.connection.path, attempt: joined.attempt, outbox }
            .repeat(state, &joined.verdict);
        if outcome.is_ok() {
            session.connection.open(&mut state.cx);
        }
    }
}
