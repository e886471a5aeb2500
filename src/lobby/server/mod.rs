//! The server's side: it knows connections, holds each to its rates, and passes it to its room.

mod admission;
mod desk;
mod guests;
mod resume;
mod table;
mod tables;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use super::limits::Rate;
use super::message::{Reply, Request};
use super::room::Application;
use super::{Limits, Refusal};
use crate::base::time::{MILLISECOND, Micros, SECOND, micros};
use crate::base::{ConnectionId, Delivery, SendError};
use crate::security::Entropy;
use admission::Admission;
pub use admission::JoinRequest;
pub use desk::Activity;
use desk::Desk;
use tables::{TableId, Tables};

/// How soon to try again when the host was full.
const RETRY: Micros = 10 * MILLISECOND;

/// A connection that has a user id, or has sent something.
#[derive(Default)]
struct Visitor {
    user_id: Option<u64>,
    user_data: Box<[u8]>,
    /// The room that it joined last, and the join's number.
    table: Option<TableId>,
    attempt: u8,
    chat_paid_until: Micros,
    requests_paid_until: Micros,
    pings_paid_until: Micros,
}

/// A server's rooms and their matches, for any games at once.
///
/// It allocates as rooms open and fill, so it belongs on a game thread and not in a handler on a shard.
///
/// ```no_run
/// use std::time::Duration;
/// use tickwire::{Config, Server, lobby::Lobby};
///
/// let mut server = Server::bind("127.0.0.1:7777", Config::default())?;
/// let (mut lobby, mut patience) = (Lobby::default(), Duration::ZERO);
/// loop {
///     let events = server.wait(patience)?;
///     patience = lobby.update(&mut server, events);
/// }
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct Lobby {
    visitors: HashMap<ConnectionId, Visitor>,
    tables: Tables,
    desk: Desk,
    admission: Admission,
    /// Each with its sender's time and its own arrival, to be answered as the answer leaves.
    pings: Vec<(ConnectionId, Micros, Micros)>,
    dropped: u64,
}

impl Default for Lobby {
    fn default() -> Self {
        Self::new(Limits::default())
    }
}

impl Lobby {
    /// A lobby with no rooms.
    pub fn new(limits: Limits) -> Self {
        Self::over(Desk::new(limits, Entropy::System))
    }

    /// For the simulator: its tickets come from the seed, so a run repeats to the byte and they
    /// protect nothing.
    pub fn seeded(limits: Limits, seed: u64) -> Self {
        Self::over(Desk::new(limits, Entropy::Seeded(fastrand::Rng::with_seed(seed))))
    }

    fn over(desk: Desk) -> Self {
        let (visitors, tables, pings) = Default::default();
        Self { visitors, tables, desk, admission: Box::new(|_| true), pings, dropped: 0 }
    }

    /// Sets the rule for who may enter which room, under which name. It is asked at every join, a
    /// return included, and a player whom it refuses gets [`Refusal::NotAllowed`]. By default all may.
    ///
    /// ```
    /// let mut lobby = tickwire::lobby::Lobby::default();
    /// // The matchmaker names each player's room in the token.
    /// lobby.admit_if(|join| join.room().as_bytes() == join.user_data());
    /// ```
    pub fn admit_if(&mut self, rule: impl FnMut(&JoinRequest) -> bool + Send + Sync + 'static) {
        self.admission = Box::new(rule);
    }

    /// The oldest activity that has not been taken. The last 1,024 are kept.
    pub fn next_activity(&mut self) -> Option<Activity> {
        self.desk.activities.pop_front()
    }

    /// How many rooms are open.
    pub fn rooms(&self) -> usize {
        self.tables.len()
    }

    /// How many messages were dropped for being malformed, out of turn or over a rate.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

/// # Without a host
///
/// [`update`](Self::update) is made of these. Times are on any one clock that never steps.
impl Lobby {
    /// Says whose a connection is, for its joins from here on. `update` takes that from the token
    /// in a `Connected` event, so call it for a connection that has been handed over, or whose
    /// player has logged in some other way.
    pub fn identify(&mut self, connection: ConnectionId, user_id: u64, user_data: &[u8]) {
        let visitor = self.visitors.entry(connection).or_default();
        (visitor.user_id, visitor.user_data) = (Some(user_id), user_data.into());
        self.desk.has_user_ids = true;
    }

    /// Takes a message from a member.
    pub fn receive(&mut self, arrived_at: Duration, from: ConnectionId, bytes: &[u8]) {
        let taken = Request::read(bytes).and_then(|request| self.dispatch(micros(arrived_at), from, request));
        self.dropped += u64::from(taken.is_none());
    }

