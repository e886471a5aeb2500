//! One-way latency and bytes of a 60 Hz reliable stream, through `tickwire relay`.

use std::time::Duration;

use anyhow::Context;

use super::options::Options;
use super::statistics::{milliseconds, quantile};
use super::trial::Trial;
use crate::apps::{App, Behaviour, ONE_WAY_RATE};
use crate::libraries::{Library, PEERS, TICKWIRE};
use crate::table::Table;

const CLIENTS: usize = 4;
const DURATION: Duration = Duration::from_secs(60);
/// What the relay allows for connecting, and for the last messages.
const SLACK: Duration = Duration::from_secs(12);
const HEADERS: u64 = 28;
const LINKS: [(&str, &str); 4] = [
    ("clean", ""),
    ("5% loss", "--loss 5%"),
    ("20% loss", "--loss 20%"),
    ("5% in bursts of 3", "--loss 5% --burst 3"),
];

/// The bytes in one direction's line of the relay's summary, with IP and UDP headers.
fn wire_bytes(summary: &str) -> Option<u64> {
    let mut numbers = summary.split([' ', ',']).filter_map(|word| word.parse::<u64>().ok());
    Some(numbers.next()? * HEADERS + numbers.next()?)
}

fn measure(library: Library, link: &str) -> anyhow::Result<String> {
    let trial =
        Trial { app: App::Sink, behaviour: Behaviour::OneWay, ..Trial::tick(library, CLIENTS, DURATION) };
    let (mut server, address) = trial.start_server(2 * CLIENTS)?;
    let flags = format!("--delay 50ms {link} --duration {}s", (DURATION + SLACK).as_secs());
    let mut relay = crate::process::Process::relay(address, &flags)?;
    let mut clients = trial.start_clients(relay.address()?)?;
    if clients.line().is_err() {
        return Ok("did not connect".to_owned());
    }
    let count = CLIENTS * ONE_WAY_RATE as usize * DURATION.as_secs() as usize;
    let p99 = quantile(&server.outcome()?.latencies, count, 0.99);
    let bytes = [relay.line()?, relay.line()?].iter().map(|line| wire_bytes(line)).sum::<Option<u64>>();
    Ok(format!("{}, {} B", milliseconds(p99), bytes.context("no summary from the relay")? / count as u64))
}

/// The libraries run side by side, since none needs more than a little of a core.
pub fn run(options: &Options) -> anyhow::Result<Table> {
    let libraries = options.select([TICKWIRE].into_iter().chain(PEERS));
    let mut rows = vec![Vec::<String>::new(); libraries.len()];
    for (_, link) in LINKS {
        std::thread::scope(|scope| {
            let runs: Vec<_> =
                libraries.iter().map(|&library| scope.spawn(move || measure(library, link))).collect();
            rows.iter_mut()
                .zip(runs)
                .try_for_each(|(row, run)| run.join().expect("it does not panic").map(|cell| row.push(cell)))
        })?;
    }
    let mut table = Table::new("loss", &[&[""][..], &LINKS.map(|(name, _)| name)].concat());
    libraries.into_iter().zip(rows).for_each(|(library, cells)| table.row(library, cells));
    Ok(table)
}
