//! The game's side of a host, and its link to the network's side.
//!
//! A [`Host`] and its [`Core`]s share bounded queues and nothing else. Every driver runs the same
//! two: a shard runs a core on its own thread, a polled client inside `poll`, the simulator on a
//! virtual clock.

mod assemble;
mod client;
mod core;
mod drain;
mod event;
mod inbox;
mod monitor;
mod outlet;
mod roster;
mod send;
mod server;
mod swarm;
mod worker;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

pub(crate) use self::core::Core;
pub(crate) use assemble::{Half, assemble, listen};
pub use client::Client;
pub use event::{Event, Message, Peer, Receipt};
pub use inbox::{EventIter, Events};
pub(crate) use monitor::Pulse;
pub use monitor::{Monitor, Snapshot};
pub use roster::ConnectionId;
pub use server::Server;
pub use swarm::Swarm;
pub use worker::Worker;

use crate::config::Config;
use crate::delivery::{Counters, News, Stats};
use crate::error::{Error, SendError};
use crate::memory::Offset;
use crate::protocol::{Order, Protocol};
use crate::time::{Micros, micros};
use inbox::Inbox;
use outlet::Outlet;
use roster::{Roster, State};

/// What runs a host's cores.
pub(crate) trait Driver: Send {
    fn now(&self) -> Micros;

    /// A core has orders or handed-back events waiting. `shard` counts from the host's first.
    fn wake(&mut self, shard: usize);

    /// Runs a core that has no thread of its own, and reports one that has failed.
    fn run(&mut self) -> Result<(), Error>;

    /// Returns at `deadline`, or sooner once `ready` holds.
    fn wait(&mut self, deadline: Micros, ready: &dyn Fn() -> bool) -> Result<(), Error>;

    /// Whether time passes in [`wait`](Self::wait).
    fn can_wait(&self) -> bool {
        true
    }

    /// Has `waker` woken after each `run` when there is news.
    fn notify(&mut self, _waker: Waker) -> Result<(), Error> {
        Err(Error::config(
            "async",
            "a polled host works only inside `poll`; use one with shards or a background thread",
        ))
    }

    fn pulse(&self) -> Option<Arc<dyn Pulse>> {
        None
    }

    /// Events are waiting, so the descriptor below must be readable.
    fn remind(&mut self) {}

    /// A descriptor that becomes readable when there are events, from the next poll on.
    #[cfg(unix)]
    fn event_fd(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
        None
    }
}

/// The verbs that a [`Server`], a [`Worker`] and a [`Swarm`] share. All dereference to it.
///
/// It belongs to one game thread at a time. None of its methods allocates, and only the two that
/// take a timeout wait for anything.
pub struct Host {
    config: Config,
    roster: Roster,
    /// By shard.
    outlets: Offset<Outlet>,
    inbox: Arc<Inbox>,
    monitor: Monitor,
    /// Whether the inbox has a batch that has not been handed back.
    lent: bool,
    /// Whether the next poll is to return that batch again.
    again: bool,
    /// Whether room has come back since the async side last looked.
    got_room: bool,
    /// Whether the game ends its ticks with `flush`.
    flushes: bool,
    tick: u32,
    driver: Box<dyn Driver>,
}

impl Host {
    /// Flushes, and returns the events that have come since the last poll. It never waits.
    ///
    /// Dropping the events and polling or flushing again hands their memory back, which is what
    /// lets the peers send more.
    pub fn poll(&mut self) -> Result<Events, Error> {
        self.wait(Duration::ZERO)
    }

    /// As [`poll`](Self::poll), but waits up to `timeout` for an event. After a send was answered
    /// with "full", it also returns when room comes back.
    pub fn wait(&mut self, timeout: Duration) -> Result<Events, Error> {
        if Arc::get_mut(&mut self.inbox).is_none() {
            return Err(Error::EventsHeld);
        } else if std::mem::take(&mut self.again) {
            return Ok(Events(Arc::clone(&self.inbox)));
        }
        self.release(!self.flushes);
        self.driver.run()?;
        let (inbox, outlets) = (&self.inbox, &self.outlets);
        let ready = || inbox.has_more() || outlets.iter().any(Outlet::has_wanted_room);
        if !timeout.is_zero() && !ready() {
            self.driver.wait(self.driver.now() + micros(timeout), &ready)?;
        }
        self.fetch();
        Ok(Events(Arc::clone(&self.inbox)))
    }

