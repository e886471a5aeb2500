//! What a worker asks of a shard.

use std::net::{Ipv6Addr, SocketAddr};
use std::num::NonZeroU16;

use super::completion::Payload;
use crate::base::time::Micros;
use crate::base::{Delivery, Slot};
use crate::security::IpPrefix;

#[derive(Debug)]
pub(crate) enum Command {
    Send {
        slot: Slot,
        delivery: Delivery,
        payload: Payload,
    },
    /// Dials `server`, or without one the endpoint's target. The payload holds encoded credentials.
    Connect {
        slot: Slot,
        server: Option<OtherServer>,
        credentials: Payload,
    },
    /// Asks a client to go to `server`. The payload holds the credentials that it is to use there, and has a receipt's permit.
    Redirect {
        slot: Slot,
        server: OtherServer,
        credentials: Payload,
    },
    /// Admits a connection that is waiting for approval.
    Accept {
        slot: Slot,
    },
    /// Closes a connection, gives up dialling it, or refuses it.
    Close {
        slot: Slot,
        code: u32,
    },
    Pause {
        slot: Slot,
        paused: bool,
    },
    CapRate {
        slot: Slot,
        bytes_per_second: Option<u64>,
    },
    HandOver {
        slot: Slot,
        to: u8,
    },
    /// Admits nobody, and closes every connection within `timeout`.
    Drain {
        code: u32,
        timeout: Micros,
    },
    Policy(Policy),
}

impl Command {
    /// The connection that it is about.
    #[inline]
    pub fn slot(&self) -> Option<Slot> {
        match *self {
            Self::Send { slot, .. }
            | Self::Connect { slot, .. }
            | Self::Redirect { slot, .. }
            | Self::Accept { slot }
            | Self::Close { slot, .. }
            | Self::Pause { slot, .. }
            | Self::CapRate { slot, .. }
            | Self::HandOver { slot, .. } => Some(slot),
            Self::Drain { .. } | Self::Policy(_) => None,
        }
    }
}

/// A server's address without an IPv6 scope. A `SocketAddr` would make every command larger.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct OtherServer {
    ip: Ipv6Addr,
    port: NonZeroU16,
}

impl OtherServer {
    /// `None` for port 0.
    pub fn new(address: SocketAddr) -> Option<Self> {
        let ip = match address {
            SocketAddr::V4(address) => address.ip().to_ipv6_mapped(),
            SocketAddr::V6(address) => *address.ip(),
        };
        Some(Self { ip, port: NonZeroU16::new(address.port())? })
    }

    pub fn parts(self) -> (Ipv6Addr, u16) {
        (self.ip, self.port.get())
    }

    /// Its address, in the IPv6 scope of `target`.
    pub fn beside(self, mut target: SocketAddr) -> SocketAddr {
        target.set_ip(self.ip.to_canonical());
        target.set_port(self.port.get());
        target
    }
}

const _: () = assert!(size_of::<Command>() <= 40);

/// A change to whom a server admits. Each shard gets a copy.
#[derive(Clone, Copy)]
pub(crate) enum Policy {
    Admitting(bool),
    /// Sets or clears an entry of the block list.
    Block {
        position: u32,
        prefix: Option<IpPrefix>,
    },
    /// Sets or clears one of the token keys.
    TokenKey {
        position: u8,
        secret: Option<[u8; 32]>,
    },
    /// Cuts the reply to RakNet's pings at `offset`, and appends `len` bytes. A batch has all the parts.
    PingReply {
        offset: u16,
        len: u8,
        bytes: [u8; PING_REPLY_PART],
    },
}

/// The most that keeps this command no larger than `Send`.
const PING_REPLY_PART: usize = 28;

impl Policy {
    pub fn ping_reply_parts(reply: &[u8]) -> usize {
        reply.len().div_ceil(PING_REPLY_PART).max(1)
    }

    pub fn ping_reply(reply: &[u8], part: usize) -> Self {
        let (part_bytes, mut bytes) =
            (reply.chunks(PING_REPLY_PART).nth(part).unwrap_or_default(), [0; PING_REPLY_PART]);
        bytes[..part_bytes.len()].copy_from_slice(part_bytes);
        Self::PingReply { offset: (part * PING_REPLY_PART) as u16, len: part_bytes.len() as u8, bytes }
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Policy").finish_non_exhaustive()
    }
}
