//! Builds the hosts that have one shard and no thread per core. They run on every system.

use std::net::{SocketAddr, ToSocketAddrs};

use super::build::build_shard;
use super::resolve::server_addresses;
use crate::base::Error;
use crate::base::memory::Preallocator;
use crate::config::{Config, IoBackend, Pinning};
use crate::host::{Client, Driver, Host, Server};
use crate::protocol::{Instance, Role, Target};
use crate::queues::GameQueues;
use crate::security::{Credentials, Entropy, PublicKey};
use crate::shard::{EventLoop, new_admission};

pub(super) const BATCH: usize = 64;
/// The most passes in one call, so that a flood cannot keep the game from its frame.
pub(super) const MAX_PASSES: usize = 64;

/// A client's settings, with its server's addresses among them.
pub(super) fn client_config(server: impl ToSocketAddrs, config: Config) -> Result<Config, Error> {
    let mut config = config.for_one_connection().pinning(Pinning::Off).ipv6_only(false);
    config.wire.candidates = server_addresses(server)?;
    // Without a handshake, the address must be chosen before the first message leaves.
    #[cfg(feature = "system")]
    if config.wire.protocol == crate::base::Protocol::Radon {
        config.wire.candidates = vec![super::find_server::narrow(config.wire.candidates.clone(), &config)[0]];
    }
    config.validate().map(|()| config)
}

pub(super) fn server_config(config: Config) -> Result<Config, Error> {
    let config = config.shards(1).workers(1).pinning(Pinning::Off);
    config.validate().map(|()| config)
}

/// A client's game side, which becomes a [`Client`] once its shard has a driver.
pub(super) struct ClientParts {
    config: Config,
    queues: Vec<GameQueues>,
}

impl ClientParts {
    /// `config` is from [`client_config`].
    pub fn build(config: Config) -> Result<(EventLoop, Self), Error> {
        let role = Role::Dial(Target::OwnSockets(config.wire.candidates[0]));
        let (event_loop, queues) =
            build_shard(&config, (0, role), Entropy::System, &mut Preallocator::on_demand())?;
        Ok((event_loop, Self { config, queues }))
    }

    pub fn finish(self, driver: impl Driver + 'static, credentials: &Credentials) -> Result<Client, Error> {
        let host =
            Host::new(self.config, true, self.queues, Box::new(driver), &mut Preallocator::on_demand())?;
        Client::new(host, credentials)
    }
}

/// The same for a [`Server`].
pub(super) struct ServerParts {
    config: Config,
    queues: Vec<GameQueues>,
    address: SocketAddr,
    public_key: PublicKey,
}

impl ServerParts {
    /// `config` is from [`server_config`], and `address` is already bound.
    pub fn build(config: Config, address: SocketAddr) -> Result<(EventLoop, Self), Error> {
        let memory = &mut Preallocator::on_demand();
        let admission =
            new_admission(&config, Instance::starting_now(address), &mut Entropy::System, memory)?;
        let public_key = admission.key.public_key();
        let (event_loop, queues) =
            build_shard(&config, (0, Role::Listen(admission)), Entropy::System, memory)?;
        Ok((event_loop, Self { config, queues, address, public_key }))
    }

    pub fn finish(self, driver: impl Driver + 'static, io: Option<IoBackend>) -> Result<Server, Error> {
        let host =
            Host::new(self.config, false, self.queues, Box::new(driver), &mut Preallocator::on_demand())?;
        Ok(Server::new(vec![host], self.address, self.public_key, io))
    }
}
