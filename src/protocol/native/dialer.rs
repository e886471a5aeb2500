//! The client's half of the handshake.

use super::Env;
use super::protection::{KeyCache, Protection, Salt};
use super::session::Agreement;
use super::wire::WireId;
use super::wire::handshake::{Attempt, Cookie, Denial, JoinBody, ToClient, ToServer, Unreadable, Verdict};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Counter, DenyReason};
use crate::memory::Buffer;
use crate::protocol::connection::Side;
use crate::protocol::dialling::Dialling;
use crate::security::noise::{self, Ephemeral, Initiator, Suite};
use crate::security::{Introduction, Security};
use crate::time::{MILLISECOND, Micros};

const FIRST_RESEND: Micros = 100 * MILLISECOND;
const LAST_RESEND: Micros = 250 * MILLISECOND;

enum Stage {
    Requesting,
    Offering { cookie: Cookie, ephemeral: Ephemeral, offer: noise::Message },
    Joining { cookie: Cookie, protection: Protection },
}

pub(super) enum Outcome {
    Pending,
    Connected(Agreement),
    Denied(DenyReason),
}

pub(crate) struct Dialer {
    dialling: Dialling,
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
    pub fn new(env: &mut Env, client_id: WireId, path: Path, credentials: Buffer) -> Self {
        Self {
            dialling: Dialling::new(env, path, credentials),
            // Without randomness the key exchange fails too, so a weak nonce protects nothing less.
            attempt: Attempt { client_id, nonce: env.entropy.u64().unwrap_or(env.cx.now) },
            stage: Stage::Requesting,
            resend_after: FIRST_RESEND,
        }
    }

    fn with_initiator<T>(&self, env: &Env, ephemeral: &Ephemeral, step: impl FnOnce(Initiator) -> T) -> T {
        let prologue = &self.attempt.prologue(env.settings.protocol_id);
        step(Initiator {
            cipher: env.settings.cipher,
            prologue,
            ephemeral,
            server: self.dialling.introduction(&env.cx).server_key,
        })
    }

    fn enter(&mut self, stage: Stage, send_at: Micros) {
        (self.stage, self.dialling.send_at, self.resend_after) = (stage, send_at, FIRST_RESEND);
    }

    /// An error is a drop's reason.
    pub(super) fn receive(
        &mut self,
        env: &mut Env,
        path: &Path,
        datagram: &mut [u8],
    ) -> Result<Outcome, Counter> {
        self.dialling.check_sender(env, path, matches!(self.stage, Stage::Requesting))?;
        if ToClient::addressee(datagram) != Some(self.attempt) {
            return Err(Counter::DroppedUnknown);
        }
        match (ToClient::parse(datagram, Salt::of(env.settings.protocol_id))?, &mut self.stage) {
            (ToClient::Deny(denial), _) => return Ok(self.on_denial(env, denial)),
            (ToClient::Cookie(cookie), Stage::Requesting) => {
                let stage = self.after_cookie(env, cookie).ok_or(Counter::DroppedBusy)?;
                self.dialling.path.remote = path.remote;
                self.enter(stage, env.cx.now);
            }
            (ToClient::KeyReply(reply), Stage::Offering { cookie, ephemeral, .. }) => {
                let (cookie, ephemeral) = (*cookie, ephemeral.clone());
                let secrets = self.with_initiator(env, &ephemeral, |initiator| initiator.finish(reply));
                let protection = secrets.map(|secrets| Protection::encrypted(&secrets, Side::Client));
                self.enter(
                    Stage::Joining { cookie, protection: protection.ok_or(Counter::DroppedCorrupt)? },
                    env.cx.now,
                );
            }
            (ToClient::Verdict, Stage::Joining { protection, .. }) => {
                let verdict = Verdict::open(datagram, protection).ok_or(Counter::DroppedCorrupt)?;
                return Ok(self.on_verdict(env, verdict));
            }
            _ => return Err(Counter::DroppedDuplicate),
        }
        Ok(Outcome::Pending)
    }

    fn after_cookie(&self, env: &mut Env, cookie: Cookie) -> Option<Stage> {
        if env.settings.security == Security::Checksum {
            let protection = Protection::checksum(env.settings.protocol_id, self.attempt.nonce, Side::Client);
            return Some(Stage::Joining { cookie, protection });
        }
        let ephemeral = Ephemeral::from_bytes(env.entropy.bytes()?);
        let offer = self.with_initiator(env, &ephemeral, |initiator| initiator.offer())?;
        Some(Stage::Offering { cookie, ephemeral, offer })
    }

    fn on_verdict(&mut self, env: &mut Env, verdict: Verdict) -> Outcome {
        let (peer_id, peer_window) = match verdict {
            Verdict::Accept { server_id, receive_window } => (server_id, receive_window),
            Verdict::Deny(denial) => return self.on_denial(env, denial),
        };
        let Stage::Joining { protection, .. } = std::mem::replace(&mut self.stage, Stage::Requesting) else {
            return Outcome::Pending;
        };
        let (path, local_id) = (self.dialling.path, self.attempt.client_id);
        Outcome::Connected(Agreement { side: Side::Client, path, local_id, peer_id, peer_window, protection })
    }

    fn on_denial(&mut self, env: &mut Env, denial: Denial) -> Outcome {
        match denial {
            // The key came from the token, so the token is what does not belong here.
            Denial::Final(DenyReason::WrongKey) if !self.dialling.introduction(&env.cx).token.is_empty() => {
                Outcome::Denied(DenyReason::TokenForeign)
            }
            Denial::Final(reason) => Outcome::Denied(reason),
            Denial::Retry => {
                self.attempt.nonce = env.entropy.u64().unwrap_or(env.cx.now);
                self.enter(Stage::Requesting, env.cx.now + FIRST_RESEND / 4);
                Outcome::Pending
            }
        }
    }

    fn write(&mut self, env: &Env, datagram: &mut [u8]) -> Option<usize> {
        let Introduction { server_key, hello, token } = self.dialling.introduction(&env.cx);
        let settings = &env.settings;
        match &mut self.stage {
            Stage::Requesting => {
                Some(ToServer::write_request(datagram, self.attempt, settings.protocol_id, settings.security))
            }
            Stage::Offering { cookie, offer, .. } => {
                let suite = Suite { cipher: settings.cipher, knows_server: server_key.is_some() };
                Some(ToServer::write_key_offer(
                    datagram,
                    Salt::of(settings.protocol_id),
                    self.attempt,
                    cookie,
                    suite,
                    offer,
                ))
            }
            Stage::Joining { cookie, protection } => {
                let body = JoinBody { receive_window: env.cx.rules.receive_window, hello, token };
                body.write(datagram, self.attempt, cookie, protection)
            }
        }
    }
}

impl crate::protocol::wire::Dialer<KeyCache> for Dialer {
    fn dialling(&mut self) -> &mut Dialling {
        &mut self.dialling
    }

    fn transmit(&mut self, env: &mut Env, outbox: &mut Outbox) -> Option<Micros> {
        if env.cx.now >= self.dialling.send_at {
            if let Some(len) = self.write(env, outbox.space()?) {
                env.cx.uplink.count_sent(len);
                outbox.commit(&self.dialling.path, len);
            }
            if matches!(self.stage, Stage::Requesting) {
                self.dialling.path.remote = env.settings.candidate_after(self.dialling.path.remote);
            }
            self.dialling.resend_after(env.cx.now, self.resend_after, self.attempt.nonce);
            self.resend_after = LAST_RESEND.min(self.resend_after * 3 / 2);
        }
        Some(self.dialling.deadline())
    }
}
