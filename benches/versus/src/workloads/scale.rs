//! What idle connections cost: 100,000 alone and beside 1,000 players, and a million with no reserve.

use super::options::Options;
use super::statistics::median;
use super::trial::{Trial, loads};
use crate::apps::Behaviour;
use crate::libraries::{Library, SWARM, Variant};
use crate::table::{Table, figure, percent};

const IDLE: usize = 100_000;
const PLAYERS: usize = 1000;

pub fn run(options: &Options) -> anyhow::Result<Table> {
    let players = Trial::tick(SWARM, PLAYERS, options.duration);
    let alone = |_: usize| anyhow::Ok(players.run()?.server_load);
    let mut without: Vec<f64> = (0..options.rounds).map(alone).collect::<Result<_, _>>()?;

    let (server, address) = players.start_server(IDLE + PLAYERS)?;
    let mut idle_clients =
        Trial { behaviour: Behaviour::Idle, clients: IDLE, ..players }.start_clients(address)?;
    idle_clients.line()?;
    let idle_load = |_: usize| anyhow::Ok(loads(&[server.id()], 2 * options.duration)?[0]);
    let idle = median((0..options.rounds).map(idle_load).collect::<Result<Vec<_>, _>>()?);
    let long = Trial { duration: options.duration * options.rounds as u32, ..players };
    let beside = long.run_against(&server, address)?;
    drop((server, idle_clients));
    without.extend((0..options.rounds).map(alone).collect::<Result<Vec<_>, _>>()?);

    let [without, with] =
        [median(without), beside.server_load - idle].map(|load| players.micros_per_client_tick(load));
    let mut table = Table::new("scale", &["", "measured"]);
    table.row(
        "resident bytes per connection, all pools included",
        [figure(beside.server_bytes as f64 / (IDLE + PLAYERS) as f64)],
    );
    table.row("share of a core with all idle", [percent(idle)]);
    table.row("µs per client-tick for 1,000 players alone", [figure(without)]);
    table.row(
        "the same beside them, less the idle share",
        [format!("{} ({:.2}x)", figure(with), with / without)],
    );
    table.row("delivered to those players", [percent(beside.outcome.delivered)]);
    Ok(table)
}

pub fn million(options: &Options) -> anyhow::Result<Table> {
    let trial = Trial::echo(Library::Tickwire(Variant::Lean), (1_000_000, Behaviour::Idle), options.duration);
    let (server, address) = trial.start_server(trial.clients)?;
    let mut clients = trial.start_clients(address)?;
    clients.line()?;
    let mut table = Table::new("million", &["", "measured"]);
    table.row(
        "share of a core",
        [percent(loads(&[server.id()], options.duration * options.rounds as u32)?[0])],
    );
    let bytes = server.resident_bytes()? as f64 / trial.clients as f64;
    table.row("resident bytes per connection, all pools included", [figure(bytes)]);
    Ok(table)
}
