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
use super::{Env, Table};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Counter, DenyReason};
use crate::memory::{Budget, HashIndex, OutOfMemory};
use crate::protocol::admission::{Admission, OwnAddresses, Porter};
use crate::security::Security;
use crate::security::noise::{self, Ephemeral, Suite};
use crate::time::{MILLISECOND, Micros, SECOND};

const COOKIE_LIFETIME: Micros = 10 * SECOND;
/// How long cookies count towards a shard's load, for the clients that have not arrived yet.
const PROMISE_LIFETIME: Micros = 250 * MILLISECOND;

/// A handshake packet's sender, and the means to answer it.
struct Caller<'a> {
    path: &'a Path,
    attempt: Attempt,
    outbox: &'a mut Outbox,
}

impl Caller<'_> {
    fn send(&mut self, env: &Env, write: impl FnOnce(&mut [u8]) -> usize) -> Result<(), Counter> {
        env.send(self.outbox, self.path, write)
    }

    fn answer(&mut self, env: &Env, packet: &ToClient) -> Result<(), Counter> {
        self.answer_under(env, env.settings.protocol_id, packet)
    }

    fn answer_under(&mut self, env: &Env, protocol_id: u64, packet: &ToClient) -> Result<(), Counter> {
        if matches!(packet, ToClient::Deny(Denial::Final(_))) {
            env.cx.count(Counter::Denials);
        }
        let attempt = self.attempt;
        self.send(env, |datagram| packet.write(datagram, Salt::of(protocol_id), attempt))
    }

    fn repeat(&mut self, env: &Env, packet: &[u8]) -> Result<(), Counter> {
        self.send(env, |datagram| {
            datagram[..packet.len()].copy_from_slice(packet);
            packet.len()
        })
    }
}

pub(super) struct Listener {
    pub porter: Porter,
    ids: IdScheme,
    salt: Salt,
    /// By slot, and by the hash of the address and the attempt.
    joined: Box<[Joined]>,
    by_attempt: HashIndex,
    exchanges: Exchanges,
    own_addresses: Box<OwnAddresses>,
    /// The cookies that have lately named each shard.
    promises: Box<[u32]>,
    promises_until: Micros,
}

