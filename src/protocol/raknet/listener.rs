//! The server's side of pings and of the handshake, up to the connection request.

use std::net::SocketAddr;
use std::sync::Arc;

use super::invitations::{Invitation, Invitations};
use super::session::Session;
use super::wire::Datagram;
use super::wire::frame::Frame;
use super::wire::message::Message;
use super::wire::offline::{self, ToClient, ToServer};
use super::{Env, MTUS, Table, largest_mtu};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Counter, DenyReason, DisconnectReason, Slot};
use crate::memory::{Budget, HashIndex, OutOfMemory};
use crate::protocol::admission::{Admission, Porter};
use crate::protocol::throttle::Throttle;
use crate::security::MAX_HELLO;
use crate::time::{Micros, SECOND};

/// A cookie is good for the rest of its epoch, and for the next.
const COOKIE_EPOCH: Micros = 10 * SECOND;
/// A pong is larger than its ping and goes to an unproved address, so a shard sends only so many.
const PONGS_PER_SECOND: u32 = 10_000;

pub(super) struct Listener {
    pub porter: Porter,
    guid: u64,
    invitations: Invitations,
    /// Slots, by their clients' guids.
    by_guid: HashIndex,
    pongs: Throttle,
}

fn refusal(reason: DenyReason) -> ToClient<'static> {
    ToClient::Refusal(if reason == DenyReason::SourceLimit { offline::TOO_RECENT } else { offline::FULL })
}

fn live_session(table: &mut Table, slot: Option<Slot>) -> Option<&mut Session> {
    table.session(slot?).filter(|session| !session.connection.has_ended())
}