    /// Forgets a connection that has ended. In mid-match, its seat is held.
    pub fn disconnect(&mut self, now: Duration, connection: ConnectionId) {
        self.part(micros(now), connection, true);
        self.visitors.remove(&connection);
        self.pings.retain(|&(from, ..)| from != connection);
        self.desk.forget(connection);
    }

    /// Fixes the ticks that are due, and passes each message to `send`. Returns how long it can be
    /// until the next call, if nothing comes: a second at most.
    pub fn transmit(
        &mut self,
        now: Duration,
        send: impl FnMut(ConnectionId, Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Duration {
        let now = micros(now);
        for (to, asked_at, received_at) in self.pings.drain(..) {
            self.desk.post(to, &Reply::Pong { asked_at, received_at, sent_at: now });
        }
        self.tables.update(now, &mut self.desk);
        for (connection, refusal) in self.desk.transmit(send) {
            self.part(now, connection, true);
            self.turn_away(connection, refusal);
        }
        let longest = if self.desk.has_mail() { RETRY } else { SECOND };
        Duration::from_micros(
            self.tables.next_deadline().map_or(longest, |due| due.saturating_sub(now).min(longest)),
        )
    }

    fn dispatch(&mut self, now: Micros, from: ConnectionId, request: Request) -> Option<()> {
        let (visitor, limits) = (self.visitors.entry(from).or_default(), &self.desk.limits);
        let is_admitted = match request {
            Request::Say(_) | Request::Whisper(..) => limits.chat.admits(now, &mut visitor.chat_paid_until),
            Request::Join(_) | Request::Ready { .. } | Request::Resume(_) => {
                limits.requests.admits(now, &mut visitor.requests_paid_until)
            }
            Request::Ping { .. } => Rate::PINGS.admits(now, &mut visitor.pings_paid_until),
            _ => true,
        };
        match request {
            Request::Join(application) => {
                let wish = if is_admitted { Ok(&application) } else { Err(Refusal::TooFast) };
                self.join(now, from, application.attempt, wish);
            }
            Request::JoinInVersion { attempt, .. } => {
                self.join(now, from, attempt, Err(Refusal::WrongVersion))
            }
            Request::Leave => self.part(now, from, false),
            Request::Ping { asked_at } => self.pings.extend(is_admitted.then_some((from, asked_at, now))),
            _ if !is_admitted => self.desk.post(from, &Reply::Refused(Refusal::TooFast)),
            _ => self.tables.visit(visitor.table?, &mut self.desk, |table, desk| {
                table.receive(now, from, request, desk)
            })??,
        }
        is_admitted.then_some(())
    }

    /// A join leaves the last room, whatever comes of it.
    fn join(&mut self, now: Micros, from: ConnectionId, attempt: u8, wish: Result<&Application, Refusal>) {
        self.part(now, from, false);
        let visitor = self.visitors.entry(from).or_default();
        let (user_id, user_data) = (visitor.user_id, &visitor.user_data);
        let joined = wish.and_then(|application| {
            let (room, name) = (&application.room.key(), &application.player);
            if !(self.admission)(&JoinRequest { connection: from, room, name, user_id, user_data }) {
                return Err(Refusal::NotAllowed);
            }
            let id = self.tables.find_or_open(application, &mut self.desk)?;
            let outcome = self
                .tables
                .visit(id, &mut self.desk, |table, desk| table.join(now, from, user_id, application, desk));
            outcome.unwrap_or(Err(Refusal::NotInRoom)).map(|()| id)
        });
        (visitor.table, visitor.attempt) = (joined.ok(), attempt);
        if let Err(refusal) = joined {
            self.turn_away(from, refusal);
        }
    }

    fn turn_away(&mut self, connection: ConnectionId, refusal: Refusal) {
        let attempt = self.visitors.get(&connection).map_or(0, |visitor| visitor.attempt);
        self.desk.post(connection, &Reply::Removed { attempt, refusal });
    }

    fn part(&mut self, now: Micros, connection: ConnectionId, may_return: bool) {
        if let Some(id) = self.visitors.get_mut(&connection).and_then(|visitor| visitor.table.take()) {
            self.tables
                .visit(id, &mut self.desk, |table, desk| table.part(now, connection, may_return, desk));
        }
    }
}

impl fmt::Debug for Lobby {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lobby").field("rooms", &self.rooms()).finish_non_exhaustive()
    }
}