impl Listener {
    pub fn new(
        env: &Env,
        admission: Arc<Admission>,
        ids: IdScheme,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            ids,
            salt: Salt::of(env.settings.protocol_id),
            joined: budget.filled(env.cx.slots, Joined::default)?,
            by_attempt: HashIndex::new(env.cx.slots, hash_secret, budget)?,
            exchanges: Exchanges::new(env.settings.security == Security::Encrypted, hash_secret, budget)?,
            own_addresses: Box::default(),
            promises: budget.filled(admission.vacancies().count(), || 0)?,
            promises_until: 0,
            porter: Porter::new(admission, ids.shard(), env.cx.slots, hash_secret, budget)?,
        })
    }

    /// An error is a drop's reason.
    pub fn receive(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        path: &Path,
        datagram: &mut [u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        let (attempt, packet) = ToServer::parse(datagram, self.salt)?;
        // The port mapping that a probe comes through may be in a blocked network.
        if packet != ToServer::AddressProbe && self.porter.blocks(path.remote.ip()) {
            return Err(Counter::DroppedBlocked);
        }
        let caller = &mut Caller { path, attempt, outbox };
        match packet {
            ToServer::Request { version, protocol_id, security } => {
                let answer = self.answer_request(env, caller, (version, protocol_id, security));
                caller.answer_under(env, protocol_id, &answer)
            }
            ToServer::KeyOffer { cookie, suite, message } => {
                self.on_key_offer(env, caller, &cookie, suite, message)
            }
            ToServer::Join { cookie } => self.on_join(env, table, caller, &cookie, datagram),
            ToServer::AddressProbe => {
                self.own_addresses.on_challenge(attempt.nonce).then_some(()).ok_or(Counter::DroppedUnknown)
            }
        }
    }

    fn answer_request(
        &mut self,
        env: &Env,
        caller: &Caller,
        request: (u8, u64, Option<Security>),
    ) -> ToClient<'static> {
        let reason = match request {
            (version, ..) if version != VERSION => DenyReason::WrongVersion,
            (_, protocol_id, _) if protocol_id != env.settings.protocol_id => DenyReason::WrongProtocolId,
            (.., security) if security != Some(env.settings.security) => DenyReason::WrongSecurity,
            _ if !self.porter.guard.admitting => DenyReason::Draining,
            _ => {
                let (client, issued_at) = (caller.path.remote, env.cx.now);
                let shard =
                    self.porter.admission.home_of(client).unwrap_or_else(|| self.least_loaded(issued_at));
                let mac = self.porter.admission.cookie_mac(client, (caller.attempt, shard, issued_at));
                return ToClient::Cookie(Cookie { shard, issued_at, mac });
            }
        };
        ToClient::Deny(reason.into())
    }

    fn least_loaded(&mut self, now: Micros) -> u8 {
        if now >= self.promises_until {
            self.promises.fill(0);
            self.promises_until = now + PROMISE_LIFETIME;
        }
        let room = |(shard, vacancies): (usize, u32)| {
            (vacancies > 0, i64::from(vacancies) - i64::from(self.promises[shard]), shard)
        };
        let shard =
            self.porter.admission.vacancies().enumerate().map(room).max().map_or(0, |(.., shard)| shard);
        self.promises[shard] = self.promises[shard].saturating_add(1);
        shard as u8
    }

    /// A bad cookie may be honest, from before a restart, so its sender is told to start again.
    fn check_cookie(&self, env: &Env, caller: &mut Caller, cookie: &Cookie) -> Result<(), Counter> {
        let mac = self
            .porter
            .admission
            .cookie_mac(caller.path.remote, (caller.attempt, cookie.shard, cookie.issued_at));
        let fresh = env.cx.now.saturating_sub(cookie.issued_at) < COOKIE_LIFETIME;
        if mac == cookie.mac && fresh && cookie.shard == self.ids.shard() {
            return Ok(());
        }
        caller.answer(env, &ToClient::Deny(Denial::Retry))?;
        Err(Counter::DroppedBadCookie)
    }

    /// Why this shard takes no new connection now, if it does not.
    fn obstacle(&self, replaces_one: bool) -> Option<Denial> {
        if !self.porter.guard.admitting {
            Some(DenyReason::Draining.into())
        } else if replaces_one || !self.porter.seats.is_full() {
            None
        } else if self.porter.admission.vacancies().any(|vacancies| vacancies > 0) {
            Some(Denial::Retry)
        } else {
            Some(DenyReason::Full.into())
        }
    }

    fn exchange_key(&self, caller: &Caller) -> u64 {
        self.porter.admission.hash((caller.path.remote, caller.attempt))
    }

    fn on_key_offer(
        &mut self,
        env: &Env,
        caller: &mut Caller,
        cookie: &Cookie,
        suite: Suite,
        offer: &[u8],
    ) -> Result<(), Counter> {
        if env.settings.security != Security::Encrypted {
            return Err(Counter::DroppedMalformed);
        }
        self.check_cookie(env, caller, cookie)?;
        let key = self.exchange_key(caller);
        match self.exchanges.find(key).map(|exchange| &exchange.progress) {
            Some(Progress::Answered { reply, .. }) => return caller.answer(env, &ToClient::KeyReply(reply)),
            Some(Progress::Refused) => {
                return caller.answer(env, &ToClient::Deny(DenyReason::WrongKey.into()));
            }
            Some(Progress::Offered(..) | Progress::Over) => return Err(Counter::DroppedDuplicate),
            None => {}
        }
        let client = caller.path.remote;
        let replaces_one =
            self.porter.seats.find(client).is_some_and(|slot| self.porter.seats.get(slot).occupied);
        if let Some(denial) = self.obstacle(replaces_one) {
            return caller.answer(env, &ToClient::Deny(denial));
        } else if !self.porter.within_rate(client.ip(), env.cx.now) {
            return Err(Counter::DroppedRateLimited);
        }
        let progress = Progress::Offered(suite, offer.try_into().map_err(|_| Counter::DroppedMalformed)?);
        let exchange = Exchange { path: *caller.path, attempt: caller.attempt, progress };
        self.exchanges.push(key, exchange, env.cx.now).then_some(()).ok_or(Counter::DroppedBusy)
    }

    pub fn has_work(&self) -> bool {
        self.exchanges.has_unanswered()
    }

    /// Does one pass's share of the key agreements, so that a crowd does not hold up the players.
    pub fn agree_keys(&mut self, env: &mut Env, outbox: &mut Outbox) {
        for _ in 0..self.porter.admission.rules.handshakes_per_pass {
            if outbox.is_full() || !self.has_work() {
                return;
            }
            let Some(ephemeral) = env.entropy.bytes().map(Ephemeral::from_bytes) else { return };
            let Some(Exchange { path, attempt, progress }) = self.exchanges.next_unanswered() else { return };
            let Progress::Offered(suite, offer) = progress else { continue };
            let prologue = attempt.prologue(env.settings.protocol_id);
            let agreed = noise::respond(*suite, &prologue, (&self.porter.admission.key, &ephemeral), offer);
            let answer = agreed
                .as_ref()
                .map_or(ToClient::Deny(DenyReason::WrongKey.into()), |(reply, _)| ToClient::KeyReply(reply));
            // There was room, so this cannot fail.
            let _ = Caller { path, attempt: *attempt, outbox }.answer(env, &answer);
            *progress = agreed.map_or(Progress::Refused, |(reply, secrets)| Progress::Answered {
                reply,
                secrets,
                at: env.cx.now,
            });
        }
    }
}
