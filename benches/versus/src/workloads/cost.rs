//! What a fixed load costs a server, in CPU time or in latency.

use super::options::Options;
use super::statistics::{median, quantile};
use super::trial::{Sample, Trial, interleave};
use crate::apps::{App, Behaviour};
use crate::chart;
use crate::libraries::{Library, PEERS, SWARM, TICKWIRE, Variant};
use crate::table::{Table, figure, percent};

const PLAYERS: usize = 1000;
const XDP: Library = Library::Tickwire(Variant::Xdp);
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
        [Variant::Mmsg, Variant::Uring, Variant::Checksum, Variant::TwoShards].map(trial).to_vec();
    trials.push(Trial { app: App::SharedWorld, ..trials[1] });
    let mut table = tick_table("variants", &trials, options)?;
    table.chart = None;
    Ok(table)
}

pub fn veth_tick(options: &Options) -> anyhow::Result<Table> {
    let trial = |library: Library| Trial::tick(library, PLAYERS, options.duration).over_veth();
    let trials: Vec<Trial> =
        options.select([Library::Floor, XDP, SWARM, Library::Enet]).into_iter().map(trial).collect();
    let mut table = tick_table("veth-tick", &trials, options)?;
    table.chart = None;
    Ok(table)
}

fn echo_table(name: &'static str, unit: &str, trials: &[Trial], options: &Options) -> anyhow::Result<Table> {
    let [per_cpu, per_second] = ["server CPU-second", "second"].map(|span| format!("{unit} per {span}"));
    let mut table = Table::new(name, &["", &per_cpu, "against the first row", &per_second, "delivered"]);
    let rate = |sample: &Sample| sample.outcome.messages as f64 / options.duration.as_secs_f64();
    let mut first = None;
    for (trial, samples) in trials.iter().zip(interleave(trials, options)?) {
        let per_cpu_second = median_of(&samples, |sample| rate(sample) / sample.server_load);
        let ratio = format!("{:.2}x", per_cpu_second / *first.get_or_insert(per_cpu_second));
        table.row(
            trial.library,
            [figure(per_cpu_second), ratio, figure(median_of(&samples, rate)), delivered(&samples)],
        );
    }
    Ok(table)
}

/// quinn comes first, as the fastest of the others.
fn echo_trials(load: (usize, Behaviour), options: &Options) -> Vec<Trial> {
    let others = PEERS.into_iter().filter(|&library| library != Library::Quinn);
    let libraries = options.select([Library::Quinn, TICKWIRE, SWARM].into_iter().chain(others));
    libraries.into_iter().map(|library| Trial::echo(library, load, options.duration)).collect()
}

pub fn echo(options: &Options) -> anyhow::Result<Table> {
    echo_table("echo", "messages", &echo_trials(ECHO, options), options)
}

pub fn veth_echo(options: &Options) -> anyhow::Result<Table> {
    let trial = |library: Library| Trial::echo(library, ECHO, options.duration).over_veth();
    let trials: Vec<Trial> = options.select([Library::Quinn, XDP, SWARM]).into_iter().map(trial).collect();
    echo_table("veth-echo", "messages", &trials, options)
}

pub fn bulk(options: &Options) -> anyhow::Result<Table> {
    echo_table(
        "bulk",
        "MiB",
        &echo_trials((4, Behaviour::Echo { window: 2, size: 1 << 20 }), options),
        options,
    )
}

pub fn raknet(options: &Options) -> anyhow::Result<Table> {
    let (libraries, duration) = ([Library::Raknet, Library::Tickwire(Variant::RakNet)], options.duration);
    let ticks = libraries.map(|library| Trial::tick(library, RAKNET_PLAYERS, duration));
    let echoes = libraries.map(|library| Trial::echo(library, ECHO, duration));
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
    let variants = [Variant::BusyPollHandler, Variant::BusyPoll, Variant::Handler, Variant::Default];
    let libraries = [Library::Enet].into_iter().chain(variants.map(Library::Tickwire));
    let others = PEERS.into_iter().filter(|&library| library != Library::Enet).chain([Library::Blocking]);
    let trial = |library: Library| Trial::echo(library, (1, Behaviour::Ping), options.duration);
    let trials: Vec<Trial> = options.select(libraries.chain(others)).into_iter().map(trial).collect();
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
