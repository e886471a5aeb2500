//! The client's half of the handshake.

use super::EndpointState;
use super::protection::{KeyCache, Protection, Salt};
use super::session::SessionParams;
use super::wire::WireId;
use super::wire::handshake::{Attempt, Cookie, Denial, JoinBody, ToClient, ToServer, Unreadable, Verdict};
use crate::base::datagram::{Outbox, Path};
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{Counter, DenyReason};
use crate::protocol::connection::Side;
use crate::protocol::dialer::DialState;
use crate::queues::Payload;
use crate::security::noise::{self, Ephemeral, Initiator, Suite};
use crate::security::{DecodedCredentials, Security};

const FIRST_RESEND: Micros = 100 * MILLISECOND;
const LAST_RESEND: Micros = 250 * MILLISECOND;

enum Stage {
    Requesting,
    Offering { cookie: Cookie, ephemeral: Ephemeral, offer: noise::Message },
    Joining { cookie: Cookie, protection: Protection },
}

pub(super) enum Outcome {
    Pending,
    Connected(SessionParams),
    Denied(DenyReason),
}

pub(crate) struct Dialer {
    dial: DialState,
    attempt: Attempt,
    stage: Stage,
    resend_after: Micros,
}

impl From<Unreadable> for Counter {
    fn from(unreadable: Unreadable) -> Self {
        match unreadable {
            Unreadable::Malformed => Self::DroppedMalformed,
            Unreadable::Corrupt => Self::DroppedCorrupt,
        }
    }
}

impl Dialer {
    pub fn new(state: &mut EndpointState, client_id: WireId, path: Path, credentials: Payload) -> Self {
        Self {
            dial: DialState::new(state, path, credentials),
            // Without randomness the key exchange fails too, so a weak nonce protects nothing less.
            attempt: Attempt { client_id, nonce: state.entropy.u64().unwrap_or(state.cx.now) },
            stage: Stage::Requesting,
            resend_after: FIRST_RESEND,
        }
    }

    fn with_initiator<T>(
        &self,
        state: &EndpointState,
        ephemeral: &Ephemeral,
        step: impl FnOnce(Initiator) -> T,
    ) -> T {
        let prologue = &self.attempt.prologue(state.config.protocol_id);
        step(Initiator {
            cipher: state.config.cipher,
            prologue,
            ephemeral,
            server: self.dial.decoded_credentials(&state.cx).server_key,
        })
    }

    fn enter(&mut self, stage: Stage, send_at: Micros) {
        (self.stage, self.dial.send_at, self.resend_after) = (stage, send_at, FIRST_RESEND);
    }

    /// An error is a drop's reason.
    pub(super) fn receive(
        &mut self,
        state: &mut EndpointState,
        path: &Path,
        datagram: &mut [u8],
    ) -> Result<Outcome, Counter> {
        self.dial.check_sender(state, path, matches!(self.stage, Stage::Requesting))?;
        if ToClient::addressee(datagram) != Some(self.attempt) {
            return Err(Counter::DroppedUnknown);
        }
        match (ToClient::parse(datagram, Salt::of(state.config.protocol_id))?, &mut self.stage) {
            (ToClient::Deny(denial), _) => return Ok(self.on_denial(state, denial)),
            (ToClient::Cookie(cookie), Stage::Requesting) => {
                let stage = self.after_cookie(state, cookie).ok_or(Counter::DroppedBusy)?;
                self.dial.path.remote = path.remote;
                self.enter(stage, state.cx.now);
            }
            (ToClient::KeyReply(reply), Stage::Offering { cookie, ephemeral, .. }) => {
                let (cookie, ephemeral) = (*cookie, ephemeral.clone());
                let secrets = self.with_initiator(state, &ephemeral, |initiator| initiator.finish(reply));
                let protection = secrets.map(|secrets| Protection::encrypted(&secrets, Side::Client));
                self.enter(
                    Stage::Joining { cookie, protection: protection.ok_or(Counter::DroppedCorrupt)? },
                    state.cx.now,
                );
            }
            (ToClient::Verdict, Stage::Joining { protection, .. }) => {
                let verdict = Verdict::open(datagram, protection).ok_or(Counter::DroppedCorrupt)?;
                return Ok(self.on_verdict(state, verdict));
            }
            _ => return Err(Counter::DroppedDuplicate),
        }
        Ok(Outcome::Pending)
    }

