//! The driver of servers and swarms: one thread for each shard.

mod backend;
mod batcher;
mod control;
mod handler;
mod machine;
mod notifier;
mod shard_driver;
mod shard_loop;
mod shard_threads;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use backend::{ShardSockets, add_xdp};
use control::ThreadControl;
pub use handler::{Handler, HandlerServer};
use shard_driver::ShardDriver;
use shard_threads::{ShardSetup, ShardThreads};

use crate::base::Error;
use crate::base::memory::Preallocator;
use crate::config::{Config, IoBackend};
use crate::driver::find_server::narrow;
use crate::driver::resolve::{resolve, server_addresses};
use crate::driver::sockets::open_for;
use crate::host::{Host, Server, Swarm};
use crate::io::Sockets;
use crate::protocol::{Admission, Instance, Role, Target, shard_offset};
use crate::queues::GameQueues;
use crate::security::Entropy;
use crate::shard::new_admission;

/// A swarm's loopback addresses start here, clear of those that programs commonly use.
const FIRST_SWARM_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);
const SWARM_ADDRESSES: usize = (255 << 16) - 2;

impl Server {
    /// Allocates everything, binds the address and starts the shards.
    ///
    /// `[::]` takes IPv4 and IPv6 clients, and port 0 picks a free port.
    pub fn bind(address: impl ToSocketAddrs, config: Config) -> Result<Self, Error> {
        machine::check(&config)?;
        let BoundPort { sockets, address, admission } = BoundPort::open(address, &config)?;
        let endpoints = sockets.into_iter().map(|sockets| (sockets, Role::Listen(admission.clone())));
        let (hosts, io) = start(&config, false, endpoints.collect())?;
        Ok(Self::new(hosts, address, admission.key.public_key(), Some(io)))
    }
}

/// Starts shards for a game that has threads of its own. Returns a host for each of those.
fn start(
    config: &Config,
    dials: bool,
    endpoints: Vec<(ShardSockets, Role)>,
) -> Result<(Vec<Host>, IoBackend), Error> {
    let attach = |queues: Vec<GameQueues>, _: &Arc<ThreadControl>| Ok(((), queues.into_iter()));
    let (shard_threads, mut shards) = ShardThreads::start(
        config,
        endpoints.into_iter().map(|(sockets, role)| ShardSetup { sockets, role, attach }).collect(),
    )?;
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
    Ok(((0..config.workers).map(host).collect::<Result<_, _>>()?, io))
}

/// A server's port, and what its shards share.
struct BoundPort {
    sockets: Vec<ShardSockets>,
    address: SocketAddr,
    admission: Arc<Admission>,
}

impl BoundPort {
    fn open(address: impl ToSocketAddrs, config: &Config) -> Result<Self, Error> {
        let (sockets, address) = open_port(resolve(address)?, config)?;
        let asked = config.socket_buffer;
        if let Some(granted) = sockets.first().map(Sockets::receive_buffer).filter(|&granted| granted < asked)
        {
            tracing::warn!(
                "the kernel gave a {granted}-byte receive buffer; run `sysctl -w net.core.rmem_max={asked}` to ride out bursts"
            );
        }
        let mut sockets: Vec<ShardSockets> = sockets.into_iter().map(ShardSockets::from).collect();
        add_xdp(&mut sockets, address, config)?;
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

impl Swarm {
    /// Allocates everything for `max_connections` clients of one server, and starts the shards.
    ///
    /// Of a name's addresses it takes the one that [answers](crate::find_server). If none does yet, each client tries them all.
    ///
    /// For a server in 127.0.0.0/8, each shard has one socket and each client its own loopback
    /// address. For any other, each client has a socket, so the limit on open files must allow that.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tickwire::{Config, Credentials, Server, Swarm};
    ///
    /// let config = Config::default().max_connections(20);
    /// let mut server = Server::bind("127.0.0.1:0", config.clone())?;
    /// let mut swarm = Swarm::new(server.local_addr(), config)?;
    /// for _ in 0..20 {
    ///     swarm.connect(&Credentials::trust_key(server.public_key()))?;
    /// }
    /// swarm.flush();
    /// while server.connections().len() < 20 && server.clock() < Duration::from_secs(60) {
    ///     drop(server.wait(Duration::from_millis(100))?);
    /// }
    /// assert_eq!(server.connections().len(), 20);
    /// # Ok::<(), tickwire::Error>(())
    /// ```
    pub fn new(server: impl ToSocketAddrs, config: Config) -> Result<Self, Error> {
        if config.io == IoBackend::Xdp {
            return Err(Error::config(
                "io",
                "xdp is for servers, which have one port; a swarm needs auto, uring or mmsg",
            ));
        }
        let mut config = config.workers(1);
        config.interface = None;
        machine::check(&config)?;
        config.wire.candidates = narrow(server_addresses(server)?, &config);
        config.ipv6_only = false;
        let endpoints = (0..config.shards)
            .map(|shard| open_dialling_sockets(&mut config, shard))
            .collect::<Result<_, _>>()?;
        let (mut hosts, io) = start(&config, true, endpoints)?;
        Ok(Self::from_host(hosts.remove(0), config.wire.candidates[0], Some(io)))
    }
}

fn open_dialling_sockets(config: &mut Config, shard: usize) -> Result<(ShardSockets, Role), Error> {
    let (server, is_alone) = (config.wire.candidates[0], config.wire.candidates.len() == 1);
    let on_loopback = is_alone
        && server.is_ipv4()
        && server.ip().is_loopback()
        && config.max_connections <= SWARM_ADDRESSES;
    // Without connection ids, only the address that a datagram came to tells whose it is.
    let open = || {
        Sockets::dial_from_all_of_loopback(
            config.socket_options(),
            shard_offset(config.wire.protocol).is_none(),
        )
    };
    if let Some(Ok(sockets)) = on_loopback.then(open) {
        let first = Ipv4Addr::from(u32::from(FIRST_SWARM_ADDRESS) + config.first_index(shard) as u32);
        return Ok((sockets.into(), Role::Dial(Target::OwnAddresses { server, first })));
    }
    let sockets = open_for(config, |address, config| {
        Sockets::dial(address, config.slots(shard), config.socket_options())
    })?;
    Ok((sockets.into(), Role::Dial(Target::OwnSockets(server))))
}
