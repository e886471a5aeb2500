//! The client's side of the handshake, up to the agreement on an MTU.

use super::receive::Store;
use super::session::Session;
use super::wire::offline::{self, ToClient, ToServer};
use super::{EndpointState, largest_mtu};
use crate::base::datagram::{Outbox, Path};
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{Counter, DenyReason, Slot};
use crate::config::RakNetConfig;
use crate::protocol::dialer::{DialState, StoredCredentials};
use crate::queues::Payload;

const RESEND: Micros = 200 * MILLISECOND;
/// After this many unanswered rounds, a smaller MTU is tried beside the largest. That one is still
/// tried first, because the silence may be loss, or a server that has yet to start.
const FALLBACKS: [(u8, u16); 2] = [(5, 1200), (10, 576)];
/// Then the cookie may have expired, so it starts again.
const OPENING_ROUNDS: u8 = 15;

#[derive(Clone, Copy)]
enum Stage {
    Probing,
    Opening { cookie: Option<u32>, mtu: u16 },
}

pub(super) enum Outcome {
    Pending,
    /// With this MTU.
    Agreed(u16),
    Denied(DenyReason),
}

pub(crate) struct Dialer {
    dial: DialState,
    guid: u64,
    version: u8,
    stage: Stage,
    /// How often this stage's request has gone.
    rounds: u8,
}

impl Dialer {
    pub fn new(state: &mut EndpointState, path: Path, credentials: Payload) -> Self {
        Self {
            dial: DialState::new(state, path, StoredCredentials::Own(credentials)),
            guid: state.entropy.u64().unwrap_or(state.cx.now),
            version: state.config.raknet.preferred_version(),
            stage: Stage::Probing,
            rounds: 0,
        }
    }

    fn enter(&mut self, stage: Stage) -> Outcome {
        (self.stage, self.rounds, self.dial.send_at) = (stage, 0, 0);
        Outcome::Pending
    }

    /// An error is a drop's reason.
    pub(super) fn receive(
        &mut self,
        state: &EndpointState,
        path: &Path,
        answer: ToClient,
    ) -> Result<Outcome, Counter> {
        self.dial.check_sender(state, path, matches!(self.stage, Stage::Probing))?;
        let at_most = |limit: u16, mtu: u16| {
            Some(mtu.min(limit))
                .filter(|mtu| RakNetConfig::MTUS.contains(mtu))
                .ok_or(Counter::DroppedMalformed)
        };
        Ok(match (answer, self.stage) {
            (ToClient::Reply1 { cookie, mtu }, Stage::Probing) => {
                let mtu = at_most(largest_mtu(&state.config, path.remote), mtu)?;
                self.dial.path.remote = path.remote;
                self.enter(Stage::Opening { cookie, mtu })
            }
            (ToClient::WrongVersion(version), Stage::Probing) if version != self.version => {
                self.step_down_to(state, version)
            }
            (ToClient::Reply2 { is_encrypted: true, .. }, Stage::Opening { .. }) => {
                Outcome::Denied(DenyReason::WrongSecurity)
            }
            (ToClient::Reply2 { mtu, .. }, Stage::Opening { mtu: asked, .. }) => {
                Outcome::Agreed(at_most(asked, mtu)?)
            }
            // Some servers take a repeated request for a second client, when it is their reply that was lost.
            (ToClient::Refusal(offline::ALREADY_CONNECTED), Stage::Opening { mtu, .. })
                if self.rounds > 1 =>
            {
                Outcome::Agreed(mtu)
            }
            (ToClient::Refusal(id), _) => Outcome::Denied(offline::denial(id)),
            _ => return Err(Counter::DroppedDuplicate),
        })
    }

    /// Only downwards, so that no server can keep it going round.
    fn step_down_to(&mut self, state: &EndpointState, version: u8) -> Outcome {
        if state.config.raknet.version.is_some()
            || !RakNetConfig::VERSIONS.contains(&version)
            || version > self.version
        {
            return Outcome::Denied(DenyReason::WrongVersion);
        }
        self.version = version;
        self.enter(Stage::Probing)
    }

    pub(super) fn session(&self, state: &EndpointState, slot: Slot, mtu: u16) -> Session {
        let password = self.dial.decoded_credentials(&state.cx).hello;
        Session::requesting(&state.cx, slot, &self.dial.path, (self.guid, mtu), password)
    }

    fn send_round(&mut self, state: &EndpointState, outbox: &mut Outbox) -> Result<(), Counter> {
        let mut send = |request: ToServer| {
            state.send(outbox, &self.dial.path, |datagram| request.write(datagram, self.dial.path.remote))
        };
        if let Stage::Opening { cookie, mtu } = self.stage {
            return send(ToServer::Request2 { cookie, mtu, guid: self.guid });
        }
        let largest = largest_mtu(&state.config, self.dial.path.remote);
        let fallbacks = FALLBACKS
            .into_iter()
            .filter(|&(after, mtu)| self.rounds >= after && mtu < largest)
            .map(|(_, mtu)| mtu);
        [largest]
            .into_iter()
            .chain(fallbacks)
            .try_for_each(|mtu| send(ToServer::Request1 { version: self.version, mtu }))?;
        self.dial.path.remote = state.config.candidate_after(self.dial.path.remote);
        Ok(())
    }
}

impl crate::protocol::dialer::Dialer<Store> for Dialer {
    fn dial(&mut self) -> &mut DialState {
        &mut self.dial
    }

    fn transmit(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Option<Micros> {
        if state.cx.now >= self.dial.send_at {
            if matches!(self.stage, Stage::Opening { .. }) && self.rounds == OPENING_ROUNDS {
                self.enter(Stage::Probing);
            }
            self.send_round(state, outbox).ok()?;
            self.rounds = self.rounds.saturating_add(1);
            self.dial.resend_after(state.cx.now, RESEND, self.guid);
        }
        Some(self.dial.deadline())
    }
}
