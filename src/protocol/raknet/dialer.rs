//! The client's side of the handshake, up to the agreement on an MTU.

use super::receive::Store;
use super::session::Session;
use super::wire::offline::{self, ToClient, ToServer};
use super::{Env, MTUS, VERSIONS, largest_mtu};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Counter, DenyReason, Slot};
use crate::memory::Buffer;
use crate::protocol::dialling::Dialling;
use crate::time::{MILLISECOND, Micros};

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
    dialling: Dialling,
    guid: u64,
    version: u8,
    stage: Stage,
    /// How often this stage's request has gone.
    rounds: u8,
}

pub(super) fn denial(id: u8) -> DenyReason {
    match id {
        offline::FULL => DenyReason::Full,
        offline::ALREADY_CONNECTED => DenyReason::AlreadyConnected,
        offline::TOO_RECENT => DenyReason::SourceLimit,
        _ => DenyReason::Refused(id.into()),
    }
}

impl Dialer {
    pub fn new(env: &mut Env, path: Path, credentials: Buffer) -> Self {
        Self {
            dialling: Dialling::new(env, path, credentials),
            guid: env.entropy.u64().unwrap_or(env.cx.now),
            version: env.settings.raknet.preferred_version(),
            stage: Stage::Probing,
            rounds: 0,
        }
    }

    fn enter(&mut self, stage: Stage) -> Outcome {
        (self.stage, self.rounds, self.dialling.send_at) = (stage, 0, 0);
        Outcome::Pending
    }

    /// An error is a drop's reason.
    pub(super) fn receive(&mut self, env: &Env, path: &Path, answer: ToClient) -> Result<Outcome, Counter> {
        self.dialling.check_sender(env, path, matches!(self.stage, Stage::Probing))?;
        let at_most = |limit: u16, mtu: u16| {
            Some(mtu.min(limit)).filter(|mtu| MTUS.contains(mtu)).ok_or(Counter::DroppedMalformed)
        };
        Ok(match (answer, self.stage) {
            (ToClient::Reply1 { cookie, mtu }, Stage::Probing) => {
                let mtu = at_most(largest_mtu(&env.settings, path.remote), mtu)?;
                self.dialling.path.remote = path.remote;
                self.enter(Stage::Opening { cookie, mtu })
            }
            (ToClient::WrongVersion(version), Stage::Probing) if version != self.version => {
                self.step_down_to(env, version)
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
            (ToClient::Refusal(id), _) => Outcome::Denied(denial(id)),
            _ => return Err(Counter::DroppedDuplicate),
        })
    }

    /// Only downwards, so that no server can keep it going round.
    fn step_down_to(&mut self, env: &Env, version: u8) -> Outcome {
        if env.settings.raknet.version.is_some() || !VERSIONS.contains(&version) || version > self.version {
            return Outcome::Denied(DenyReason::WrongVersion);
        }
        self.version = version;
        self.enter(Stage::Probing)
    }

    pub(super) fn session(&self, env: &Env, slot: Slot, mtu: u16) -> Session {
        let password = self.dialling.introduction(&env.cx).hello;
        Session::requesting(&env.cx, slot, &self.dialling.path, (self.guid, mtu), password)
    }

    fn send_round(&mut self, env: &Env, outbox: &mut Outbox) -> Result<(), Counter> {
        let mut send = |request: ToServer| {
            env.send(outbox, &self.dialling.path, |datagram| {
                request.write(datagram, self.dialling.path.remote)
            })
        };
        if let Stage::Opening { cookie, mtu } = self.stage {
            return send(ToServer::Request2 { cookie, mtu, guid: self.guid });
        }
        let largest = largest_mtu(&env.settings, self.dialling.path.remote);
        let fallbacks = FALLBACKS
            .into_iter()
            .filter(|&(after, mtu)| self.rounds >= after && mtu < largest)
            .map(|(_, mtu)| mtu);
        [largest]
            .into_iter()
            .chain(fallbacks)
            .try_for_each(|mtu| send(ToServer::Request1 { version: self.version, mtu }))?;
        self.dialling.path.remote = env.settings.candidate_after(self.dialling.path.remote);
        Ok(())
    }
}

impl crate::protocol::wire::Dialer<Store> for Dialer {
    fn dialling(&mut self) -> &mut Dialling {
        &mut self.dialling
    }

    fn transmit(&mut self, env: &mut Env, outbox: &mut Outbox) -> Option<Micros> {
        if env.cx.now >= self.dialling.send_at {
            if matches!(self.stage, Stage::Opening { .. }) && self.rounds == OPENING_ROUNDS {
                self.enter(Stage::Probing);
            }
            self.send_round(env, outbox).ok()?;
            self.rounds = self.rounds.saturating_add(1);
            self.dialling.resend_after(env.cx.now, RESEND, self.guid);
        }
        Some(self.dialling.deadline())
    }
}
