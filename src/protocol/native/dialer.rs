//! The client's half of the handshake.

use super::handshake::{CONFIRM_TIMEOUT, Handshake};
use super::protection::{Protection, Salt};
use super::wire::denial::Denial;
use super::wire::frame::Close;
use super::wire::handshake::{Attempt, BARE_REQUEST, Cookie, Request, ToClient};
use super::wire::parameters::{Parameters, REDIRECTED_FLAG};
use super::wire::sealed::{JoinBody, Verdict, write_withdraw};
use super::wire::{FullId, VERSION, WireId, slot_of};
use super::{EndpointState, Store};
use crate::base::bytes::Reader;
use crate::base::datagram::{Outbox, Path};
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{Counter, DenyReason, DisconnectReason};
use crate::config::WireConfig;
use crate::config::limits::{MAX_HANDSHAKE, MIN_DATAGRAM};
use crate::delivery::Context;
use crate::protocol::connection::Side;
use crate::protocol::dialer::{DialState, StoredCredentials};
use crate::security::noise::{self, Ephemeral, Initiator};
use crate::security::{DecodedCredentials, ResetToken, Security};

const FIRST_RESEND: Micros = 100 * MILLISECOND;
const LAST_RESEND: Micros = 250 * MILLISECOND;
/// A Join that is this late shows that the client has stood still. The server may have given it up
/// meanwhile, and then a verdict that waits in the socket is for a connection that is gone.
const MAX_LATENESS: Micros = CONFIRM_TIMEOUT - 3 * LAST_RESEND;
/// A request is padded to this much more than the client's own parameters. That makes room for the
/// reply of a server that has the same settings, or a few more.
const REQUEST_ROOM: usize = 256;
/// Of this many unanswered requests, one is bare.
const BARE_EVERY: u8 = 5;

/// The client's part of the key exchange. It is made when it is first sent, so that a swarm which
/// dials thousands at once spreads that work over passes.
type Offer = (Ephemeral, noise::Offer);

#[expect(clippy::large_enum_variant, reason = "a shard cannot box it")]
enum Stage {
    Requesting {
        cookie: Option<Cookie>,
        offer: Option<Offer>,
        tries: u8,
    },
    Joining {
        cookie: Cookie,
        protection: Protection,
        peer: Parameters,
        accepted: Option<(FullId, ResetToken)>,
    },
}

impl Stage {
    const FIRST: Self = Self::Requesting { cookie: None, offer: None, tries: 0 };
}

pub(super) enum Outcome {
    Pending,
    /// It goes on repeating its Join, which keeps its place at the server, until it is [finished](Dialer::finish).
    Accepted,
    Denied(DenyReason),
}

pub(crate) struct Dialer {
    pub(super) dial: DialState,
    attempt: Attempt,
    stage: Stage,
    resend_after: Micros,
}

/// A bare request, which any server answers with a cookie or a denial.
pub(crate) fn write_probe(config: &WireConfig, datagram: &mut [u8]) -> usize {
    let (protocol_id, security) = (config.protocol_id, Some(config.security));
    Request { version: VERSION, protocol_id, security, cookie: None, offer: None, len: BARE_REQUEST }
        .write(datagram, Attempt { client_id: WireId::default(), nonce: 0 })
}

fn initiator<'a>(state: &EndpointState, dial: &DialState, prologue: &'a [u8]) -> Initiator<'a> {
    Initiator {
        cipher: state.config.cipher,
        prologue,
        server: dial.decoded_credentials(&state.cx).server_key,
    }
}

impl Dialer {
    pub fn new(
        state: &mut EndpointState,
        client_id: WireId,
        path: Path,
        credentials: StoredCredentials,
    ) -> Self {
        Self {
            dial: DialState::new(state, path, credentials),
            // Without randomness the key exchange fails too, so a weak nonce protects nothing less.
            attempt: Attempt { client_id, nonce: state.entropy.u64().unwrap_or(state.cx.now) },
            stage: Stage::FIRST,
            resend_after: FIRST_RESEND,
        }
    }

    fn send_at(&mut self, time: Micros) {
        (self.dial.send_at, self.resend_after) = (time, FIRST_RESEND);
    }

