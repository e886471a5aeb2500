//! The last step of a handshake: from a Join to a connection, or to a sealed denial.

use std::net::SocketAddr;

use super::exchanges::Progress;
use super::{Caller, Listener};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Counter, DenyReason, DisconnectReason, Slot};
use crate::memory::Buffer;
use crate::protocol::admission::{Greetings, Ownership, ValidToken};
use crate::protocol::connection::Side;
use crate::protocol::native::protection::Protection;
use crate::protocol::native::session::{Agreement, Session};
use crate::protocol::native::wire::handshake::{
    Attempt, Cookie, Denial, JoinBody, ToClient, ToServer, Verdict, VerdictPacket,
};
use crate::protocol::native::{Env, Table};
use crate::security::Security;

/// The handshake that a seat was last given to.
#[derive(Default)]
pub(super) struct Joined {
    attempt: Attempt,
    cookie_issued_at: u64,
    /// The answer to repeat to a repeated Join. Empty while the game has not decided.
    verdict: VerdictPacket,
}

/// Why a genuine Join gets no slot.
enum Setback {
    Denied(Denial),
    /// It is left for the client to send again.
    Dropped(Counter),
}

impl From<DenyReason> for Setback {
    fn from(reason: DenyReason) -> Self {
        Self::Denied(reason.into())
    }
}

impl Listener {
    pub(super) fn on_join(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        caller: &mut Caller,
        cookie: &Cookie,
        datagram: &mut [u8],
    ) -> Result<(), Counter> {
        if let Some(Joined { verdict, .. }) = self.find_attempt(caller) {
            return if verdict.is_empty() {
                Err(Counter::DroppedDuplicate)
            } else {
                caller.repeat(env, verdict)
            };
        }
        // Opened before the cookie is judged, so that a damaged copy does not restart a handshake.
        let opened = self
            .protection_for(env, caller)
            .map(|mut protection| JoinBody::open(datagram, &mut protection).map(|body| (body, protection)));
        let opened = opened.transpose()?;
        self.check_cookie(env, caller, cookie)?;
        let earlier = self.porter.seats.find(caller.path.remote);
        // Only a handshake that began later may replace a connection. Anything else is a replay.
        let is_replay =
            earlier.is_some_and(|slot| self.joined[slot as usize].cookie_issued_at >= cookie.issued_at);
        let Some((body, mut protection)) = opened.filter(|_| !is_replay) else {
            caller.answer(env, &ToClient::Deny(Denial::Retry))?;
            return Err(Counter::DroppedUnknown);
        };
        let replaced = earlier.filter(|&slot| self.porter.seats.get(slot).occupied);
        match self.admit(env, table, caller, &body, replaced) {
            Ok((slot, [greeting, preview])) => {
                let agreement = Agreement {
                    side: Side::Server,
                    path: *caller.path,
                    local_id: self.ids.id(slot, env.cx.uplink.generation(slot)),
                    peer_id: caller.attempt.client_id,
                    peer_window: body.receive_window,
                    protection,
                };
                let session = table.install(env, slot, |env| Session::new(env, slot, agreement));
                session.connection.greeting = greeting;
                self.seat(env, session, preview, caller, cookie);
                Ok(())
            }
            Err(Setback::Dropped(reason)) => Err(reason),
            Err(Setback::Denied(denial)) => {
                env.cx.count(Counter::Denials);
                caller.repeat(env, &Verdict::Deny(denial).seal(caller.attempt, &mut protection))
            }
        }
    }

    /// What this very handshake got, wherever its client is now.
    fn find_attempt(&self, caller: &Caller) -> Option<&Joined> {
        let slot = self.by_attempt.find(self.exchange_key(caller))?;
        Some(&self.joined[slot]).filter(|joined| {
            joined.attempt == caller.attempt
                && self.porter.seats.get(slot as Slot).joined_from == caller.path.remote
        })
    }

    /// `None` if the key exchange has been overwritten, or never happened.
    fn protection_for(&self, env: &Env, caller: &Caller) -> Option<Protection> {
        if env.settings.security == Security::Checksum {
            return Some(Protection::checksum(env.settings.protocol_id, caller.attempt.nonce, Side::Server));
        }
        match &self.exchanges.find(self.exchange_key(caller))?.progress {
            Progress::Answered { secrets, .. } => Some(Protection::encrypted(secrets, Side::Server)),
            _ => None,
        }
    }