    /// Flushes, and waits up to `timeout` for any queued message to be finished with. Events stay
    /// where they are, so it can be called while some are held.
    pub fn wait_for_room(&mut self, timeout: Duration) -> Result<(), Error> {
        self.release(false);
        self.outlets.iter().for_each(Outlet::want_room);
        self.driver.run()?;
        let outlets = &self.outlets;
        self.driver
            .wait(self.driver.now() + micros(timeout), &|| outlets.iter().any(Outlet::has_wanted_room))?;
        self.collect_spent();
        self.remind();
        Ok(())
    }

    /// Releases what has been queued to the network, and ends a tick.
    pub fn flush(&mut self) {
        self.flushes = true;
        self.release(true);
        self.remind();
    }

    fn remind(&mut self) {
        if self.inbox.has_more() {
            self.driver.remind();
        }
    }

    /// Publishes the orders, then hands back the events. In that order, a core never frees a slot
    /// while an order for its old connection is still to come.
    fn release(&mut self, end_tick: bool) {
        if end_tick || self.outlets.iter().any(Outlet::has_unflushed) {
            self.tick = self.tick.wrapping_add(1);
            self.outlets
                .iter()
                .filter(|outlet| outlet.worker == 0)
                .for_each(|outlet| outlet.board.tick.0.store(self.tick, Relaxed));
        }
        self.outlets.iter_mut().for_each(Outlet::publish);
        self.hand_back();
        for (shard, outlet) in self.outlets.iter_mut().enumerate() {
            if outlet.take_urgency(self.config.rules.receive_window) {
                self.driver.wake(shard);
            }
        }
    }

    fn hand_back(&mut self) {
        let Some(inbox) = (self.lent && !self.again).then(|| Arc::get_mut(&mut self.inbox)).flatten() else {
            return;
        };
        self.roster.free_ended();
        for (tray, outlet) in inbox.trays.iter_mut().zip(self.outlets.iter_mut()) {
            tray.notices.release();
            outlet.on_handed_back();
        }
        self.lent = false;
    }

    fn fetch(&mut self) {
        let Some(inbox) = Arc::get_mut(&mut self.inbox) else { return };
        for (tray, outlet) in inbox.trays.iter_mut().zip(self.outlets.iter_mut()) {
            self.lent |= tray.notices.fetch();
            for notice in tray.notices.batch() {
                outlet.on_lent(&notice.news);
                if !matches!(notice.news, News::Message { .. }) {
                    self.roster.on_news(tray.connection(notice), &notice.news);
                }
            }
        }
        // After the events, so that a slot's new connection starts with its old one's queue gone.
        self.collect_spent();
    }

    fn collect_spent(&mut self) {
        self.outlets.iter_mut().for_each(|outlet| self.got_room |= outlet.end_wait(&mut self.roster));
    }

    /// Closes a connection with a code for the peer, once the reliable messages already sent have
    /// been acknowledged. Its disconnected event follows. Closing one that is gone does nothing.
    pub fn close(&mut self, connection: ConnectionId, code: u32) {
        if let Some(entry) = self.roster.get_mut(connection).filter(|entry| entry.state != State::Closing) {
            entry.state = State::Closing;
            let outlet = &mut self.outlets[connection.shard()];
            outlet.order_reserved(Order::Close { slot: outlet.slot(connection), code });
        }
    }

    /// Stops or resumes granting the peer credit, which slows this one sender without holding up
    /// the others. Up to a receive window of reliable messages, and unreliable ones, still arrive.
    pub fn pause_receiving(&mut self, connection: ConnectionId, paused: bool) -> Result<(), SendError> {
        let outlet = self.outlet_of(connection)?;
        outlet.order(Order::Pause { slot: outlet.slot(connection), paused })
    }

    /// Caps the bytes per second sent to a peer, or with `None` lifts the cap.
    pub fn cap_send_rate(
        &mut self,
        connection: ConnectionId,
        bytes_per_second: Option<u64>,
    ) -> Result<(), SendError> {
        let outlet = self.outlet_of(connection)?;
        outlet.order(Order::CapRate { slot: outlet.slot(connection), bytes_per_second })
    }