    fn after_cookie(&self, state: &mut EndpointState, cookie: Cookie) -> Option<Stage> {
        if state.config.security == Security::Checksum {
            let protection = Protection::checksum(state.config.protocol_id, self.attempt.nonce, Side::Client);
            return Some(Stage::Joining { cookie, protection });
        }
        let ephemeral = Ephemeral::from_bytes(state.entropy.bytes()?);
        let offer = self.with_initiator(state, &ephemeral, |initiator| initiator.offer())?;
        Some(Stage::Offering { cookie, ephemeral, offer })
    }

    fn on_verdict(&mut self, state: &mut EndpointState, verdict: Verdict) -> Outcome {
        let (peer_id, peer_window) = match verdict {
            Verdict::Accept { server_id, receive_window } => (server_id, receive_window),
            Verdict::Deny(denial) => return self.on_denial(state, denial),
        };
        let Stage::Joining { protection, .. } = std::mem::replace(&mut self.stage, Stage::Requesting) else {
            return Outcome::Pending;
        };
        let (path, local_id) = (self.dial.path, self.attempt.client_id);
        Outcome::Connected(SessionParams {
            side: Side::Client,
            path,
            local_id,
            peer_id,
            peer_window,
            protection,
        })
    }

    fn on_denial(&mut self, state: &mut EndpointState, denial: Denial) -> Outcome {
        match denial {
            // The key came from the token, so the token is what does not belong here.
            Denial::Final(DenyReason::WrongKey)
                if !self.dial.decoded_credentials(&state.cx).token.is_empty() =>
            {
                Outcome::Denied(DenyReason::TokenForeign)
            }
            Denial::Final(reason) => Outcome::Denied(reason),
            Denial::Retry => {
                self.attempt.nonce = state.entropy.u64().unwrap_or(state.cx.now);
                self.enter(Stage::Requesting, state.cx.now + FIRST_RESEND / 4);
                Outcome::Pending
            }
        }
    }

    fn write(&mut self, state: &EndpointState, datagram: &mut [u8]) -> Option<usize> {
        let DecodedCredentials { server_key, hello, token } = self.dial.decoded_credentials(&state.cx);
        let config = &state.config;
        match &mut self.stage {
            Stage::Requesting => {
                Some(ToServer::write_request(datagram, self.attempt, config.protocol_id, config.security))
            }
            Stage::Offering { cookie, offer, .. } => {
                let suite = Suite { cipher: config.cipher, knows_server: server_key.is_some() };
                Some(ToServer::write_key_offer(
                    datagram,
                    Salt::of(config.protocol_id),
                    self.attempt,
                    cookie,
                    suite,
                    offer,
                ))
            }
            Stage::Joining { cookie, protection } => {
                let body = JoinBody { receive_window: state.cx.rules.receive_window, hello, token };
                body.write(datagram, self.attempt, cookie, protection)
            }
        }
    }
}

impl crate::protocol::dialer::Dialer<KeyCache> for Dialer {
    fn dial(&mut self) -> &mut DialState {
        &mut self.dial
    }

    fn transmit(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Option<Micros> {
        if state.cx.now >= self.dial.send_at {
            if let Some(len) = self.write(state, outbox.space()?) {
                state.cx.count_datagram_sent(len);
                outbox.commit(&self.dial.path, len);
            }
            if matches!(self.stage, Stage::Requesting) {
                self.dial.path.remote = state.config.candidate_after(self.dial.path.remote);
            }
            self.dial.resend_after(state.cx.now, self.resend_after, self.attempt.nonce);
            self.resend_after = LAST_RESEND.min(self.resend_after * 3 / 2);
        }
        Some(self.dial.deadline())
    }
}