    /// Runs every check, and spends the token last, when nothing else can fail.
    fn admit(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        caller: &mut Caller,
        body: &JoinBody,
        replaced: Option<Slot>,
    ) -> Result<(Slot, Greetings), Setback> {
        let client = caller.path.remote;
        let token = self.porter.guard.check_token(&self.porter.admission, body.token, env.unix_time)?;
        if let Some(token) = &token {
            self.check_address(env, caller, token.address)?;
        }
        if let Some(denial) = self.obstacle(replaced.is_some()) {
            return Err(Setback::Denied(denial));
        }
        // With encryption the key offer has been counted.
        if env.settings.security == Security::Checksum && !self.porter.within_rate(client.ip(), env.cx.now) {
            return Err(Setback::Dropped(Counter::DroppedRateLimited));
        }
        if let Some(slot) = replaced {
            table.end(env, slot, DisconnectReason::Replaced);
            self.porter.vacate(slot);
        }
        let slot = self.porter.seats.next_free().ok_or(Setback::Dropped(Counter::DroppedBusy))?;
        let contents = token.as_ref().map_or(&[][..], |token| &token.contents);
        let greetings = self
            .porter
            .claim_greetings(&mut env.cx, body.hello, contents)
            .ok_or(Setback::Dropped(Counter::DroppedBusy))?;
        if let Err(reason) = self.enter(env, caller, token.as_ref()) {
            greetings.into_iter().flatten().for_each(|buffer| env.cx.uplink.release(buffer));
            return Err(reason.into());
        }
        Ok((slot, greetings))
    }

    /// A token is good only on the server that its address leads to.
    fn check_address(&mut self, env: &Env, caller: &mut Caller, named: SocketAddr) -> Result<(), Setback> {
        let (admission, now) = (&self.porter.admission, env.cx.now);
        let ownership = match admission.has_address(named, caller.path.local) {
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
                env.send(caller.outbox, &Path::to(named), probe).map_err(Setback::Dropped)?;
                Err(Setback::Dropped(Counter::DroppedBusy))
            }
        }
    }

    fn enter(&self, env: &Env, caller: &Caller, token: Option<&ValidToken>) -> Result<(), DenyReason> {
        if !self.porter.admission.enter_source(caller.path.remote) {
            return Err(DenyReason::SourceLimit);
        }
        let spent = token.map_or(Ok(()), |token| {
            self.porter.admission.spend_token(token.nonce, token.expires_at, env.unix_time)
        });
        spent.inspect_err(|_| self.porter.admission.leave_source(caller.path.remote))
    }

    fn seat(
        &mut self,
        env: &mut Env,
        session: &mut Session,
        preview: Option<Buffer>,
        caller: &mut Caller,
        cookie: &Cookie,
    ) {
        let (key, slot) = (self.exchange_key(caller), session.connection.slot as usize);
        self.exchanges.finish(key);
        self.by_attempt.insert(slot, key);
        self.joined[slot] = Joined {
            attempt: caller.attempt,
            cookie_issued_at: cookie.issued_at,
            verdict: VerdictPacket::new(),
        };
        self.porter.seats.occupy(caller.path.remote);
        if self.porter.admission.rules.needs_approval {
            session.connection.request(&mut env.cx, preview);
        } else {
            self.pronounce(env, session, Ok(()), caller.outbox);
        }
    }

    /// Tells a client whether it is admitted, and opens its session if it is.
    pub fn pronounce(
        &mut self,
        env: &mut Env,
        session: &mut Session,
        outcome: Result<(), DenyReason>,
        outbox: &mut Outbox,
    ) {
        let verdict = match outcome {
            Ok(()) => {
                Verdict::Accept { server_id: session.local_id, receive_window: env.cx.rules.receive_window }
            }
            Err(reason) => Verdict::Deny(reason.into()),
        };
        let joined = &mut self.joined[session.connection.slot as usize];
        joined.verdict = verdict.seal(joined.attempt, &mut session.protection);
        // If the outbox is full, the client's next Join fetches the verdict.
        let _ = Caller { path: &session.connection.path, attempt: joined.attempt, outbox }
            .repeat(env, &joined.verdict);
        if outcome.is_ok() {
            session.connection.open(&mut env.cx);
        }
    }
}
