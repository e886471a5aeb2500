//! What a poll returns.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use crate::base::bits::{self, Pack};
use crate::base::bytes::Reader;
use crate::base::time::Micros;
use crate::base::{ConnectionId, Delivery, DisconnectReason, LinkQuality, Mode, RedirectError, StreamId};

/// Something that happened to a connection.
///
/// Each connection has one `Connected`, then its other events, then one `Disconnected`. A dialled
/// connection that fails has only the `Disconnected`, and a request that is not accepted has neither.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A client waits for [`Server::accept`](crate::Server::accept) or
    /// [`refuse`](crate::Server::refuse). Only with [`Config::require_approval`](crate::Config::require_approval).
    Request(Peer<'a>),
    /// The connection is made, and can be sent to.
    Connected(Peer<'a>),
    /// A message has arrived.
    Message(Message<'a>),
    /// A message that asked for a receipt has reached the peer's host.
    Delivered(Receipt),
    /// A message that asked for a receipt, or had a deadline or a resend limit, was lost or given
    /// up. It may have arrived all the same, if what was lost was its ack.
    Lost(Receipt),
    /// The link has turned good or bad.
    QualityChanged(ConnectionId, LinkQuality),
    /// The client is now at this address.
    Moved(ConnectionId, SocketAddr),
    /// The connection has been [handed over](crate::Host::hand_over) to the worker with this number.
    /// It is this worker's last event for it, receipts aside.
    Left(ConnectionId, usize),
    /// Another worker has handed the connection over to this one.
    Arrived(ConnectionId),
    /// On a client: its server has [redirected](crate::Host::redirect) it. The connection keeps its id, and every
    /// later message is from the new server.
    Redirected(Redirect<'a>),
    /// On both ends: a redirect has failed, and the connection goes on as before.
    RedirectFailed(ConnectionId, RedirectError),
    /// The connection is over. Messages that were not acknowledged get no further event.
    Disconnected(ConnectionId, DisconnectReason),
}

impl Event<'_> {
    /// The connection that the event is about.
    pub fn connection(&self) -> ConnectionId {
        match *self {
            Self::Request(peer) | Self::Connected(peer) => peer.connection,
            Self::Message(message) => message.connection,
            Self::Delivered(receipt) | Self::Lost(receipt) => receipt.connection,
            Self::Redirected(redirect) => redirect.connection,
            Self::QualityChanged(connection, _)
            | Self::RedirectFailed(connection, _)
            | Self::Moved(connection, _)
            | Self::Left(connection, _)
            | Self::Arrived(connection)
            | Self::Disconnected(connection, _) => connection,
        }
    }
}

/// The other end of a new connection.
#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub(super) connection: ConnectionId,
    pub(super) address: SocketAddr,
    /// The hello's length, the hello, and the token's user id and user data.
    pub(super) peer_info: &'a [u8],
}

impl<'a> Peer<'a> {
    /// The connection.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// The peer's address, which it has proved that it receives at.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What the client passed to [`Credentials::hello`](crate::Credentials::hello).
    pub fn hello(&self) -> &'a [u8] {
        self.split().map_or(&[], |(hello, _)| hello)
    }

    /// The user id in the client's connect token, if it had one.
    pub fn user_id(&self) -> Option<u64> {
        self.split()?.1.u64()
    }

    /// The user data in the client's connect token.
    pub fn user_data(&self) -> &'a [u8] {
        self.split().and_then(|(_, token)| token.0.get(size_of::<u64>()..)).unwrap_or_default()
    }

    fn split(&self) -> Option<(&'a [u8], Reader<'a>)> {
        let mut reader = Reader(self.peer_info);
        let len = reader.u8()?;
        Some((reader.bytes(len.into())?, reader))
    }
}

impl fmt::Debug for Peer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer")
            .field("connection", &self.connection)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}

/// Where a client has been redirected to.
#[derive(Clone, Copy)]
pub struct Redirect<'a> {
    pub(super) connection: ConnectionId,
    pub(super) address: SocketAddr,
    pub(super) data: &'a [u8],
}

impl<'a> Redirect<'a> {
    /// The connection.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// The new server's address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What the old server passed to [`redirect`](crate::Host::redirect).
    pub fn data(&self) -> &'a [u8] {
        self.data
    }
}

impl fmt::Debug for Redirect<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redirect")
            .field("connection", &self.connection)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}

/// A whole message.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub(super) connection: ConnectionId,
    pub(super) delivery: Delivery,
    pub(super) bytes: &'a [u8],
    pub(super) arrived_at: Micros,
}

impl<'a> Message<'a> {
    /// The connection that it came by.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// The bytes that were sent.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Reads it as one value, which must be all of it.
    pub fn unpack<T: Pack + Default>(&self) -> Result<T, bits::Error> {
        bits::read(self.bytes)
    }

    /// Its mode, channel and key, in a form that `send` takes.
    pub fn delivery(&self) -> Delivery {
        self.delivery
    }

    /// Its mode.
    pub fn mode(&self) -> Mode {
        self.delivery.mode()
    }

    /// Its channel.
    pub fn channel(&self) -> u8 {
        self.delivery.channel()
    }

    /// When the datagram arrived that made it deliverable, on the host's [`clock`](crate::Host::clock).
    /// A polled client on Linux has that from the kernel, so it does not depend on when the game polls.
    pub fn arrived_at(&self) -> Duration {
        Duration::from_micros(self.arrived_at)
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut message = f.debug_struct("Message");
        message
            .field("connection", &self.connection)
            .field("mode", &self.mode())
            .field("channel", &self.channel());
        message.field("len", &self.bytes.len()).finish_non_exhaustive()
    }
}

/// Names a message that was delivered or lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Receipt {
    pub(super) connection: ConnectionId,
    pub(super) stream: StreamId,
    pub(super) tag: Option<u64>,
}

impl Receipt {
    /// The connection that it was sent on.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// What was passed to [`Delivery::with_receipt`].
    pub fn tag(&self) -> Option<u64> {
        self.tag
    }

    /// Its mode.
    pub fn mode(&self) -> Mode {
        self.stream.mode
    }

    /// Its channel.
    pub fn channel(&self) -> u8 {
        self.stream.channel
    }
}