    fn start_again(&mut self, state: &mut EndpointState, wait: Micros) {
        (self.attempt.nonce, self.stage) = (state.entropy.u64().unwrap_or(state.cx.now), Stage::FIRST);
        self.send_at(state.cx.now + wait);
    }

    fn start_again_if_late(&mut self, state: &mut EndpointState) {
        // A server keeps a redirected client's place for the whole timeout.
        let is_late = state.cx.now > self.dial.send_at + MAX_LATENESS && !self.dial.is_redirect();
        if is_late && matches!(self.stage, Stage::Joining { .. }) {
            self.start_again(state, 0);
        }
    }

    /// An error is a drop's reason.
    pub(super) fn receive(
        &mut self,
        state: &mut EndpointState,
        path: &Path,
        datagram: &mut [u8],
    ) -> Result<Outcome, Counter> {
        self.start_again_if_late(state);
        self.dial.check_sender(state, path, matches!(self.stage, Stage::Requesting { cookie: None, .. }))?;
        if ToClient::addressee(datagram) != Some(self.attempt) || self.dial.closed.is_some() {
            return Err(Counter::DroppedUnknown);
        }
        match (ToClient::parse(datagram, Salt::of(state.config.protocol_id))?, &mut self.stage) {
            (ToClient::Deny(denial), _) => return Ok(self.on_denial(state, denial)),
            (ToClient::Cookie(new), Stage::Requesting { cookie: cookie @ None, .. }) => *cookie = Some(new),
            (ToClient::Reply(reply), Stage::Requesting { .. }) => {
                self.stage = self.after_reply(state, reply)?
            }
            (ToClient::Verdict, Stage::Joining { protection, .. }) => {
                let verdict = Verdict::open(datagram, protection).ok_or(Counter::DroppedCorrupt)?;
                return Ok(self.on_verdict(state, verdict));
            }
            _ => return Err(Counter::DroppedDuplicate),
        }
        self.dial.path.remote = path.remote;
        self.send_at(state.cx.now);
        Ok(Outcome::Pending)
    }

    /// As [`receive`](Self::receive), for a client that is accepted and takes nothing but more copies of that.
    pub(super) fn receive_repeated_verdict(&mut self, datagram: &mut [u8]) -> Result<Outcome, Counter> {
        let Stage::Joining { protection, .. } = &mut self.stage else { return Err(Counter::DroppedUnknown) };
        match Verdict::open(datagram, protection) {
            Some(Verdict::Accept(..)) => Ok(Outcome::Accepted),
            _ => Err(Counter::DroppedDuplicate),
        }
    }

    fn after_reply(&self, state: &EndpointState, reply: &[u8]) -> Result<Stage, Counter> {
        let (protocol_id, buffer) = (state.config.protocol_id, &mut [0; MAX_HANDSHAKE]);
        let (payload, protection) = match (state.config.security, &self.stage) {
            (Security::Checksum, _) => {
                (reply, Protection::checksum(protocol_id, self.attempt.nonce, Side::Client))
            }
            (_, Stage::Requesting { offer: Some((ephemeral, _)), .. }) => {
                let (payload, secrets) = initiator(state, &self.dial, &self.attempt.prologue(protocol_id))
                    .finish(ephemeral, reply, buffer)
                    .ok_or(Counter::DroppedCorrupt)?;
                (payload, Protection::encrypted(&secrets, Side::Client))
            }
            _ => return Err(Counter::DroppedUnknown),
        };
        let mut reader = Reader(payload);
        let (cookie, peer) =
            Cookie::read(&mut reader).zip(Parameters::decode(reader.0)).ok_or(Counter::DroppedMalformed)?;
        Ok(Stage::Joining { cookie, protection, peer, accepted: None })
    }

    fn on_verdict(&mut self, state: &mut EndpointState, verdict: Verdict) -> Outcome {
        match (verdict, &mut self.stage) {
            (Verdict::Deny(denial), _) => {
                self.stage = Stage::FIRST;
                self.on_denial(state, denial)
            }
            (Verdict::Accept(server_id, reset_token), Stage::Joining { accepted, .. }) => {
                *accepted = Some((server_id, reset_token));
                Outcome::Accepted
            }
            (Verdict::Accept(..), Stage::Requesting { .. }) => Outcome::Pending,
        }
    }

