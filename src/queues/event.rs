//! What a shard tells a worker.

use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};

use super::permit::Permit;
use crate::base::datagram::canonical;
use crate::base::memory::Buffer;
use crate::base::time::Micros;
use crate::base::{DisconnectReason, LinkQuality, MessageInfo, RedirectError, Slot, StreamId};

/// Bytes in a shard's receive pool, with the permit for the event that will deliver them.
#[derive(Debug)]
pub(crate) struct RecvBuffer {
    pub(super) buffer: Buffer,
    pub(super) permit: Permit<EventRecord>,
}

impl RecvBuffer {
    pub fn len(&self) -> usize {
        self.buffer.len()
    }
}

#[derive(Debug)]
pub(crate) struct EventRecord {
    pub slot: Slot,
    pub generation: u32,
    pub kind: EventKind,
}

/// Each but the last three becomes an [`Event`](crate::Event).
#[derive(Debug)]
pub(crate) enum EventKind {
    Request {
        peer: PackedAddress,
        peer_info: Option<RecvBuffer>,
    },
    Connected {
        peer: PackedAddress,
        peer_info: Option<RecvBuffer>,
    },
    /// The buffer can be longer than the message.
    Message {
        info: MessageInfo,
        len: u32,
        buffer: Buffer,
        arrived_at: Micros,
    },
    Receipt {
        stream: StreamId,
        tag: Option<u64>,
        delivered: bool,
    },
    Quality(LinkQuality),
    Moved(PackedAddress),
    /// The connection now belongs to the worker `to`.
    Left {
        to: u8,
        peer: PackedAddress,
    },
    Arrived {
        peer: PackedAddress,
    },
    /// A client is now at the server `peer`. The event has the permit of the credentials' buffer.
    Redirected {
        peer: PackedAddress,
        credentials: Buffer,
    },
    /// So it has on a client. On a server it has that of the command's receipt.
    RedirectFailed {
        error: RedirectError,
        credentials: Option<Buffer>,
    },
    Disconnected(DisconnectReason),
    /// A request ended without a connection.
    Withdrawn,
    /// The server is draining. The worker answers with a close, which follows all that it has sent.
    Draining {
        code: u32,
    },
    /// The new server has admitted a redirected client, which has sent its last reliable message here. The worker
    /// answers with a close when it releases this, so that the game's replies to those messages come first.
    RedirectAccepted,
}

/// What a shard needs to know of an event that a worker has released.
pub(crate) enum Released {
    /// Its bytes no longer count against the connection's receive window.
    Message {
        stream: StreamId,
        len: usize,
    },
    /// The slot is free for another connection.
    LastEvent,
    Other,
}

/// A socket address in 22 bytes, which keeps every record small.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PackedAddress {
    ip: Ipv6Addr,
    port: u16,
    scope: [u8; 4],
}

impl From<SocketAddr> for PackedAddress {
    fn from(address: SocketAddr) -> Self {
        let (ip, scope) = match address {
            SocketAddr::V4(v4) => (v4.ip().to_ipv6_mapped(), 0),
            SocketAddr::V6(v6) => (*v6.ip(), v6.scope_id()),
        };
        Self { ip, port: address.port(), scope: scope.to_ne_bytes() }
    }
}

impl From<PackedAddress> for SocketAddr {
    fn from(packed: PackedAddress) -> Self {
        canonical(SocketAddrV6::new(packed.ip, packed.port, 0, u32::from_ne_bytes(packed.scope)).into())
    }
}
