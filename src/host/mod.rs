//! The game's side of a server, a swarm or a client.
//!
//! A [`Host`] shares nothing with its shards but the queues. Its [`Driver`] runs those shards: on
//! their own threads, inside `poll`, or on the simulator's virtual clock.

mod budget;
mod client;
mod connection_info;
mod connection_map;
mod connections;
mod drain;
mod driver;
mod event;
mod events;
mod flight_recorder;
mod game_state;
mod metrics;
mod monitor;
mod poll;
mod redirect;
mod restart;
mod send;
mod server;
mod server_clock;
mod stats;
mod swarm;
mod unflushed;
mod worker;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use client::Client;
pub use connection_info::ConnectionInfo;
pub use connection_map::ConnectionMap;
use connections::ConnectionTable;
pub(crate) use drain::DRAIN_GRACE;
pub(crate) use driver::Driver;
pub use event::{Event, Message, Peer, Receipt, Redirect};
pub use events::{EventIter, Events};
pub use flight_recorder::FlightRecorder;
pub(crate) use game_state::Descriptor;
pub use game_state::{GameState, Restartable};
pub use metrics::Metrics;
pub(crate) use monitor::HealthCheck;
pub use monitor::Monitor;
pub(crate) use restart::AllHosts;
pub use server::Server;
use server_clock::ShownClock;
pub use swarm::Swarm;
pub use worker::Worker;

use crate::base::memory::{Offset, Preallocator};
use crate::base::{ConnectionId, Counters, Delivery, Error, Protocol, SendError, Slot};
use crate::config::Config;
use crate::queues::{Command, CommandSender, EventReceiver, GameQueues};

const QUEUE_FULL: Error = Error::Full("a shard's queue");

/// The methods that a [`Server`], a [`Worker`] and a [`Swarm`] share. All dereference to it.
///
/// It belongs to one game thread at a time. None of its methods allocates, and only the two that
/// take a timeout wait for anything.
pub struct Host {
    config: Config,
    table: ConnectionTable,
    /// By shard.
    senders: Offset<CommandSender>,
    /// By shard, from the host's first. An [`Events`] holds the only other reference.
    receivers: Arc<[EventReceiver]>,
    monitor: Monitor,
    /// By connection, on a host that dials.
    server_clocks: Box<[ShownClock]>,
    /// Whether the receivers have a batch that has not been released.
    has_batch: bool,
    /// Whether that batch has a redirected client that is ready to leave.
    has_redirected: bool,
    /// Whether the next poll is to return that batch again.
    repeats_batch: bool,
    /// Whether room for sending has come back since the async side last looked.
    got_room: bool,
    /// Whether the game ends its ticks with `flush`. If not, each poll ends one.
    flushes: bool,
    tick: u32,
    driver: Box<dyn Driver>,
}

/// Makes a type that wraps a [`Host`] dereference to it.
macro_rules! wrap_host {
    ($wrapper:ty) => {
        impl $wrapper {
            /// See [`Host::send`](crate::Host::send). It is repeated here so that its arguments can borrow
            /// `self`, as in `server.send(server.connections()[0], mode, bytes)`.
            #[inline]
            pub fn send(
                &mut self,
                to: $crate::base::ConnectionId,
                delivery: impl Into<$crate::base::Delivery>,
                bytes: &[u8],
            ) -> Result<(), $crate::base::SendError> {
                self.host.send(to, delivery, bytes)
            }
        }

        impl std::ops::Deref for $wrapper {
            type Target = Host;

            fn deref(&self) -> &Host {
                &self.host
            }
        }

        impl std::ops::DerefMut for $wrapper {
            fn deref_mut(&mut self) -> &mut Host {
                &mut self.host
            }
        }
    };
}
use wrap_host;

