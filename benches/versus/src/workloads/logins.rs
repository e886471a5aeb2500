//! What a rush of logins adds to the delay of those who are playing.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::process::{Pid, setpriority_process};

use super::options::Options;
use super::statistics::{median, quantile};
use super::trial::Trial;
use crate::apps::Behaviour;
use crate::libraries::{Library, SWARM, Variant};
use crate::table::{Table, figure, percent};

const PLAYERS: usize = 1000;
const LOGINS: usize = 10_000;
/// The players are timed for this long without logins, and then for as long as those take.
const BEFORE: Duration = Duration::from_secs(3);
const DURATION: Duration = Duration::from_secs(12);
const LOWEST_PRIORITY: i32 = 19;

/// The p99 in milliseconds before and during the logins, the seconds that they took, and the share delivered.
fn sample() -> anyhow::Result<[f64; 4]> {
    let trial = Trial::tick(SWARM, PLAYERS, DURATION);
    let (_server, address) = trial.start_server(PLAYERS + LOGINS)?;
    let mut players = trial.start_clients(address)?;
    players.line()?;
    let start = Instant::now();
    std::thread::sleep(BEFORE);
    let rush = Trial::echo(Library::Tickwire(Variant::Rush), (LOGINS, Behaviour::Idle), DURATION);
    let mut newcomers = rush.start_clients(address)?;
    // They share the players' core, and it is the server's delay that is wanted.
    setpriority_process(Pid::from_raw(newcomers.id().as_raw()), LOWEST_PRIORITY)?;
    newcomers.line()?;
    let (end, outcome) = (start.elapsed(), players.outcome()?);
    ensure!(end < DURATION, "the logins took longer than the players played");
    // Events are timed at an even rate, so a part of the list is the same part of the time.
    let index = |time: Duration| (outcome.latencies.len() as f64 * time.div_duration_f64(DURATION)) as usize;
    let p99 = |from: Duration, to: Duration| {
        let spans = &outcome.latencies[index(from)..index(to)];
        quantile(spans, spans.len(), 0.99).map(|span| 1e3 * span.as_secs_f64()).context("no event arrived")
    };
    Ok([p99(Duration::ZERO, BEFORE)?, p99(BEFORE, end)?, (end - BEFORE).as_secs_f64(), outcome.delivered])
}

pub fn run(options: &Options) -> anyhow::Result<Table> {
    let samples = (0..options.rounds).map(|_| sample()).collect::<Result<Vec<_>, _>>()?;
    let [before, _, seconds, delivered] =
        [0, 1, 2, 3].map(|column| median(samples.iter().map(|row| row[column])));
    let mut table = Table::new("logins", &["", "measured"]);
    table.row("p99 delay of 1,000 players, in ms", [figure(before)]);
    table.row(
        "added to it by 10,000 logins at once",
        [figure(median(samples.iter().map(|row| row[1] - row[0])))],
    );
    table.row("seconds until all were in", [figure(seconds)]);
    table.row("delivered to the players", [percent(delivered)]);
    Ok(table)
}
