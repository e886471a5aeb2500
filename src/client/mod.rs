//! The drivers without shards. They run on every system.

mod background;
mod polled;
#[cfg(all(feature = "tokio-uring", target_os = "linux"))]
mod tokio_uring;
mod transport;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

pub use transport::Transport;

use crate::config::{Config, Pinning};
use crate::error::Error;
use crate::host::{Client, Driver, Host, Server, assemble, listen};
use crate::io::dialling_address;
use crate::memory::Budget;
use crate::protocol::{Instance, Protocol, Role, Target};
use crate::pump::Pump;
use crate::security::{Credentials, Entropy};
use crate::system::{resolve_all, resolve_server};

const BATCH: usize = 64;
/// The most passes in one call, so that a flood cannot keep the game from its frame.
const MAX_PASSES: usize = 64;

/// A client's settings, with its server's addresses among them.
fn dialling(server: impl ToSocketAddrs, config: Config) -> Result<Config, Error> {
    let mut config = config.for_one_connection().pinning(Pinning::Off).ipv6_only(false);
    // Without a handshake there is no telling which of several addresses answers.
    config.wire.candidates = if config.wire.protocol == Protocol::Radon {
        vec![resolve_server(server)?]
    } else {
        resolve_all(server)?
    };
    Ok(config)
}

/// Opens a socket that reaches all the candidates or, on a machine without IPv6, those of IPv4.
fn open_for<T>(config: &mut Config, open: impl Fn(SocketAddr, &Config) -> io::Result<T>) -> Result<T, Error> {
    config.validate()?;
    let address = dialling_address(&config.wire.candidates);
    match open(address, config) {
        Err(_) if address.is_ipv6() && config.wire.candidates.iter().any(SocketAddr::is_ipv4) => {
            config.wire.candidates.retain(SocketAddr::is_ipv4);
            open_for(config, open)
        }
        opened => opened.map_err(|cause| Error::Bind { address, cause }),
    }
}

/// Builds a host of one core. `drive` takes the core, and returns what runs it.
fn build(
    config: Config,
    role: Role,
    drive: impl FnOnce(Pump) -> Result<Box<dyn Driver>, Error>,
) -> Result<Host, Error> {
    let (budget, dials) = (&mut Budget::on_demand(), matches!(role, Role::Dial(_)));
    let (halves, core) = assemble(&config, 0, role, Entropy::System, budget)?;
    let driver = drive(Pump::new(core, &config, BATCH, budget)?)?;
    Host::new(config, dials, halves, driver, budget)
}

fn build_client(
    config: Config,
    credentials: &Credentials,
    drive: impl FnOnce(Pump) -> Result<Box<dyn Driver>, Error>,
) -> Result<Client, Error> {
    config.validate()?;
    let role = Role::Dial(Target::OwnSockets(config.wire.candidates[0]));
    Client::over(build(config, role, drive)?, credentials)
}

fn build_server(
    config: Config,
    address: SocketAddr,
    io: Option<crate::IoBackend>,
    drive: impl FnOnce(Pump) -> Result<Box<dyn Driver>, Error>,
) -> Result<Server, Error> {
    let config = config.shards(1).workers(1).pinning(Pinning::Off);
    config.validate()?;
    let admission =
        listen(&config, Instance::starting_now(address), &mut Entropy::System, &mut Budget::on_demand())?;
    let public_key = admission.key.public_key();
    Ok(Server::new(build(config, Role::Listen(admission), drive)?, address, public_key, io))
}
