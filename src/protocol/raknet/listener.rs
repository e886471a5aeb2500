//! The server's side of pings and of the handshake, up to the connection request.

use std::net::SocketAddr;
use std::sync::Arc;

use super::half_open::{HalfOpen, HalfOpenTable};
use super::session::Session;
use super::wire::Datagram;
use super::wire::frame::Frame;
use super::wire::message::Message;
use super::wire::offline::{self, ToClient, ToServer};
use super::{EndpointState, Table, largest_mtu};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::base::time::{Micros, SECOND};
use crate::base::{Counter, DenyReason, DisconnectReason, Slot};
use crate::config::RakNetConfig;
use crate::protocol::admission::{Acceptor, Admission};
use crate::protocol::rate_limiter::RateLimiter;
use crate::security::MAX_HELLO;

/// A cookie is good for the rest of its epoch, and for the next.
const COOKIE_EPOCH: Micros = 10 * SECOND;
/// A pong is larger than its ping and goes to an unproved address, so a shard sends only so many.
const PONGS_PER_SECOND: u32 = 10_000;

pub(super) struct Listener {
    pub acceptor: Acceptor,
    guid: u64,
    half_open_table: HalfOpenTable,
    /// Slots, by their clients' guids.
    by_guid: HashIndex,
    pongs: RateLimiter,
}

fn refusal(reason: DenyReason) -> ToClient<'static> {
    ToClient::Refusal(if reason == DenyReason::SourceLimit { offline::TOO_RECENT } else { offline::FULL })
}

fn live_session(table: &mut Table, slot: Option<Slot>) -> Option<&mut Session> {
    table.session(slot?).filter(|session| !session.connection.has_ended())
}

