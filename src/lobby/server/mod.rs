//! The server's side of the lobby. It tracks connections, applies their rate limits, and routes their
//! requests to their rooms.

mod activity;
mod client;
mod context;
mod join_request;
mod open_room;
mod open_rooms;
mod players;
mod replies;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use super::limits::Limits;
use super::message::{Reply, Request};
use super::refusal::Refusal;
use super::room::JoinParams;
use crate::base::time::{MILLISECOND, Micros, SECOND, micros};
use crate::security::Entropy;
use crate::{ConnectionId, Delivery, SendError};
pub use activity::Activity;
use client::LobbyClient;
use context::LobbyContext;
use join_request::JoinFilter;
pub use join_request::JoinRequest;
use open_rooms::OpenRooms;

/// How soon to retry after the host answered `SendError::Full`.
const RETRY_INTERVAL: Micros = 10 * MILLISECOND;

/// A server's rooms and their matches. Different rooms can play different games.
///
/// It allocates as rooms open and fill, so it belongs on a game thread and not in a handler on a shard.
///
/// ```no_run
/// use std::time::Duration;
/// use tickwire::{Config, Server, lobby::Lobby};
///
/// let mut server = Server::bind("127.0.0.1:7777", Config::default())?;
/// let (mut lobby, mut timeout) = (Lobby::default(), Duration::ZERO);
/// loop {
///     let events = server.wait(timeout)?;
///     timeout = lobby.update(&mut server, events);
/// }
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct Lobby {
    clients: HashMap<ConnectionId, LobbyClient>,
    rooms: OpenRooms,
    context: LobbyContext,
    join_filter: JoinFilter,
    /// Unanswered pings: the connection, the sender's time and the arrival time. They are answered in
    /// `transmit`, so that each pong carries the time at which it is sent.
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
        Self::with_context(LobbyContext::new(limits, Entropy::System))
    }

    /// A lobby for the simulator. Its tickets come from the seed, so a run is reproducible and the
    /// tickets are not secret.
    pub fn seeded(limits: Limits, seed: u64) -> Self {
        Self::with_context(LobbyContext::new(limits, Entropy::Seeded(fastrand::Rng::with_seed(seed))))
    }

    fn with_context(context: LobbyContext) -> Self {
        let (clients, rooms, pings) = Default::default();
        Self { clients, rooms, context, join_filter: Box::new(|_| true), pings, dropped: 0 }
    }

    /// Sets the rule for who may enter which room, under which name. It is called at every join,
    /// including a return. A player whom it refuses gets [`Refusal::NotAllowed`]. By default everybody
    /// may enter.
    ///
    /// ```
    /// let mut lobby = tickwire::lobby::Lobby::default();
    /// // The matchmaker names each player's room in the token.
    /// lobby.admit_if(|join| join.room().as_bytes() == join.user_data());
    /// ```
    pub fn admit_if(&mut self, rule: impl FnMut(&JoinRequest) -> bool + Send + Sync + 'static) {
        self.join_filter = Box::new(rule);
    }

    /// The oldest activity that has not been taken. The last 1,024 are kept.
    pub fn next_activity(&mut self) -> Option<Activity> {
        self.context.activities.pop()
    }

    /// How many rooms are open.
    pub fn rooms(&self) -> usize {
        self.rooms.len()
    }

    /// How many messages were dropped for being malformed, unexpected or over a rate limit.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

/// # Without a host
///
/// [`update`](Self::update) calls these methods. Use them directly to run a lobby over another
/// transport. Times are on any one monotonic clock.
impl Lobby {
    /// Sets a connection's user id and user data, for its later joins. `update` takes them from the
    /// token in a `Connected` event. Call this for a connection that another worker has handed over, or
    /// whose player has logged in some other way.
    pub fn identify(&mut self, connection: ConnectionId, user_id: u64, user_data: &[u8]) {
        let client = self.clients.entry(connection).or_default();
        (client.user_id, client.user_data) = (Some(user_id), user_data.into());
        self.context.has_user_ids = true;
    }

    /// Handles a message from a member.
    pub fn receive(&mut self, arrived_at: Duration, from: ConnectionId, bytes: &[u8]) {
        let handled =
            Request::read(bytes).and_then(|request| self.dispatch(micros(arrived_at), from, request));
        self.dropped += u64::from(handled.is_none());
    }

