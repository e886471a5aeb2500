//! `tickwire serve` and `tickwire config`.

mod backlogs;
mod close_code;
mod echo;
pub mod game;
mod kernel_drops;
mod lobby;
mod restart;
mod services;
mod settings;
mod ticker;
pub mod world;
mod zone;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use close_code::SHUTTING_DOWN;
use game::Game;
use restart::Process;
use services::Services;
pub use settings::Args;
use settings::{App, ServeOptions};
use tickwire::ops::{Agones, AgonesOptions};
use tickwire::{Config, Counter, GameState, HotRestart, Server};
use tickwire_load::interrupt_flag;

use crate::options::backend_name;
use crate::stdout::say;

pub fn print_config(args: &Args) -> anyhow::Result<()> {
    Ok(say(args.resolve()?.to_toml())?)
}

/// `echo` and `world` allocate only when they are created, before the ready line, so that serving clients allocates
/// nothing.
pub fn run(args: &Args) -> anyhow::Result<()> {
    let (options, stop) = (args.resolve()?, interrupt_flag()?);
    let config = options.config()?;
    config.validate()?;
    let clients = config.connection_limit();
    match options.app {
        App::Echo => run_game(&options, config, &stop, echo::Echo::new(clients)),
        App::World => {
            run_game(&options, config, &stop, world::World::new(clients, options.follow_link_quality))
        }
        App::Zone => run_game(&options, config.clone(), &stop, zone::ZoneApp::new(options.npcs, &config)?),
        App::Lobby => {
            let mut server = Server::bind(&options.listen, config.clone())?;
            let services = Services::start(&options, &mut server, &mut GameState::default())?;
            let _agones = start_agones(&options, &server, &stop)?;
            say_ready(&server, &config, &services)?;
            lobby::run(&mut server, &stop)?;
            drain(&options, &mut server)
        }
    }
}

fn run_game(
    options: &ServeOptions,
    config: Config,
    stop: &Arc<AtomicBool>,
    game: impl Game,
) -> anyhow::Result<()> {
    let mut process = Process { options, game, services: None };
    let (mut server, mut restart) = match &options.hot_restart {
        Some(path) => HotRestart::start(path, &options.listen, config.clone(), &mut process)
            .map(|(server, restart)| (server, Some(restart)))?,
        None => (Server::bind(&options.listen, config.clone())?, None),
    };
    let _agones;
    match &process.services {
        // It has the players now, so a closed standard output must not end it.
        Some(services) => _ = say_ready(&server, &config, services),
        None => {
            let services =
                process.services.insert(Services::start(options, &mut server, &mut GameState::default())?);
            _agones = start_agones(options, &server, stop)?;
            say_ready(&server, &config, services)?;
        }
    }
    while !stop.load(Ordering::Relaxed) {
        process.game.step(&mut server)?;
        if let Some(successor) =
            restart.as_mut().and_then(|it| it.give_way(&mut server, &mut [], &mut process))
        {
            restart::name_successor(successor);
            tracing::info!("process {successor} has taken over");
            return Ok(());
        }
    }
    drop(restart);
    drain(options, &mut server)
}

fn start_agones(
    options: &ServeOptions,
    server: &Server,
    stop: &Arc<AtomicBool>,
) -> anyhow::Result<Option<Agones>> {
    let agones = AgonesOptions::default().grace(options.agones_grace).stop_flag(stop.clone());
    Ok(options.agones.then(|| Agones::start_with(server, agones)).transpose()?)
}

fn say_ready(server: &Server, config: &Config, services: &Services) -> std::io::Result<()> {
    let (shards, backend) = (server.monitor().shards().len(), backend_name(server.io_backend()));
    tracing::info!("{shards} shard(s) on {backend}, for up to {} connections", server.max_connections());
    if config.is_encrypted() {
        tracing::info!("server key {}", server.public_key());
    }
    services.log();
    // A script that has read `listening on` must find the key and the metrics address in the log.
    crate::log::flush();
    say(format_args!("listening on {}", server.local_addr()))
}

fn drain(options: &ServeOptions, server: &mut Server) -> anyhow::Result<()> {
    tracing::info!("draining {} connection(s)", server.connections().len());
    let unclean = server.drain(SHUTTING_DOWN, options.drain_timeout, |_| {})?;
    let counters = server.counters();
    let (sent, unsent) = (counters.get(Counter::MessagesSent), counters.get(Counter::DroppedClosed));
    tracing::info!(
        "stopped after {sent} messages; {unsent} were cut off, and {unclean} connection(s) did not close cleanly"
    );
    Ok(())
}
