//! Chooses and opens a shard's back end.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use crate::base::memory::Preallocator;
use crate::base::{Error, Protocol};
use crate::config::{Config, IoBackend};
use crate::io::{EventFd, Mmsg, Sockets, Uring, Xdp, XdpOptions, XdpQueues};
use crate::protocol::shard_offset;

/// The most datagrams in one receive or send. A connection's share of it must stay well inside
/// the 512 packets that an ack can cover.
const BATCH: usize = 256;
const COMPLETIONS: u32 = 2048;

/// What is opened for a shard before its thread starts.
pub(super) struct ShardSockets {
    pub ordinary: Sockets,
    pub xdp: Option<XdpQueues>,
    /// It gets its queues later, once the process that it replaces has let go of them.
    pub awaits_xdp: bool,
}

impl From<Sockets> for ShardSockets {
    fn from(ordinary: Sockets) -> Self {
        Self { ordinary, xdp: None, awaits_xdp: false }
    }
}

/// Calls `action` if the settings of a server that is bound to `address` ask for XDP. With `auto`, its error is only a warning.
pub(super) fn with_xdp<T>(
    address: SocketAddr,
    config: &Config,
    action: impl FnOnce(&XdpOptions) -> Result<T, String>,
) -> Result<Option<T>, Error> {
    let Some(interface) = config.xdp_interface() else { return Ok(None) };
    let options = XdpOptions {
        interface,
        address,
        ipv6_only: config.ipv6_only,
        shards: config.shards,
        shard_offset: shard_offset(config.wire.protocol),
        frames: config.xdp_frames(),
        checks_payload: config.wire.protocol != Protocol::Native,
    };
    match action(&options).map_err(|problem| Error::Xdp { interface: interface.to_owned(), problem }) {
        Err(error) if config.io == IoBackend::Auto => {
            tracing::warn!("{error}; using the kernel's sockets");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

pub(super) enum Backend {
    Xdp(Xdp),
    Uring(Uring),
    Mmsg(Mmsg),
}

/// Which back end a shard has, and why not io_uring if it wanted that.
pub(super) type Choice = (IoBackend, Option<io::Error>);

impl Backend {
    /// A ring belongs to the thread that makes it, so this is called on the shard's.
    pub fn open(
        config: &Config,
        sockets: ShardSockets,
        event_fd: &Arc<EventFd>,
    ) -> Result<(Self, Choice), Error> {
        let (batching, memory) = (config.batching(BATCH), &mut Preallocator::resident());
        let has_xdp = sockets.xdp.is_some() || sockets.awaits_xdp;
        let (ordinary, uring_error) = match config.io {
            _ if config.io == IoBackend::Mmsg || has_xdp => (sockets.ordinary, None),
            wanted => match Uring::new(sockets.ordinary, event_fd.clone(), batching, COMPLETIONS) {
                Ok(io) => return Ok((Self::Uring(io), (IoBackend::Uring, None))),
                Err((_, cause)) if wanted == IoBackend::Uring => return Err(Error::Uring(cause)),
                Err((sockets, cause)) => (sockets, Some(cause)),
            },
        };
        let opened = Mmsg::new(ordinary, Some(event_fd.clone()), batching, memory);
        let backend = opened.and_then(|io| Self::Mmsg(io).with_xdp(sockets.xdp, config));
        let choice = (if has_xdp { IoBackend::Xdp } else { IoBackend::Mmsg }, uring_error);
        Ok((backend.map_err(Error::system("set up the sockets"))?, choice))
    }

    pub fn with_xdp(self, queues: Option<XdpQueues>, config: &Config) -> io::Result<Self> {
        match (self, queues) {
            (Self::Mmsg(io), Some(queues)) => {
                Xdp::new(queues, io, config.batching(BATCH), &mut Preallocator::resident()).map(Self::Xdp)
            }
            (backend, _) => Ok(backend),
        }
    }
}
