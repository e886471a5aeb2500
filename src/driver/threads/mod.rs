//! The driver of servers and swarms: one thread for each shard.

mod backend;
mod batcher;
mod control;
mod handler;
#[cfg(feature = "hot-restart")]
mod hot_restart;
mod machine;
mod notifier;
mod pause;
mod port;
mod shard_driver;
mod shard_loop;
mod shard_threads;

use std::net::{Ipv4Addr, ToSocketAddrs};

use backend::ShardSockets;
pub use handler::{Handler, HandlerServer};
#[cfg(feature = "hot-restart")]
pub use hot_restart::HotRestart;
use port::{BoundPort, start};

use crate::base::Error;
use crate::config::{Config, IoBackend};
use crate::driver::find_server::narrow;
use crate::driver::resolve::server_addresses;
use crate::driver::sockets::open_for;
use crate::host::{Server, Swarm};
use crate::io::Sockets;
use crate::protocol::{Role, Target, shard_offset};

/// A swarm's loopback addresses start here, clear of those that programs commonly use.
const FIRST_SWARM_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);
const SWARM_ADDRESSES: usize = (255 << 16) - 2;

impl Server {
    /// Allocates everything, binds the address and starts the shards.
    ///
    /// `[::]` takes IPv4 and IPv6 clients, and port 0 picks a free port.
    pub fn bind(address: impl ToSocketAddrs, config: Config) -> Result<Self, Error> {
        machine::check(&config)?;
        BoundPort::open(address, &config)?.start(&config, None).map(|(server, _)| server)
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
        let (mut hosts, io, _) = start(&config, true, endpoints, None)?;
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