impl Listener {
    pub fn new(
        state: &EndpointState,
        admission: Arc<Admission>,
        shard: u8,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            guid: state
                .config
                .raknet
                .guid
                .unwrap_or_else(|| admission.cookie_mac(([0; 4], 0).into(), "guid")),
            half_open_table: HalfOpenTable::new(state.cx.slots, hash_secret, memory)?,
            by_guid: HashIndex::new(state.cx.slots, hash_secret, memory)?,
            pongs: RateLimiter::default(),
            acceptor: Acceptor::new(admission, shard, state.cx.slots, hash_secret, memory)?,
        })
    }

    /// An error is a drop's reason.
    #[inline]
    pub fn receive(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        path: &Path,
        bytes: &[u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        let Some(datagram) = Datagram::parse(bytes) else {
            let request =
                ToServer::parse(bytes, state.config.raknet.cookies).ok_or(Counter::DroppedMalformed)?;
            return self.on_offline(state, table, path, request, outbox);
        };
        let session = self.acceptor.slots.find(path.remote).and_then(|slot| table.session(slot));
        match session {
            Some(session) if !session.connection.has_ended() => {
                session.connection.path.next_hop = path.next_hop;
                session.receive(state, datagram, bytes.len())
            }
            ended => match self.half_open_of(path.remote, state.cx.now) {
                Some(half_open) => self
                    .on_connection_request(state, table, (path, half_open), &datagram, outbox)?
                    .receive(state, datagram, bytes.len()),
                None => ended.ok_or(Counter::DroppedUnknown)?.receive(state, datagram, bytes.len()),
            },
        }
    }

    fn half_open_of(&self, client: SocketAddr, now: Micros) -> Option<HalfOpen> {
        self.half_open_table.find(self.acceptor.admission.hash(client), client, now)
    }

    fn answer(
        &self,
        state: &EndpointState,
        path: &Path,
        answer: ToClient,
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        if matches!(answer, ToClient::Refusal(_) | ToClient::WrongVersion(_)) {
            state.cx.count(Counter::Denials);
        }
        state.send(outbox, path, |datagram| answer.write(datagram, self.guid, path.remote))
    }

    fn on_offline(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        path: &Path,
        request: ToServer,
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        let (client, config) = (path.remote, &state.config.raknet);
        if self.acceptor.blocks(client.ip()) {
            return Err(Counter::DroppedBlocked);
        }
        let agreed = |mtu: u16| {
            Some(mtu.min(largest_mtu(&state.config, client)))
                .filter(|mtu| RakNetConfig::MTUS.contains(mtu))
                .ok_or(Counter::DroppedMalformed)
        };
        let answer = match request {
            ToServer::Ping { time, only_if_open } => {
                self.admit_ping(client, only_if_open, state.cx.now)?;
                ToClient::Pong { time, reply: &self.acceptor.filter.ping_reply }
            }
            ToServer::Request1 { version, .. } if !config.speaks(version) => {
                ToClient::WrongVersion(config.preferred_version())
            }
            ToServer::Request1 { mtu, .. } => ToClient::Reply1 {
                cookie: config.cookies.then(|| self.cookie(table, client, state.cx.now)),
                mtu: agreed(mtu)?,
            },
            ToServer::Request2 { cookie, mtu, guid } => {
                let half_open = HalfOpen {
                    client,
                    guid,
                    mtu: agreed(mtu)?,
                    expires_at: state.cx.now + state.config.connect_timeout,
                };
                self.on_request2(state, table, half_open, cookie)?
            }
        };
        self.answer(state, path, answer, outbox)
    }

    fn admit_ping(&mut self, client: SocketAddr, only_if_open: bool, now: Micros) -> Result<(), Counter> {
        if only_if_open && self.acceptor.denial_for(client).is_some() {
            return Err(Counter::DroppedBusy);
        }
        let is_admitted = self.acceptor.within_rate(client.ip(), now)
            && self.pongs.admit(now, PONGS_PER_SECOND, SECOND / 10);
        is_admitted.then_some(()).ok_or(Counter::DroppedRateLimited)
    }

    /// It is bound to whoever has the address now, so a replay of an older one replaces nobody.
    fn cookie(&self, table: &mut Table, client: SocketAddr, now: Micros) -> u32 {
        let entry = live_session(table, self.acceptor.slots.find(client)).map(|session| session.client_guid);
        self.acceptor.admission.cookie_mac(client, (entry, now / COOKIE_EPOCH)) as u32
    }

    fn on_request2(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        half_open: HalfOpen,
        cookie: Option<u32>,
    ) -> Result<ToClient<'static>, Counter> {
        let (HalfOpen { client, guid, mtu, .. }, now) = (half_open, state.cx.now);
        if cookie.is_some_and(|cookie| {
            [now, now.saturating_sub(COOKIE_EPOCH)]
                .iter()
                .all(|&then| cookie != self.cookie(table, client, then))
        }) {
            return Err(Counter::DroppedBadCookie);
        }
        if let Some(HalfOpen { mtu, .. }) =
            self.half_open_of(client, now).filter(|earlier| earlier.guid == guid)
        {
            return Ok(ToClient::Reply2 { mtu, is_encrypted: false });
        } else if !self.acceptor.within_rate(client.ip(), now) {
            return Err(Counter::DroppedRateLimited);
        }
        let owner_of_guid = live_session(table, self.by_guid.find(guid).map(|slot| slot as Slot));
        if self.half_open_table.has_guid(guid, now)
            || owner_of_guid.is_some_and(|session| session.connection.path.remote != client)
        {
            return Ok(ToClient::Refusal(offline::ALREADY_CONNECTED));
        }
        let mut session = live_session(table, self.acceptor.slots.find(client));
        // A cookie shows that the address's owner has come back. Without one, or with the same guid, this may be
        // a late copy. So the client has to go on asking until the connection that is there has stopped answering.
        if session
            .as_mut()
            .is_some_and(|old| (cookie.is_none() || old.client_guid == guid) && !old.is_gone(now, guid))
        {
            return Err(Counter::DroppedBusy);
        }
        let entry = session.map(|session| session.connection.slot);
        if let Some(slot) = entry.filter(|_| self.acceptor.filter.admitting) {
            table.end(state, slot, DisconnectReason::Replaced);
            self.acceptor.vacate(slot);
        }
        if let Some(reason) = self.acceptor.denial_for(client) {
            return Ok(refusal(reason));
        }
        self.half_open_table.insert(self.acceptor.admission.hash(client), half_open);
        Ok(ToClient::Reply2 { mtu, is_encrypted: false })
    }

    /// Gives an invited client a session, if this datagram has its connection request.
    fn on_connection_request<'t>(
        &mut self,
        state: &mut EndpointState,
        table: &'t mut Table,
        (path, half_open): (&Path, HalfOpen),
        datagram: &Datagram,
        outbox: &mut Outbox,
    ) -> Result<&'t mut Session, Counter> {
        let (time, password) = connection_request(datagram).ok_or(Counter::DroppedUnknown)?;
        if self.acceptor.blocks(path.remote.ip()) {
            return Err(Counter::DroppedBlocked);
        }
        let too_long = (password.len() > MAX_HELLO).then_some(ToClient::Refusal(offline::FAILED));
        if let Some(refusal) = too_long.or(self.acceptor.denial_for(path.remote).map(refusal)) {
            self.answer(state, path, refusal, outbox)?;
            return Err(Counter::DroppedBusy);
        }
        let slot = self.acceptor.slots.next_free().ok_or(Counter::DroppedBusy)?;
        let [peer_info, request_info] = self
            .acceptor
            .allocate_peer_infos((&mut state.cx, slot), password, &[])
            .ok_or(Counter::DroppedBusy)?;
        if self.acceptor.assign_slot(path.remote).is_none() {
            [peer_info, request_info]
                .into_iter()
                .flatten()
                .for_each(|buffer| state.cx.events.pool.free(slot, buffer));
            return Err(Counter::DroppedBusy);
        }
        self.half_open_table.remove(self.acceptor.admission.hash(path.remote));
        if let Some(earlier) = self.by_guid.find(half_open.guid) {
            self.by_guid.remove(earlier);
        }
        self.by_guid.insert(slot as usize, half_open.guid);
        let session =
            table.install(state, slot, |state| Session::for_request(&state.cx, slot, path, &half_open, time));
        session.connection.peer_info = peer_info;
        if self.acceptor.admission.rules.needs_approval {
            session.connection.request(&mut state.cx, &state.config, request_info);
        } else {
            self.on_approval(state, session, Ok(()));
        }
        Ok(session)
    }

    pub fn on_approval(&self, state: &EndpointState, session: &mut Session, verdict: Result<(), DenyReason>) {
        match verdict {
            Ok(()) => session.accept(state.cx.now),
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
