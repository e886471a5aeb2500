//! What can go wrong, each with its cause and, where there is one, its remedy.

use std::io;
use std::net::SocketAddr;

use super::memory::OutOfMemory;
use super::{DisconnectReason, bits};

const MIB: usize = 1 << 20;

/// A host could not start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or at odds with another.
    #[error("invalid `{setting}`: {problem}")]
    #[non_exhaustive]
    Config {
        /// The setting to change.
        setting: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// The address could not be resolved.
    #[error("cannot resolve the address: {0}")]
    Resolve(io::Error),
    /// The address could not be bound.
    #[error("cannot bind {address}: {cause}{}", bind_remedy(.cause))]
    #[non_exhaustive]
    Bind {
        /// The address that was asked for.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The configuration needs more memory than there is.
    #[error(
        "this configuration needs {} MiB of memory or more, {}; lower `max_connections`, `shards`, the pool sizes or the channels' keys",
        needed.div_ceil(MIB),
        available.map_or("which the system refused".to_owned(), |bytes| format!("and {} MiB is available", bytes / MIB))
    )]
    #[non_exhaustive]
    Memory {
        /// The bytes needed, at least.
        needed: usize,
        /// The bytes available, if that is known.
        available: Option<usize>,
    },
    /// io_uring was asked for, and the system does not give it.
    #[error(
        "io_uring is not available: {0}; it needs Linux 6.1, `kernel.io_uring_disabled = 0` and a seccomp profile that allows it, or set `io` to auto or mmsg"
    )]
    Uring(io::Error),
    /// XDP was asked for, and cannot be had.
    #[error("XDP is not available on {interface}: {problem}")]
    #[non_exhaustive]
    Xdp {
        /// The network interface.
        interface: String,
        /// What failed, and the privilege or the feature that it needs.
        problem: String,
    },
    /// A system call failed.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    System {
        /// What was being done.
        action: &'static str,
        /// What the system said.
        cause: io::Error,
    },
    /// A shard has stopped, and its connections are lost. The host should be dropped.
    #[error("shard {shard} has stopped: {reason}")]
    #[non_exhaustive]
    ShardFailed {
        /// Which shard.
        shard: usize,
        /// Its panic message or I/O error.
        reason: String,
    },
    /// This is a forked child's copy of its parent's host. It sends nothing, and can only be dropped.
    #[error("the host was made before a fork, and belongs to the parent; make it after the fork")]
    Forked,
    /// The [`Events`](crate::Events) of the last poll have not been dropped.
    #[error("the events of the last poll are still held; drop them before polling again")]
    EventsHeld,
    /// An async client could not connect.
    #[error("cannot connect: {0}")]
    Connect(DisconnectReason),
    /// The connection that was named is not open.
    #[error("there is no such connection")]
    NotConnected,
    /// A hot restart did not happen, for this reason. The old server serves on, if it is still there.
    #[error("the hot restart has failed: {0}")]
    Restart(String),
    /// A table or a queue is full.
    #[error("{0} is full")]
    Full(&'static str),
}

fn bind_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "; stop the program that has the port, or choose another",
        io::ErrorKind::AddrNotAvailable => "; choose an address that this machine has, or 0.0.0.0",
        io::ErrorKind::PermissionDenied => "; choose a port from 1024 up",
        _ if cause.raw_os_error() == Some(24) => "; raise the limit on open files with `ulimit -n`",
        _ => "",
    }
}

impl Error {
    pub(crate) fn config(setting: &'static str, problem: impl Into<String>) -> Self {
        Self::Config { setting, problem: problem.into() }
    }

    pub(crate) fn system(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }

    pub(crate) fn no_randomness() -> Self {
        Self::System { action: "get random bytes", cause: io::ErrorKind::Unsupported.into() }
    }
}

impl From<OutOfMemory> for Error {
    fn from(refused: OutOfMemory) -> Self {
        Self::Memory { needed: refused.needed, available: None }
    }
}

/// A message, or another request about a connection, was not taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The connection has too much queued. Try again after a flush. [`Host::shortage`](crate::Host::shortage)
    /// says which resource ran out, and the setting that sizes it.
    #[error("the send queue is full; `Host::shortage` names the resource and its setting")]
    Full,
    /// The connection is not made yet, has been closed, or is gone.
    #[error("not connected")]
    NotConnected,
    /// The message is over the size limit of its channel and mode, at this end or at the peer, or would be
    /// split on a channel that does not split.
    #[error("a message of {size} bytes is over the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The message's size.
        size: usize,
        /// The largest size that would be taken.
        limit: usize,
    },
    /// The connection is already being redirected or handed over.
    #[error("the connection is already being redirected or handed over")]
    Moving,
    /// There is no worker with this number.
    #[error("there is no worker {0}")]
    NoSuchWorker(usize),
    /// A value could not be packed.
    #[error(transparent)]
    Pack(#[from] bits::Error),
    /// There is no such channel.
    #[error("there is no channel {0}; they go from 0 to 31")]
    NoSuchChannel(u8),
    /// The mode is not sequenced, or the channel does not have this key.
    #[error("key {0} needs a sequenced mode, and a channel with more keys than that")]
    NoSuchKey(u16),
    /// The protocol cannot carry an empty message.
    #[error("this protocol cannot carry an empty message")]
    Empty,
    /// RakNet keeps messages that start with this byte for itself.
    #[error("RakNet reserves the first byte {0:#04x}; start with 0x86 or more, such as 0xfe")]
    ReservedByte(u8),
    /// The protocol does not have this mode or option.
    #[error("this protocol does not have {0}")]
    Unsupported(&'static str),
}
