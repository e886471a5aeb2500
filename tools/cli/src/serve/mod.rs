//! `tickwire serve` and `tickwire config`.

mod backlogs;
mod close_code;
mod echo;
mod kernel_drops;
mod lobby;
mod settings;
pub mod world;

use std::sync::atomic::AtomicBool;

use close_code::SHUTTING_DOWN;
pub use settings::Args;
use settings::{App, ServeOptions};
use tickwire::ops::{Agones, AgonesOptions, InspectEndpoint, MetricsEndpoint};
use tickwire::{Counter, Monitor, Server};
use tickwire_load::interrupt_flag;

use crate::options::backend_name;
use crate::stdout::say;

pub fn print_config(args: &Args) -> anyhow::Result<()> {
    Ok(say(args.resolve()?.to_toml())?)
}

/// They serve until they are dropped.
fn start_endpoints(
    options: &ServeOptions,
    monitor: &Monitor,
) -> anyhow::Result<(Option<MetricsEndpoint>, Option<InspectEndpoint>)> {
    let metrics = options
        .metrics
        .as_ref()
        .map(|address| MetricsEndpoint::bind(address, monitor.clone()))
        .transpose()?;
    if let Some(metrics) = &metrics {
        tracing::info!("metrics on http://{}/metrics", metrics.local_addr());
    }
    let inspect = |address: &String| InspectEndpoint::bind(address, monitor.clone(), &options.trace_dir);
    let inspect = options.inspect.as_ref().map(inspect).transpose()?;
    if let Some(address) = inspect.as_ref().map(InspectEndpoint::local_addr) {
        tracing::info!("see the connections with: tickwire top {address}");
        if !address.ip().is_loopback() {
            tracing::warn!("whoever can reach {address} sees every player's address and user id");
        }
    }
    Ok((metrics, inspect))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (options, stop) = (args.resolve()?, interrupt_flag()?);
    let config = options.config()?;
    let (is_encrypted, mut server) = (config.is_encrypted(), Server::bind(&options.listen, config)?);
    options.block.iter().try_for_each(|&network| server.block(network))?;
    // The flush puts the block list into effect.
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
    let _endpoints = start_endpoints(&options, &monitor)?;
    let agones = AgonesOptions::default().grace(options.agones_grace).stop_flag(stop.clone());
    let _agones = options.agones.then(|| Agones::start_with(&server, agones)).transpose()?;
    kernel_drops::start_warning(monitor)?;
    // A script that has read `listening on` must find the key and the metrics address in the log.
    crate::log::flush();
    run_app(&options, &mut server, &stop)?;

    tracing::info!("draining {} connection(s)", server.connections().len());
    let unclean = server.drain(SHUTTING_DOWN, options.drain_timeout, |_| {})?;
    let counters = server.counters();
    let (sent, unsent) = (counters.get(Counter::MessagesSent), counters.get(Counter::DroppedClosed));
    tracing::info!(
        "stopped after {sent} messages; {unsent} were cut off, and {unclean} connection(s) did not close cleanly"
    );
    Ok(())
}

/// Prints the ready line and runs the app. `echo` and `world` allocate only when they are created,
/// before that line, so that serving clients allocates nothing.
fn run_app(options: &ServeOptions, server: &mut Server, stop: &AtomicBool) -> anyhow::Result<()> {
    let ready = format!("listening on {}", server.local_addr());
    match options.app {
        App::Echo => {
            let app = echo::Echo::new(server);
            say(&ready)?;
            app.run(server, stop)
        }
        App::World => {
            let app = world::World::new(server, options.follow_link_quality);
            say(&ready)?;
            app.run(server, stop)
        }
        App::Lobby => {
            say(&ready)?;
            lobby::run(server, stop)
        }
    }
}
