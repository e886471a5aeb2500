//! `tickwire serve` and `tickwire config`.

mod echo;
mod lobby;
mod settings;
mod watch;
pub mod world;

use std::sync::atomic::AtomicBool;

pub use settings::Args;
use settings::{App, Setup};
use tickwire::ops::{Agones, MetricsEndpoint};
use tickwire::{Counter, Server};
use tickwire_load::stop_flag;

use crate::options::backend_name;
use crate::say;

/// The close codes: for a server that is going away, and for a client that does not keep up.
const SHUTTING_DOWN: u32 = 0;
const TOO_SLOW: u32 = 1;

pub fn print_config(args: &Args) -> anyhow::Result<()> {
    Ok(say(args.resolve()?.to_toml())?)
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (setup, stop) = (args.resolve()?, stop_flag()?);
    let config = setup.config()?;
    let (is_encrypted, mut server) = (config.is_encrypted(), Server::bind(&setup.listen, config)?);
    setup.block.iter().try_for_each(|&network| server.block(network))?;
    // The block list holds from here on.
    server.flush();
    let (backend, monitor) = (backend_name(server.io_backend()), server.monitor());
    tracing::info!(
        "{} shard(s) on {backend}, for up to {} connections",
        monitor.shards().len(),
        server.max_connections()
    );
    if is_encrypted {
        tracing::info!("server key {}", server.public_key());
    }
    let metrics =
        setup.metrics.as_ref().map(|address| MetricsEndpoint::bind(address, monitor.clone())).transpose()?;
    metrics.iter().for_each(|metrics| tracing::info!("metrics on http://{}/metrics", metrics.local_addr()));
    let _agones = setup.agones.then(|| Agones::start(&server)).transpose()?;
    watch::start(monitor)?;
    // Whoever has seen the ready line finds the key and the metrics address in the log.
    crate::log::flush();
    play(&setup, &mut server, &stop)?;

    tracing::info!("draining {} connection(s)", server.connections().len());
    let unclean = server.drain(SHUTTING_DOWN, setup.drain_timeout, |_| {})?;
    let counters = server.counters();
    let (sent, unsent) = (counters.get(Counter::MessagesSent), counters.get(Counter::DroppedClosed));
    tracing::info!(
        "stopped after {sent} messages; {unsent} were cut off, and {unclean} connection(s) did not close cleanly"
    );
    Ok(())
}

/// `echo` and `world` allocate when they are made, so that the process allocates nothing once
/// it is ready.
fn play(setup: &Setup, server: &mut Server, stop: &AtomicBool) -> anyhow::Result<()> {
    let ready = format!("listening on {}", server.local_addr());
    match setup.app {
        App::Echo => {
            let app = echo::Echo::new(server);
            say(&ready)?;
            app.run(server, stop)
        }
        App::World => {
            let app = world::World::new(server, setup.follow_link_quality);
            say(&ready)?;
            app.run(server, stop)
        }
        App::Lobby => {
            say(&ready)?;
            lobby::run(server, stop)
        }
    }
}
