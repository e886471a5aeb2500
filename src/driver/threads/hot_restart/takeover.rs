//! The new process's part.

use std::net::SocketAddr;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use super::listener::Offer;
use super::unix::{self, UnixChannel};
use crate::base::Error;
use crate::base::memory::Preallocator;
use crate::base::saved::{RestoreError, require};
use crate::config::Config;
use crate::driver::clock::SystemClock;
use crate::driver::restart::{self, Description, Message, NewProcess};
use crate::driver::threads::backend::{ShardSockets, with_xdp};
use crate::driver::threads::pause::Pauser;
use crate::driver::threads::port::BoundPort;
use crate::host::{Restartable, Server};
use crate::io::SocketGroup;
use crate::protocol::{Instance, shard_offset};
use crate::security::Entropy;
use crate::shard::Clock;

/// A server that is serving, and what it needs for its own successor.
pub(super) struct Started {
    pub server: Server,
    pub pauser: Pauser,
    pub offer: Offer,
    pub awaits_xdp: bool,
}

/// Builds a server on the old one's sockets. Its shards wait.
fn build(
    Message { body, mut descriptors, .. }: Message,
    address: SocketAddr,
    config: &Config,
) -> Result<Started, Error> {
    let old = Description::decode(&body)?;
    old.check(address, config)?;
    require(descriptors.len() == old.shards + 1)?;
    let (address, clock) = (old.address, SystemClock { started: old.clock_origin });
    let listener = UnixListener::from(descriptors.pop().ok_or(RestoreError::Damaged)?);
    let cannot_bind = |cause: std::io::Error| Error::Bind { address, cause };
    let group = SocketGroup::inherit(descriptors, address, config.shards, config.socket_options())
        .map_err(cannot_bind)?;
    let awaits_xdp = with_xdp(address, config, |xdp| xdp.check())?.is_some();
    let sockets = group.shards().map_err(cannot_bind)?.into_iter();
    let sockets = sockets.map(|ordinary| ShardSockets { ordinary, xdp: None, awaits_xdp }).collect();
    let instance = Instance::starting_now(address);
    let admission = old.admission((config, instance), &mut Entropy::System, &mut Preallocator::resident())?;
    let description = Description::of(config, &admission, address, clock.started);
    let (server, pauser) = BoundPort { sockets, address, admission }.start(config, Some(clock))?;
    Ok(Started { server, pauser, offer: Offer { description, group, listener }, awaits_xdp })
}

pub(super) fn take_over(
    process: &mut NewProcess<UnixChannel>,
    (address, config): (SocketAddr, &Config),
    game: &mut impl Restartable,
) -> Result<Started, Error> {
    let mut started = build(process.await_offer()?, address, config)?;
    let (mut paused, clock) = (started.pauser.pause()?, started.pauser.control.clock);
    paused.resumes = false;
    process.say_ready()?;
    let Message { body, descriptors, .. } = process.await_state()?;
    let paused_at =
        restart::restore((&body, descriptors), (&mut paused.shards, &clock), &mut started.server, game)?;
    process.commit()?;
    // From here on an error would drop every player.
    if let Err(error) = started.offer.group.join(shard_offset(config.wire.protocol), config.socket_options())
    {
        tracing::error!(
            "cannot set up the sockets: {error}; new clients may fail to connect until the next start"
        );
    }
    paused.resumes = true;
    drop(paused);
    unix::claim(&started.offer.listener);
    let (connections, pause) = (started.server.monitor().connections().count(), clock.now() - paused_at);
    tracing::info!(
        "took {connections} connection(s) over from process {}, after a pause of {} ms",
        process.0.peer,
        Duration::from_micros(pause).as_millis()
    );
    Ok(started)
}
