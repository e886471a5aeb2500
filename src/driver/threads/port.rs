//! Binds a server's port, and starts shards and their hosts.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use super::backend::{ShardSockets, with_xdp};
use super::control::ThreadControl;
use super::pause::Pauser;
use super::shard_driver::ShardDriver;
use super::shard_threads::{ShardSetup, ShardThreads};
use crate::base::Error;
use crate::base::memory::Preallocator;
use crate::config::{Config, IoBackend};
use crate::driver::clock::SystemClock;
use crate::driver::resolve::resolve;
use crate::host::{Host, Server};
use crate::io::Sockets;
use crate::protocol::{Admission, Instance, Role, shard_offset};
use crate::queues::GameQueues;
use crate::security::Entropy;
use crate::shard::new_admission;

/// Starts shards for a game that has threads of its own. Returns a host for each of those.
pub(super) fn start(
    config: &Config,
    dials: bool,
    endpoints: Vec<(ShardSockets, Role)>,
    inherited: Option<SystemClock>,
) -> Result<(Vec<Host>, IoBackend, Pauser), Error> {
    let attach = |queues: Vec<GameQueues>, _: &Arc<ThreadControl>| Ok(((), queues.into_iter()));
    let (shard_threads, mut shards) = ShardThreads::start(
        config,
        endpoints.into_iter().map(|(sockets, role)| ShardSetup { sockets, role, attach }).collect(),
        inherited,
    )?;
    let pauser = shard_threads.pauser.clone();
    let (control, io, mut shard_threads) =
        (shard_threads.control.clone(), shard_threads.io, Some(shard_threads));
    let host = |worker: usize| {
        let driver = Box::new(ShardDriver::new(control.clone(), worker, shard_threads.take()));
        Host::new(
            config.clone(),
            dials,
            shards.iter_mut().filter_map(Iterator::next).collect(),
            driver,
            &mut Preallocator::resident(),
        )
    };
    Ok(((0..config.workers).map(host).collect::<Result<_, _>>()?, io, pauser))
}

/// A server's port, and what its shards share.
pub(super) struct BoundPort {
    pub sockets: Vec<ShardSockets>,
    pub address: SocketAddr,
    pub admission: Arc<Admission>,
}

impl BoundPort {
    pub fn open(address: impl ToSocketAddrs, config: &Config) -> Result<Self, Error> {
        let (sockets, address) = open_port(resolve(address)?, config)?;
        let asked = config.socket_buffer;
        if let Some(granted) = sockets.first().map(Sockets::receive_buffer).filter(|&granted| granted < asked)
        {
            tracing::warn!(
                "the kernel gave a {granted}-byte receive buffer; run `sysctl -w net.core.rmem_max={asked}` to ride out bursts"
            );
        }
        let mut sockets: Vec<ShardSockets> = sockets.into_iter().map(ShardSockets::from).collect();
        let queues = with_xdp(address, config, |xdp| xdp.open())?.unwrap_or_default();
        sockets.iter_mut().zip(queues).for_each(|(sockets, queues)| sockets.xdp = Some(queues));
        Ok(Self {
            sockets,
            address,
            admission: new_admission(
                config,
                Instance::starting_now(address),
                &mut Entropy::System,
                &mut Preallocator::resident(),
            )?,
        })
    }

    /// See [`ShardThreads::start`].
    pub fn start(self, config: &Config, inherited: Option<SystemClock>) -> Result<(Server, Pauser), Error> {
        let endpoints =
            self.sockets.into_iter().map(|sockets| (sockets, Role::Listen(self.admission.clone())));
        let (hosts, io, pauser) = start(config, false, endpoints.collect(), inherited)?;
        Ok((Server::new(hosts, self.address, self.admission.key.public_key(), Some(io)), pauser))
    }
}

/// The kernel takes a moment to free the port of a killed process that had an io_uring.
fn open_port(address: SocketAddr, config: &Config) -> Result<(Vec<Sockets>, SocketAddr), Error> {
    let mut retries = 0..25;
    loop {
        match Sockets::listen(
            address,
            config.shards,
            shard_offset(config.wire.protocol),
            config.socket_options(),
        ) {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse && retries.next().is_some() => {
                std::thread::sleep(Duration::from_millis(10))
            }
            outcome => return outcome.map_err(|cause| Error::Bind { address, cause }),
        }
    }
}