impl Host {
    /// `queues` are one worker's, to consecutive shards.
    pub(crate) fn new(
        config: Config,
        dials: bool,
        queues: Vec<GameQueues>,
        driver: Box<dyn Driver>,
        memory: &mut Preallocator,
    ) -> Result<Self, Error> {
        let (senders, receivers): (Vec<CommandSender>, Vec<EventReceiver>) =
            queues.into_iter().map(|queues| (queues.commands, queues.events)).unzip();
        let shards = receivers[0].shard()..receivers[0].shard() + receivers.len();
        Ok(Self {
            table: ConnectionTable::new(&config, shards.clone(), dials, memory)?,
            monitor: Monitor::new(
                senders.iter().map(|sender| sender.stats().clone()),
                &config,
                driver.clock(),
                driver.health_check(),
            ),
            senders: Offset::new(shards.start, senders),
            receivers: receivers.into(),
            server_clocks: memory
                .filled(if dials { config.max_connections } else { 0 }, ShownClock::default)?,
            has_batch: false,
            has_redirected: false,
            repeats_batch: false,
            got_room: false,
            flushes: false,
            tick: 0,
            config,
            driver,
        })
    }

    /// Closes a connection with a code for the peer, once the reliable messages already sent have
    /// been acknowledged. Its disconnected event follows. Closing one that is gone does nothing.
    pub fn close(&mut self, connection: ConnectionId, code: u32) {
        if self.table.start_closing(connection) {
            self.senders[connection.shard()].close(connection, code);
        }
    }

    /// Stops or resumes granting the peer credit, which slows this one sender without holding up
    /// the others. Up to a receive window of reliable messages, and unreliable ones, still arrive.
    pub fn pause_receiving(&mut self, connection: ConnectionId, paused: bool) -> Result<(), SendError> {
        self.send_command(connection, |slot| Command::Pause { slot, paused })
    }

    /// Caps the bytes per second sent to a peer, or with `None` lifts the cap.
    pub fn cap_send_rate(
        &mut self,
        connection: ConnectionId,
        bytes_per_second: Option<u64>,
    ) -> Result<(), SendError> {
        self.send_command(connection, |slot| Command::CapRate { slot, bytes_per_second })
    }

    fn send_command(
        &mut self,
        connection: ConnectionId,
        command: impl FnOnce(Slot) -> Command,
    ) -> Result<(), SendError> {
        self.table.connected(connection).ok_or(SendError::NotConnected)?;
        let sender = &mut self.senders[connection.shard()];
        sender.try_send(command(sender.slot(connection)))
    }

    /// The connections whose connected event has been polled and whose disconnected event has not,
    /// in no particular order.
    pub fn connections(&self) -> &[ConnectionId] {
        self.table.connections()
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
        self.table.connected(connection).map(|entry| entry.address.into())
    }

    /// The largest message that `send` takes for this connection, in this mode and on this channel: the
    /// lower of this host's limit and the peer's.
    pub fn message_size_limit(
        &self,
        connection: ConnectionId,
        delivery: impl Into<Delivery>,
    ) -> Option<usize> {
        self.table.connected(connection)?;
        let delivery: Delivery = delivery.into();
        Some(match self.config.message_size_limit(delivery) {
            0 => 0,
            own => own.min(self.senders[connection.shard()].peer_limit(connection, delivery.stream())),
        })
    }

    /// The bytes of the messages that are queued or, if reliable, unacknowledged, as of the last poll.
    pub fn queued_bytes(&self, connection: ConnectionId) -> Option<usize> {
        self.table.connected(connection).map(|entry| entry.queued.bytes())
    }

    /// The number of those messages.
    pub fn queued_messages(&self, connection: ConnectionId) -> Option<usize> {
        self.table.connected(connection).map(|entry| entry.queued.messages as usize)
    }

    /// The time since the host started, on a clock that never steps. Messages are stamped with it.
    pub fn clock(&self) -> Duration {
        Duration::from_micros(self.driver.now())
    }

    /// The counters of all shards together.
    pub fn counters(&self) -> Counters {
        self.monitor.counters()
    }

    /// A view of all figures, shard by shard, for any thread.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }
}

impl Drop for Host {
    /// The driver, as it is dropped, sends what can go at once and tells the peers.
    fn drop(&mut self) {
        self.senders.iter_mut().for_each(CommandSender::publish);
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host").field("connections", &self.connections().len()).finish_non_exhaustive()
    }
}
