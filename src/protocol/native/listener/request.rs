//! The first step of a handshake: from a Request to a Reply, or to a Cookie that must be echoed first.

use super::exchanges::{Exchange, Progress};
use super::{Listener, Responder, cookies};
use crate::base::bytes::Writer;
use crate::base::datagram::Outbox;
use crate::base::time::{Micros, SECOND};
use crate::base::{Counter, DenyReason};
use crate::protocol::native::EndpointState;
use crate::protocol::native::wire::VERSION;
use crate::protocol::native::wire::denial::Denial;
use crate::protocol::native::wire::handshake::{Cookie, FRAMING, Request, ToClient};
use crate::protocol::native::wire::parameters::MAX_PARAMETERS;
use crate::security::noise::{self, Ephemeral, Suite};
use crate::security::{IpPrefix, Security};

/// The key agreements that a shard does in a second for addresses that have proved nothing, which is
/// under 1% of its time. A handshake that finishes gives its share back, so only a flood spends them.
pub(super) const UNPROVED_PER_SECOND: u32 = 50;
/// How far they may run ahead of that rate: 200 handshakes that have not finished.
const UNPROVED_BURST: Micros = 4 * SECOND;

type PayloadBuffer = [u8; Cookie::LEN + MAX_PARAMETERS];

/// What a Reply says: the cookie for the Join, and this server's parameters.
fn reply_payload<'a>(buffer: &'a mut PayloadBuffer, cookie: Cookie, state: &EndpointState) -> &'a [u8] {
    let mut writer = Writer::new(buffer);
    cookie.write(&mut writer);
    let len = writer.bytes(&state.store.parameters).len();
    &buffer[..len]
}

pub(super) fn reply_payload_len(state: &EndpointState) -> usize {
    Cookie::LEN + state.store.parameters.len()
}

/// Whether a Reply of this length amplifies nothing.
fn may_get(request: &Request, reply_len: usize) -> bool {
    request.cookie.is_some() || FRAMING + reply_len <= request.len
}

impl Listener {
    pub(super) fn on_request(
        &mut self,
        state: &EndpointState,
        responder: &mut Responder,
        request: &Request,
    ) -> Result<(), Counter> {
        if let Some(reason) = self.check_request(state, request) {
            return responder.answer_under(state, request.protocol_id, &ToClient::Deny(reason.into()));
        }
        if let Some(cookie) = &request.cookie {
            self.check_cookie(state, responder, cookie)?;
        }
        let overhead = request.offer.map_or(0, |(suite, _)| suite.reply_overhead());
        match (state.config.security, request.offer) {
            (Security::Checksum, _) if may_get(request, reply_payload_len(state)) => {
                let cookie = self.placement.cookie_for(&self.acceptor.admission, responder, state.cx.now);
                responder.answer(state, &ToClient::Reply(reply_payload(&mut [0; _], cookie, state)))
            }
            (Security::Encrypted, Some(offer)) if may_get(request, overhead + reply_payload_len(state)) => {
                self.on_offer(state, responder, request, offer)
            }
            _ => self.ask_for_cookie(state, responder),
        }
    }

    fn check_request(&self, state: &EndpointState, request: &Request) -> Option<DenyReason> {
        if request.version != VERSION {
            Some(DenyReason::WrongVersion)
        } else if request.protocol_id != state.config.protocol_id {
            Some(DenyReason::WrongProtocolId)
        } else if request.security != Some(state.config.security) {
            Some(DenyReason::WrongSecurity)
        } else {
            (!self.acceptor.filter.admitting).then_some(DenyReason::Draining)
        }
    }

    fn ask_for_cookie(&mut self, state: &EndpointState, responder: &mut Responder) -> Result<(), Counter> {
        let cookie = self.placement.cookie_for(&self.acceptor.admission, responder, state.cx.now);
        responder.answer(state, &ToClient::Cookie(cookie))
    }