    pub(super) fn is_accepted(&self) -> bool {
        matches!(self.stage, Stage::Joining { accepted: Some(_), .. })
    }

    /// What a session needs, if the server has accepted it.
    pub(super) fn finish(&mut self, cx: &Context) -> Option<Handshake> {
        let Stage::Joining { protection, peer, accepted: Some((server_id, reset_token)), .. } =
            std::mem::replace(&mut self.stage, Stage::FIRST)
        else {
            return None;
        };
        cx.set_peer_limits(slot_of(self.attempt.client_id), |stream| peer.size_limit(stream));
        let (path, attempt, peer) = (self.dial.path, self.attempt, peer.session);
        Some(Handshake { side: Side::Client, path, attempt, server_id, reset_token, peer, protection })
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
                self.start_again(state, FIRST_RESEND / 4);
                Outcome::Pending
            }
        }
    }

    fn write_request(&mut self, state: &mut EndpointState, datagram: &mut [u8]) -> Option<usize> {
        let Stage::Requesting { cookie, offer, tries } = &mut self.stage else { return None };
        let (protocol_id, security) = (state.config.protocol_id, state.config.security);
        let prologue = self.attempt.prologue(protocol_id);
        let initiator = initiator(state, &self.dial, &prologue);
        if security == Security::Encrypted && offer.is_none() {
            let ephemeral = Ephemeral::from_bytes(state.entropy.bytes()?);
            *offer = initiator.offer(&ephemeral).map(|message| (ephemeral, message));
        }
        *tries = (*tries + 1) % BARE_EVERY;
        // Silence may be that of a server whose version takes no longer request.
        let is_bare = *tries == 0 && cookie.is_none();
        let offer = offer.as_ref().filter(|_| !is_bare).map(|(_, message)| (initiator.suite(), &message[..]));
        let len = if is_bare {
            BARE_REQUEST
        } else {
            MIN_DATAGRAM.min(REQUEST_ROOM + state.store.parameters.len())
        };
        let request =
            Request { version: VERSION, protocol_id, security: Some(security), cookie: *cookie, offer, len };
        Some(request.write(datagram, self.attempt))
    }

    fn write(&mut self, state: &mut EndpointState, datagram: &mut [u8]) -> Option<usize> {
        let Stage::Joining { cookie, protection, .. } = &mut self.stage else {
            return self.write_request(state, datagram);
        };
        let DecodedCredentials { hello, token, .. } = self.dial.decoded_credentials(&state.cx);
        let mut parameters = state.store.parameters.clone();
        parameters.extend(REDIRECTED_FLAG.into_iter().filter(|_| self.dial.is_redirect()));
        JoinBody { hello, token, parameters: &parameters }.write(datagram, self.attempt, cookie, protection)
    }
}

impl crate::protocol::dialer::Dialer<Store> for Dialer {
    fn dial(&mut self) -> &mut DialState {
        &mut self.dial
    }

    fn transmit(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Option<Micros> {
        self.start_again_if_late(state);
        if state.cx.now >= self.dial.send_at {
            if let Some(len) = self.write(state, outbox.space()?) {
                state.cx.count_datagram_sent(len);
                outbox.commit(&self.dial.path, len);
            }
            if matches!(self.stage, Stage::Requesting { cookie: None, .. }) && !self.dial.is_redirect() {
                self.dial.path.remote = state.config.candidate_after(self.dial.path.remote);
            }
            self.dial.resend_after(state.cx.now, self.resend_after, self.attempt.nonce);
            self.resend_after = LAST_RESEND.min(self.resend_after * 3 / 2);
        }
        Some(self.dial.deadline())
    }

    fn write_withdraw(&mut self, reason: DisconnectReason, datagram: &mut [u8]) -> Option<usize> {
        let Stage::Joining { cookie, protection, .. } = &mut self.stage else { return None };
        write_withdraw(datagram, (self.attempt, cookie), Close::of(reason), protection)
    }
}
