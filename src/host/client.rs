//! A host with a single connection.

use std::time::Duration;

use super::events::Events;
use super::{Host, Monitor};
use crate::base::bits::Pack;
use crate::base::{ConnectionId, Counters, Delivery, Error, SendError};
use crate::queues::{ChannelStats, Stats};
use crate::security::Credentials;

/// One connection to a server, with the methods of a [`Host`] less the connection argument.
///
/// [`connect`](Self::connect) makes one that is polled, and [`connect_in_background`](Self::connect_in_background)
/// one with a thread. Dropping it tells the server, with one datagram.
///
/// ```
/// use std::time::Duration;
/// use tickwire::{Client, Config, Credentials, Event, Mode, Server};
///
/// let mut server = Server::polled("127.0.0.1:0", Config::default().max_connections(1))?;
/// let credentials = Credentials::trust_key(server.public_key());
/// let mut client = Client::connect(server.local_addr(), &credentials, Config::default())?;
/// let mut heard: Vec<u8> = Vec::new();
/// while heard.is_empty() {
///     for event in &client.wait(Duration::from_millis(1))? {
///         match event {
///             Event::Connected(_) => client.send(Mode::ReliableOrdered, b"hello")?,
///             Event::Disconnected(_, reason) => return Err(reason.into()),
///             _ => {}
///         }
///     }
///     for event in &server.poll()? {
///         if let Event::Message(message) = event {
///             heard.extend(message.bytes());
///         }
///     }
/// }
/// assert_eq!(heard, b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Client {
    host: Host,
    connection: ConnectionId,
}

impl Client {
    pub(crate) fn new(mut host: Host, credentials: &Credentials) -> Result<Self, Error> {
        let connection = host.dial(None, credentials)?;
        host.publish(false);
        Ok(Self { host, connection })
    }

    /// See [`Host::poll`].
    pub fn poll(&mut self) -> Result<Events, Error> {
        self.host.poll()
    }

    /// See [`Host::wait`].
    pub fn wait(&mut self, timeout: Duration) -> Result<Events, Error> {
        self.host.wait(timeout)
    }

    /// See [`Host::wait_for_room`].
    pub fn wait_for_room(&mut self, timeout: Duration) -> Result<(), Error> {
        self.host.wait_for_room(timeout)
    }

    /// See [`Host::send`]. It works from the connected event on.
    pub fn send(&mut self, delivery: impl Into<Delivery>, bytes: &[u8]) -> Result<(), SendError> {
        self.host.send(self.connection, delivery, bytes)
    }

    /// See [`Host::send_with`].
    pub fn send_with(
        &mut self,
        delivery: impl Into<Delivery>,
        capacity: usize,
        write: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), SendError> {
        self.host.send_with(self.connection, delivery, capacity, write)
    }

    /// See [`Host::send_packed`].
    pub fn send_packed(
        &mut self,
        delivery: impl Into<Delivery>,
        value: &mut impl Pack,
    ) -> Result<(), SendError> {
        self.host.send_packed(self.connection, delivery, value)
    }

    /// See [`Host::flush`].
    pub fn flush(&mut self) {
        self.host.flush();
    }

    /// See [`Host::event_fd`].
    #[cfg(unix)]
    pub fn event_fd(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
        self.host.event_fd()
    }

    /// See [`Host::next_timeout`].
    pub fn next_timeout(&self) -> Option<Duration> {
        self.host.next_timeout()
    }

    /// See [`Host::close`]. Go on polling until the disconnected event.
    pub fn close(&mut self, code: u32) {
        self.host.close(self.connection, code);
    }

    /// See [`Host::pause_receiving`].
    pub fn pause_receiving(&mut self, paused: bool) -> Result<(), SendError> {
        self.host.pause_receiving(self.connection, paused)
    }

    /// See [`Host::cap_send_rate`].
    pub fn cap_send_rate(&mut self, bytes_per_second: Option<u64>) -> Result<(), SendError> {
        self.host.cap_send_rate(self.connection, bytes_per_second)
    }

    /// Whether the connected event has been polled, and the disconnected event has not.
    pub fn is_connected(&self) -> bool {
        !self.host.connections().is_empty()
    }

    /// See [`Host::stats`].
    pub fn stats(&self) -> Option<Stats> {
        self.host.stats(self.connection)
    }

    /// See [`Host::channel_stats`].
    pub fn channel_stats(&self, channel: u8) -> Option<ChannelStats> {
        self.host.channel_stats(self.connection, channel)
    }

    /// See [`Host::monitor`].
    pub fn monitor(&self) -> Monitor {
        self.host.monitor()
    }

    /// See [`Host::message_size_limit`].
    pub fn message_size_limit(&self, delivery: impl Into<Delivery>) -> Option<usize> {
        self.host.message_size_limit(self.connection, delivery)
    }

    /// See [`Host::queued_bytes`].
    pub fn queued_bytes(&self) -> usize {
        self.host.queued_bytes(self.connection).unwrap_or(0)
    }

    /// See [`Host::queued_messages`].
    pub fn queued_messages(&self) -> usize {
        self.host.queued_messages(self.connection).unwrap_or(0)
    }

    /// See [`Host::send_budget`].
    pub fn send_budget(&self) -> usize {
        self.host.send_budget(self.connection).unwrap_or(0)
    }

    /// See [`Host::channel_budget`].
    pub fn channel_budget(&self, channel: u8) -> usize {
        self.host.channel_budget(self.connection, channel).unwrap_or(0)
    }

    /// See [`Host::channel_queued_bytes`].
    pub fn channel_queued_bytes(&self, channel: u8) -> usize {
        self.host.channel_queued_bytes(self.connection, channel).unwrap_or(0)
    }

    /// See [`Host::clock`].
    pub fn clock(&self) -> Duration {
        self.host.clock()
    }

    /// See [`Host::server_clock`].
    pub fn server_clock(&self) -> Option<Duration> {
        self.host.server_clock(self.connection)
    }

    /// See [`Host::counters`].
    pub fn counters(&self) -> Counters {
        self.host.counters()
    }

    /// The id that its events carry.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// The host underneath, for code that serves both ends.
    pub fn as_host(&mut self) -> &mut Host {
        &mut self.host
    }
}