impl Listener {
    pub fn new(
        env: &Env,
        admission: Arc<Admission>,
        shard: u8,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            guid: env
                .settings
                .raknet
                .guid
                .unwrap_or_else(|| admission.cookie_mac(([0; 4], 0).into(), "guid") as u64),
            invitations: Invitations::new(env.cx.slots, hash_secret, budget)?,
            by_guid: HashIndex::new(env.cx.slots, hash_secret, budget)?,
            pongs: Throttle::default(),
            porter: Porter::new(admission, shard, env.cx.slots, hash_secret, budget)?,
        })
    }

    /// An error is a drop's reason.
    #[inline]
    pub fn receive(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        path: &Path,
        bytes: &[u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        let Some(datagram) = Datagram::parse(bytes) else {
            let request =
                ToServer::parse(bytes, env.settings.raknet.cookies).ok_or(Counter::DroppedMalformed)?;
            return self.on_offline(env, table, path, request, outbox);
        };
        let session = self.porter.seats.find(path.remote).and_then(|slot| table.session(slot));
        match session {
            Some(session) if !session.connection.has_ended() => session.receive(env, datagram, bytes.len()),
            ended => match self.invitation_of(path.remote, env.cx.now) {
                Some(invitation) => self
                    .on_invited(env, table, (path, invitation), &datagram, outbox)?
                    .receive(env, datagram, bytes.len()),
                None => ended.ok_or(Counter::DroppedUnknown)?.receive(env, datagram, bytes.len()),
            },
        }
    }

    fn invitation_of(&self, client: SocketAddr, now: Micros) -> Option<Invitation> {
        self.invitations.find(self.porter.admission.hash(client), client, now)
    }

    fn answer(&self, env: &Env, path: &Path, answer: ToClient, outbox: &mut Outbox) -> Result<(), Counter> {
        if matches!(answer, ToClient::Refusal(_) | ToClient::WrongVersion(_)) {
            env.cx.count(Counter::Denials);
        }
        env.send(outbox, path, |datagram| answer.write(datagram, self.guid, path.remote))
    }

    fn on_offline(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        path: &Path,
        request: ToServer,
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        let (client, settings) = (path.remote, &env.settings.raknet);
        if self.porter.blocks(client.ip()) {
            return Err(Counter::DroppedBlocked);
        }
        let agreed = |mtu: u16| {
            Some(mtu.min(largest_mtu(&env.settings, client)))
                .filter(|mtu| MTUS.contains(mtu))
                .ok_or(Counter::DroppedMalformed)
        };
        let answer = match request {
            ToServer::Ping { time, only_if_open } => {
                self.admit_ping(client, only_if_open, env.cx.now)?;
                ToClient::Pong { time, reply: &self.porter.guard.ping_reply }
            }
            ToServer::Request1 { version, .. } if !settings.speaks(version) => {
                ToClient::WrongVersion(settings.preferred_version())
            }
            ToServer::Request1 { mtu, .. } => ToClient::Reply1 {
                cookie: settings.cookies.then(|| self.cookie(table, client, env.cx.now)),
                mtu: agreed(mtu)?,
            },
            ToServer::Request2 { cookie, mtu, guid } => {
                let invitation = Invitation {
                    client,
                    guid,
                    mtu: agreed(mtu)?,
                    expires_at: env.cx.now + env.settings.connect_timeout,
                };
                self.invite(env, table, invitation, cookie)?
            }
        };
        self.answer(env, path, answer, outbox)
    }

    fn admit_ping(&mut self, client: SocketAddr, only_if_open: bool, now: Micros) -> Result<(), Counter> {
        if only_if_open && self.porter.obstacle(client).is_some() {
            return Err(Counter::DroppedBusy);
        }
        let is_admitted =
            self.porter.within_rate(client.ip(), now) && self.pongs.admit(now, PONGS_PER_SECOND, SECOND / 10);
        is_admitted.then_some(()).ok_or(Counter::DroppedRateLimited)
    }

    /// It is bound to whoever has the address now, so a replay of an older one replaces nobody.
    fn cookie(&self, table: &mut Table, client: SocketAddr, now: Micros) -> u32 {
        let occupant = live_session(table, self.porter.seats.find(client)).map(|session| session.client_guid);
        self.porter.admission.cookie_mac(client, (occupant, now / COOKIE_EPOCH)) as u32
    }

    fn invite(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        invitation: Invitation,
        cookie: Option<u32>,
    ) -> Result<ToClient<'static>, Counter> {
        let (Invitation { client, guid, mtu, .. }, now) = (invitation, env.cx.now);
        if cookie.is_some_and(|cookie| {
            [now, now.saturating_sub(COOKIE_EPOCH)]
                .iter()
                .all(|&then| cookie != self.cookie(table, client, then))
        }) {
            return Err(Counter::DroppedBadCookie);
        }
        let earlier = self.invitation_of(client, now);
        if let Some(Invitation { mtu, .. }) = earlier.filter(|earlier| earlier.guid == guid) {
            return Ok(ToClient::Reply2 { mtu, is_encrypted: false });
        } else if !self.porter.within_rate(client.ip(), now) {
            return Err(Counter::DroppedRateLimited);
        }
        let occupant =
            live_session(table, self.porter.seats.find(client)).map(|session| session.connection.slot);
        let has_twin = self.invitations.has_guid(guid, now)
            || live_session(table, self.by_guid.find(guid).map(|slot| slot as Slot)).is_some();
        // Only a cookie shows that it is the address's owner who has come back.
        if has_twin || cookie.is_none() && (occupant.is_some() || earlier.is_some()) {
            return Ok(ToClient::Refusal(offline::ALREADY_CONNECTED));
        }
        if let Some(slot) = occupant.filter(|_| self.porter.guard.admitting) {
            table.end(env, slot, DisconnectReason::Replaced);
            self.porter.vacate(slot);
        }
        if let Some(reason) = self.porter.obstacle(client) {
            return Ok(refusal(reason));
        }
        self.invitations.insert(self.porter.admission.hash(client), invitation);
        Ok(ToClient::Reply2 { mtu, is_encrypted: false })
    }

    /// Gives an invited client a session, if this datagram has its connection request.
    fn on_invited<'t>(
        &mut self,
        env: &mut Env,
        table: &'t mut Table,
        (path, invitation): (&Path, Invitation),
        datagram: &Datagram,
        outbox: &mut Outbox,
    ) -> Result<&'t mut Session, Counter> {
        let (time, password) = connection_request(datagram).ok_or(Counter::DroppedUnknown)?;
        if self.porter.blocks(path.remote.ip()) {
            return Err(Counter::DroppedBlocked);
        }
        let too_long = (password.len() > MAX_HELLO).then_some(ToClient::Refusal(offline::FAILED));
        if let Some(refusal) = too_long.or(self.porter.obstacle(path.remote).map(refusal)) {
            self.answer(env, path, refusal, outbox)?;
            return Err(Counter::DroppedBusy);
        }
        let [greeting, preview] =
            self.porter.claim_greetings(&mut env.cx, password, &[]).ok_or(Counter::DroppedBusy)?;
        let Some(slot) = self.porter.seat(path.remote) else {
            [greeting, preview].into_iter().flatten().for_each(|buffer| env.cx.uplink.release(buffer));
            return Err(Counter::DroppedBusy);
        };
        self.invitations.remove(self.porter.admission.hash(path.remote));
        self.by_guid.find(invitation.guid).into_iter().for_each(|earlier| self.by_guid.remove(earlier));
        self.by_guid.insert(slot as usize, invitation.guid);
        let session =
            table.install(env, slot, |env| Session::for_request(&env.cx, slot, path, &invitation, time));
        session.connection.greeting = greeting;
        if self.porter.admission.rules.needs_approval {
            session.connection.request(&mut env.cx, preview);
        } else {
            self.pronounce(env, session, Ok(()));
        }
        Ok(session)
    }

    pub fn pronounce(&self, env: &Env, session: &mut Session, verdict: Result<(), DenyReason>) {
        match verdict {
            Ok(()) => session.accept(env.cx.now),
            Err(DenyReason::Draining) => session.refuse(Message::Disconnect),
            Err(_) => session.refuse(Message::WrongPassword { guid: self.guid }),
        }
    }
}

/// Its time and its password.
fn connection_request<'a>(datagram: &Datagram<'a>) -> Option<(u64, &'a [u8])> {
    let Datagram::Data { frames, .. } = datagram else { return None };
    let request = |frame: Frame<'a>| match Message::parse(frame.bytes)? {
        Message::Request { time, password, .. } if frame.split.is_none() => Some((time, password)),
        _ => None,
    };
    frames.clone().find_map(request)
}
