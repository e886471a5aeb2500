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
    ordinary: Sockets,
    xdp: Option<XdpQueues>,
}

impl From<Sockets> for ShardSockets {
    fn from(ordinary: Sockets) -> Self {
        Self { ordinary, xdp: None }
    }
}

/// Adds XDP to the sockets of a server that is bound to `address`, if its settings ask for that.
pub(super) fn add_xdp(
    sockets: &mut [ShardSockets],
    address: SocketAddr,
    config: &Config,
) -> Result<(), Error> {
    let Some(interface) = config.xdp_interface() else { return Ok(()) };
    let options = XdpOptions {
        interface,
        address,
        ipv6_only: config.ipv6_only,
        shards: config.shards,
        shard_offset: shard_offset(config.wire.protocol),
        frames: config.xdp_frames(),
        checks_payload: config.wire.protocol != Protocol::Native,
    };
    match options.open().map_err(|problem| Error::Xdp { interface: interface.to_owned(), problem }) {
        Ok(queues) => sockets.iter_mut().zip(queues).for_each(|(sockets, queues)| sockets.xdp = Some(queues)),
        Err(error) if config.io == IoBackend::Auto => tracing::warn!("{error}; using the kernel's sockets"),
        Err(error) => return Err(error),
    }
    Ok(())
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
        let (ordinary, uring_error) = match config.io {
            _ if config.io == IoBackend::Mmsg || sockets.xdp.is_some() => (sockets.ordinary, None),
            wanted => match Uring::new(sockets.ordinary, event_fd.clone(), batching, COMPLETIONS) {
                Ok(io) => return Ok((Self::Uring(io), (IoBackend::Uring, None))),
                Err((_, cause)) if wanted == IoBackend::Uring => return Err(Error::Uring(cause)),
                Err((sockets, cause)) => (sockets, Some(cause)),
            },
        };
        let opened =
            Mmsg::new(ordinary, Some(event_fd.clone()), batching, memory).and_then(|io| match sockets.xdp {
                Some(queues) => {
                    Ok((Self::Xdp(Xdp::new(queues, io, batching, memory)?), (IoBackend::Xdp, None)))
                }
                None => Ok((Self::Mmsg(io), (IoBackend::Mmsg, uring_error))),
            });
        opened.map_err(Error::system("set up the sockets"))
    }
}