    fn outlet_of(&mut self, connection: ConnectionId) -> Result<&mut Outlet, SendError> {
        self.roster.connected(connection).ok_or(SendError::NotConnected)?;
        Ok(&mut self.outlets[connection.shard()])
    }

    /// The connections whose connected event has been polled and whose disconnected event has not,
    /// in no particular order.
    pub fn connections(&self) -> &[ConnectionId] {
        self.roster.connections()
    }

    /// The protocol that it speaks.
    pub fn protocol(&self) -> Protocol {
        self.config.wire.protocol
    }

    /// One more than the highest [`ConnectionId::index`].
    pub fn max_connections(&self) -> usize {
        self.config.max_connections
    }

    /// Where the peer is, as of the last poll.
    pub fn peer_address(&self, connection: ConnectionId) -> Option<SocketAddr> {
        self.roster.connected(connection).map(|entry| entry.address.into())
    }

    /// A connection's statistics, as of now.
    pub fn stats(&self, connection: ConnectionId) -> Option<Stats> {
        let (status, tick) =
            (self.status(connection)?, self.outlets[connection.shard()].board.tick.0.load(Relaxed));
        Some(status.read(tick, &self.config.rules.quality))
    }

    fn status(&self, connection: ConnectionId) -> Option<&crate::delivery::Status> {
        self.roster.connected(connection)?;
        Some(self.outlets[connection.shard()].status(connection))
    }

    /// The bytes of the messages that are queued or, if reliable, unacknowledged, as of the last poll.
    pub fn queued_bytes(&self, connection: ConnectionId) -> Option<usize> {
        self.roster.connected(connection).map(|entry| entry.queued.bytes())
    }

    /// The number of those messages.
    pub fn queued_messages(&self, connection: ConnectionId) -> Option<usize> {
        self.roster.connected(connection).map(|entry| entry.queued.messages as usize)
    }

    /// About how many more bytes the path takes in this tick, after those that already wait for it.
    pub fn send_budget(&self, connection: ConnectionId) -> Option<usize> {
        let unflushed = self.roster.connected(connection)?.queued.added_in(self.tick);
        Some(self.status(connection)?.budget(self.config.rules.tick).saturating_sub(unflushed))
    }

    /// The time since the host started, on a clock that never steps. Messages are stamped with it.
    pub fn clock(&self) -> Duration {
        Duration::from_micros(self.driver.now())
    }

    /// On the dialling side, an estimate of what the server's [`clock`](Self::clock) reads now.
    /// It is off by at most half a round trip, and `None` until the first answer.
    pub fn server_clock(&self, connection: ConnectionId) -> Option<Duration> {
        let offset = self.status(connection)?.clock_offset()?;
        Some(Duration::from_micros(self.driver.now().saturating_add_signed(offset)))
    }

    /// The counters of all shards together.
    pub fn counters(&self) -> Counters {
        Counters::sum(self.monitor.boards.iter().map(|board| &board.counters))
    }

    /// A view of all figures, shard by shard, for any thread.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// A descriptor for the game's own event loop. After each poll, it becomes readable when the
    /// next has events. A polled client's does not for its timers, so poll that in every frame too.
    /// Only hosts with shards, and polled clients on Linux's own back end, have one.
    #[cfg(unix)]
    pub fn event_fd(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
        self.driver.event_fd()
    }
}

/// What the async side needs.
impl Host {
    pub(crate) fn notify(&mut self, waker: Waker) -> Result<(), Error> {
        self.driver.notify(waker)
    }

    /// Asks to be woken for the next news, and reports a core that has failed.
    pub(crate) fn check_driver(&mut self) -> Result<(), Error> {
        self.driver.run()
    }

    pub(crate) fn show_again(&mut self) {
        self.again = true;
    }

    /// Returns whether room has come back that was wanted.
    pub(crate) fn flush_and_take_room(&mut self) -> bool {
        self.release(false);
        self.collect_spent();
        std::mem::take(&mut self.got_room)
    }
}

impl Drop for Host {
    /// The driver, as it is dropped, sends what can go at once and tells the peers.
    fn drop(&mut self) {
        self.outlets.iter_mut().for_each(Outlet::publish);
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host").field("connections", &self.connections().len()).finish_non_exhaustive()
    }
}