    fn on_offer(
        &mut self,
        state: &EndpointState,
        responder: &mut Responder,
        request: &Request,
        (suite, offer): (Suite, &[u8]),
    ) -> Result<(), Counter> {
        let (key, client, now) = (self.exchange_key(responder), responder.path.remote, state.cx.now);
        if let Some((exchange, reply)) = self.exchanges.find(key) {
            return repeat_answer(state, responder, request, &exchange.progress, reply);
        }
        let is_proved = request.cookie.is_some();
        let replaces_one =
            self.acceptor.slots.find(client).is_some_and(|slot| self.acceptor.slots.get(slot).occupied);
        let is_elsewhere =
            || self.acceptor.admission.shard_of(client).is_some_and(|shard| shard != self.shard);
        match self.denial_for(replaces_one) {
            _ if !is_proved && is_elsewhere() => return self.ask_for_cookie(state, responder),
            Some(Denial::Retry) if !is_proved => return self.ask_for_cookie(state, responder),
            Some(denial) => return responder.answer(state, &ToClient::Deny(denial)),
            None if !is_proved && !self.unproved.admit(now, UNPROVED_PER_SECOND, UNPROVED_BURST) => {
                return self.ask_for_cookie(state, responder);
            }
            // A forged address must not use up its owner's rate, so an unproved one is counted at its Join.
            None if is_proved && !self.acceptor.within_rate(client.ip(), now) => {
                return Err(Counter::DroppedRateLimited);
            }
            None => {}
        }
        let progress = Progress::Offered(suite, offer.try_into().map_err(|_| Counter::DroppedMalformed)?);
        let source = is_proved.then(|| self.acceptor.admission.hash(IpPrefix::from(client.ip())) as u32);
        let exchange = Exchange { path: *responder.path, attempt: responder.attempt, source, progress };
        self.exchanges.push(key, exchange, now).then_some(()).ok_or(Counter::DroppedBusy)
    }

    pub fn has_work(&self) -> bool {
        self.exchanges.has_unanswered()
    }

    /// Does one pass's share of the key agreements, so that many handshakes do not delay the players.
    pub fn agree_keys(&mut self, state: &mut EndpointState, outbox: &mut Outbox) {
        let (admission, now) = (&self.acceptor.admission, state.cx.now);
        for _ in 0..admission.rules.handshakes_per_pass {
            if outbox.is_full() || !self.exchanges.has_unanswered() {
                return;
            }
            let Some(ephemeral) = state.entropy.bytes().map(Ephemeral::from_bytes) else { return };
            let Some((exchange, reply)) = self.exchanges.next_unanswered() else { return };
            let Progress::Offered(suite, offer) = &exchange.progress else { continue };
            let mut responder = Responder { path: &exchange.path, attempt: exchange.attempt, outbox };
            let buffer = &mut [0; _];
            let payload = reply_payload(buffer, cookies::make(admission, &responder, self.shard, now), state);
            let prologue = exchange.attempt.prologue(state.config.protocol_id);
            let agreed =
                noise::respond(*suite, &prologue, (&admission.key, &ephemeral), (offer, payload), reply);
            let answer = match agreed {
                Some((len, _)) => ToClient::Reply(&reply[..len]),
                None => ToClient::Deny(DenyReason::WrongKey.into()),
            };
            // The outbox had space, so this cannot fail.
            let _ = responder.answer(state, &answer);
            exchange.progress = agreed.map_or(Progress::Refused, |(len, secrets)| Progress::Answered {
                reply_len: len as u16,
                secrets,
                at: now,
            });
        }
    }
}

fn repeat_answer(
    state: &EndpointState,
    responder: &mut Responder,
    request: &Request,
    progress: &Progress,
    reply: &[u8],
) -> Result<(), Counter> {
    match *progress {
        // The first request may have been for another suite, with a longer reply.
        Progress::Answered { reply_len, .. } if may_get(request, reply_len.into()) => {
            responder.answer(state, &ToClient::Reply(&reply[..reply_len.into()]))
        }
        Progress::Refused => responder.answer(state, &ToClient::Deny(DenyReason::WrongKey.into())),
        _ => Err(Counter::DroppedDuplicate),
    }
}