    /// Forgets a connection that has ended. In mid-match, its seat is held.
    pub fn disconnect(&mut self, now: Duration, connection: ConnectionId) {
        self.leave_room(micros(now), connection, true);
        self.clients.remove(&connection);
        self.pings.retain(|&(from, ..)| from != connection);
        self.context.replies.remove(connection);
    }

    /// Confirms the ticks that are due, and passes each queued message to `send`. Returns the time
    /// until it must next be called if no message arrives: a second at most.
    pub fn transmit(
        &mut self,
        now: Duration,
        send: impl FnMut(ConnectionId, Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Duration {
        let now = micros(now);
        for (to, asked_at, received_at) in self.pings.drain(..) {
            self.context.replies.push(to, &Reply::Pong { asked_at, received_at, sent_at: now });
        }
        self.rooms.update(now, &mut self.context);
        for (connection, refusal) in self.context.replies.transmit(self.context.limits.max_backlog(), send) {
            self.leave_room(now, connection, true);
            self.send_removed(connection, refusal);
        }
        let longest = if self.context.replies.is_empty() { SECOND } else { RETRY_INTERVAL };
        Duration::from_micros(
            self.rooms.next_deadline().map_or(longest, |due| due.saturating_sub(now).min(longest)),
        )
    }

    fn dispatch(&mut self, now: Micros, from: ConnectionId, request: Request) -> Option<()> {
        let client = self.clients.entry(from).or_default();
        let is_allowed = client.allow(now, &request, &self.context.limits);
        match request {
            Request::Join(join_params) => {
                let requested = if is_allowed { Ok(&join_params) } else { Err(Refusal::TooFast) };
                self.join(now, from, join_params.attempt, requested);
            }
            Request::JoinOtherVersion { attempt, .. } => {
                self.join(now, from, attempt, Err(Refusal::WrongVersion))
            }
            Request::Leave => self.leave_room(now, from, false),
            Request::Ping { asked_at } => self.pings.extend(is_allowed.then_some((from, asked_at, now))),
            _ if !is_allowed => self.context.replies.push(from, &Reply::Refused(Refusal::TooFast)),
            _ => self.rooms.modify(client.room?, &mut self.context, |room, context| {
                room.receive(now, from, request, context)
            })??,
        }
        is_allowed.then_some(())
    }

    /// A join always leaves the previous room, even if it is refused.
    fn join(
        &mut self,
        now: Micros,
        from: ConnectionId,
        attempt: u8,
        requested: Result<&JoinParams, Refusal>,
    ) {
        self.leave_room(now, from, false);
        let client = self.clients.entry(from).or_default();
        let (user_id, user_data) = (client.user_id, &client.user_data);
        let joined = requested.and_then(|join_params| {
            let (room, name) = (&join_params.room.key(), &join_params.player);
            if !(self.join_filter)(&JoinRequest { connection: from, room, name, user_id, user_data }) {
                return Err(Refusal::NotAllowed);
            }
            let id = self.rooms.find_or_open(join_params, &mut self.context)?;
            let outcome = self.rooms.modify(id, &mut self.context, |room, context| {
                room.join(now, from, user_id, join_params, context)
            });
            outcome.unwrap_or(Err(Refusal::NotInRoom)).map(|()| id)
        });
        (client.room, client.attempt) = (joined.ok(), attempt);
        if let Err(refusal) = joined {
            self.send_removed(from, refusal);
        }
    }

    fn send_removed(&mut self, connection: ConnectionId, refusal: Refusal) {
        let attempt = self.clients.get(&connection).map_or(0, |client| client.attempt);
        self.context.replies.push(connection, &Reply::Removed { attempt, refusal });
    }

    fn leave_room(&mut self, now: Micros, connection: ConnectionId, may_return: bool) {
        if let Some(id) = self.clients.get_mut(&connection).and_then(|client| client.room.take()) {
            self.rooms.modify(id, &mut self.context, |room, context| {
                room.leave(now, connection, may_return, context)
            });
        }
    }
}

impl fmt::Debug for Lobby {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lobby").field("rooms", &self.rooms()).finish_non_exhaustive()
    }
}
