//! What a rush of logins adds to the delay of those who are playing.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, ensure};
use tickwire::{Client, Config, Credentials, Event, Mode};

use super::options::Options;
use super::statistics::{median, quantile};
use super::trial::Trial;
use crate::affinity::{CLIENT_CORE, pin};
use crate::apps::{Behaviour, EVENT, INPUT, TICK, message, now, number};
use crate::libraries::{Library, SWARM, Variant};
use crate::table::{Table, figure, percent};

const PLAYERS: usize = 1000;
/// These players are timed. Their sockets note when a datagram arrives, so a busy generator adds nothing.
const TIMED: usize = 60;
const LOGINS: usize = 10_000;
/// They are timed for this long without logins, and then for as long as those take.
const BEFORE: Duration = Duration::from_secs(3);
const DURATION: Duration = Duration::from_secs(9);

/// When each event was due, and how much later it arrived.
fn play(server: SocketAddr, is_over: &AtomicBool) -> anyhow::Result<Vec<(Duration, Duration)>> {
    pin(CLIENT_CORE)?;
    let connect = |_: usize| Client::connect(server, &Credentials::trust_anyone(), Config::default());
    let (mut clients, mut events) = ((0..TIMED).map(connect).collect::<Result<Vec<_>, _>>()?, Vec::new());
    while !is_over.load(Relaxed) {
        for client in &mut clients {
            let origin = now() - client.as_host().clock();
            for event in &client.poll()? {
                if let Event::Message(event) = event
                    && event.bytes().len() == EVENT
                {
                    let due = Duration::from_nanos(number(event.bytes()));
                    events.push((due, (origin + event.arrived_at()).saturating_sub(due)));
                }
            }
            // It is refused until the client has connected.
            let _ = client.send(Mode::UnreliableSequenced, &message::<INPUT>(0));
            client.flush();
        }
        std::thread::sleep(TICK);
    }
    Ok(events)
}

/// Returns when the logins began and when they were over.
fn log_in(server: SocketAddr) -> anyhow::Result<[Duration; 2]> {
    std::thread::sleep(BEFORE);
    let rush = Trial::echo(Library::Tickwire(Variant::Rush), (LOGINS, Behaviour::Idle), DURATION);
    let (start, mut newcomers) = (now(), rush.start_clients(server)?);
    // They share the players' core, and must not hold those up.
    Command::new("chrt")
        .args(["--all-tasks", "--idle", "--pid", "0", &newcomers.id().to_string()])
        .status()?;
    newcomers.line()?;
    Ok([start, now()])
}

/// The p99 in milliseconds before and during the logins, the seconds that they took, and the share delivered.
fn sample() -> anyhow::Result<[f64; 4]> {
    let trial = Trial::tick(SWARM, PLAYERS - TIMED, DURATION);
    let (_server, address) = trial.start_server(PLAYERS + LOGINS)?;
    let mut players = trial.start_clients(address)?;
    players.line()?;
    let is_over = AtomicBool::new(false);
    let (span, events) = std::thread::scope(|scope| {
        let (timed, span) = (scope.spawn(|| play(address, &is_over)), log_in(address));
        // The events that are still on their way are the late ones.
        std::thread::sleep(15 * TICK);
        is_over.store(true, Relaxed);
        (span, timed.join().expect("it does not panic"))
    });
    let ([start, end], events) = (span?, events?);
    ensure!(BEFORE + (end - start) < DURATION, "the logins took longer than the players played");
    let p99 = |from: Duration, to: Duration| {
        let within = events.iter().filter(|(due, _)| (from..to).contains(due));
        let delays: Vec<Duration> = within.map(|&(_, delay)| delay).collect();
        quantile(&delays, delays.len(), 0.99)
            .map(|delay| 1e3 * delay.as_secs_f64())
            .context("no event arrived")
    };
    Ok([
        p99(Duration::ZERO, start)?,
        p99(start, end)?,
        (end - start).as_secs_f64(),
        players.outcome()?.delivered,
    ])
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
