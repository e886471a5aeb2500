//! What a fixed load costs a server, in CPU time or in latency.

use super::options::Options;
use super::statistics::{median, quantile};
use super::trial::{Sample, Trial, interleave};
use crate::apps::{App, Behaviour};
use crate::chart;
use crate::libraries::{Library, PEERS, SWARM, TICKWIRE, Variant};
use crate::table::{Table, figure, percent};

const PLAYERS: usize = 1000;
/// Few enough for rust-raknet's server and its clients.
const RAKNET_PLAYERS: usize = 800;
const ECHO: (usize, Behaviour) = (64, Behaviour::Echo { window: 64, size: 64 });

fn median_of(samples: &[Sample], value: impl Fn(&Sample) -> f64) -> f64 {
    median(samples.iter().map(value))
}

fn delivered(samples: &[Sample]) -> String {
    percent(median_of(samples, |sample| sample.outcome.delivered))
}

/// The server's and the clients' microseconds for each client-tick.
fn tick_costs(trial: &Trial, samples: &[Sample]) -> [f64; 2] {
    [median_of(samples, |sample| sample.server_load), median_of(samples, |sample| sample.client_load)]
        .map(|load| trial.micros_per_client_tick(load))
}

fn tick_table(name: &'static str, trials: &[Trial], options: &Options) -> anyhow::Result<Table> {
    let header =
        ["", "server µs per client-tick", "against the first row", "delivered", "clients' µs", "server MiB"];
    let (mut table, mut bars) = (Table::new(name, &header), Vec::new());
    for (trial, samples) in trials.iter().zip(interleave(trials, options)?) {
        let [server, clients] = tick_costs(trial, &samples);
        let label =
            format!("{}{}", trial.library, if trial.app == App::SharedWorld { ", broadcast" } else { "" });
        bars.push((label.clone(), server));
        let mebibytes = median_of(&samples, |sample| sample.server_bytes as f64) / f64::from(1 << 20);
        let ratio = format!("{:.2}x", server / bars[0].1);
        table.row(label, [figure(server), ratio, delivered(&samples), figure(clients), figure(mebibytes)]);
    }
    table.chart = Some(chart::bars("Server CPU per client-tick, in µs: 1,000 clients at 30 Hz", bars));
    Ok(table)
}

pub fn tick(options: &Options) -> anyhow::Result<Table> {
    let libraries = options.select([Library::Floor, TICKWIRE, SWARM].into_iter().chain(PEERS));
    let trials: Vec<Trial> =
        libraries.into_iter().map(|library| Trial::tick(library, PLAYERS, options.duration)).collect();
    tick_table("tick", &trials, options)
}

pub fn variants(options: &Options) -> anyhow::Result<Table> {
    let trial = |variant: Variant| Trial::tick(Library::Tickwire(variant), PLAYERS, options.duration);
    let mut trials =
        [Variant::Default, Variant::Mmsg, Variant::Checksum, Variant::TwoShards].map(trial).to_vec();
    trials.push(Trial { app: App::SharedWorld, ..trials[0] });
    let mut table = tick_table("variants", &trials, options)?;
    table.chart = None;
    Ok(table)
}

fn echo_window(
    mut table: Table,
    (clients, behaviour): (usize, Behaviour),
    options: &Options,
) -> anyhow::Result<Table> {
    let trial =
        |library: Library| Trial { library, app: App::Echo, behaviour, clients, duration: options.duration };
    let trials: Vec<Trial> =
        options.select([TICKWIRE, SWARM].into_iter().chain(PEERS)).into_iter().map(trial).collect();
    let rate = |sample: &Sample| sample.outcome.messages as f64 / options.duration.as_secs_f64();
    for (trial, samples) in trials.iter().zip(interleave(&trials, options)?) {
        let per_cpu_second = median_of(&samples, |sample| rate(sample) / sample.server_load);
        table.row(
            trial.library,
            [figure(per_cpu_second), figure(median_of(&samples, rate)), delivered(&samples)],
        );
    }
    Ok(table)
}

pub fn echo(options: &Options) -> anyhow::Result<Table> {
    let table =
        Table::new("echo", &["", "messages per server CPU-second", "messages per second", "delivered"]);
    echo_window(table, ECHO, options)
}

pub fn bulk(options: &Options) -> anyhow::Result<Table> {
    let table = Table::new("bulk", &["", "MiB per server CPU-second", "MiB per second", "delivered"]);
    echo_window(table, (4, Behaviour::Echo { window: 2, size: 1 << 20 }), options)
}

pub fn raknet(options: &Options) -> anyhow::Result<Table> {
    let (libraries, duration) = ([Library::Raknet, Library::Tickwire(Variant::RakNet)], options.duration);
    let ticks = libraries.map(|library| Trial::tick(library, RAKNET_PLAYERS, duration));
    let echoes = libraries.map(|library| Trial {
        library,
        app: App::Echo,
        behaviour: ECHO.1,
        clients: ECHO.0,
        duration,
    });
    let samples = interleave(&[ticks, echoes].concat(), options)?;
    let header = ["", "tick: µs per client-tick", "delivered", "echo: µs per message", "delivered"];
    let (mut table, mut first) = (Table::new("raknet", &header), None);
    for (row, library) in libraries.into_iter().enumerate() {
        let (tick, echo) = (&samples[row], &samples[libraries.len() + row]);
        let per_message = median_of(echo, |sample| {
            1e6 * sample.server_load * duration.as_secs_f64() / sample.outcome.messages as f64
        });
        let costs = [tick_costs(&ticks[row], tick)[0], per_message];
        let first: [f64; 2] = *first.get_or_insert(costs);
        let [tick_cost, echo_cost] =
            [0, 1].map(|column| format!("{} ({:.2}x)", figure(costs[column]), costs[column] / first[column]));
        table.row(library, [tick_cost, delivered(tick), echo_cost, delivered(echo)]);
    }
    Ok(table)
}

pub fn quiet(options: &Options) -> anyhow::Result<Table> {
    let trial = |library: Library| Trial {
        library,
        app: App::Echo,
        behaviour: Behaviour::Ping,
        clients: 1,
        duration: options.duration,
    };
    let trials: Vec<Trial> = options
        .select([Library::Blocking, TICKWIRE, Library::Tickwire(Variant::Handler)].into_iter().chain(PEERS))
        .into_iter()
        .map(trial)
        .collect();
    let mut table = Table::new("quiet", &["", "median µs", "against the first row", "p99 µs", "delivered"]);
    let mut first = None;
    for (trial, samples) in trials.iter().zip(interleave(&trials, options)?) {
        let [p50, p99] = [0.5, 0.99].map(|share| {
            median_of(&samples, |Sample { outcome, .. }| {
                quantile(&outcome.latencies, outcome.latencies.len(), share)
                    .map_or(f64::NAN, |span| span.as_secs_f64() * 1e6)
            })
        });
        let ratio = format!("{:.2}x", p50 / *first.get_or_insert(p50));
        table.row(trial.library, [figure(p50), ratio, figure(p99), delivered(&samples)]);
    }
    Ok(table)
}
