//! Journeys and bots in the simulator, where every figure is exact.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod bots;
mod files;
mod networks;
mod steps;
mod streams;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::sim::Simulator;
use tickwire::{Config, ConnectionId, Event, Mode};
use tickwire_load::{Error, LoadTest, Report, Scenario};

const SERVER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1)), 7777);

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// One client for this many seconds, in a group with these lines.
fn scenario(seconds: u32, group: &str) -> Result<Scenario, Error> {
    let text =
        format!("clients = 1\nstage = [{{ duration = '{seconds}s', clients = 1 }}]\n[[group]]\n{group}");
    Scenario::from_toml("test.toml", &text)
}

fn test(seconds: u32, group: &str) -> LoadTest {
    scenario(seconds, group).unwrap().against(SERVER, Config::default()).unwrap()
}

/// Messages to send, each after so many milliseconds.
type Answers = Vec<(u64, Vec<u8>)>;

fn now(message: impl AsRef<[u8]>) -> Answers {
    vec![(0, message.as_ref().to_vec())]
}

/// The report, and what the server heard with the millisecond of each. `answer` gets each message, and each
/// hello after `hello `.
fn run_with(
    test: &LoadTest,
    config: Config,
    mut answer: impl FnMut(&[u8]) -> Answers,
) -> Result<(Report, Vec<(u128, String)>), Error> {
    let (mut sim, mut heard) = (Simulator::new(1), Vec::new());
    let (mut server, mut due) =
        (sim.server(SERVER, config)?, BTreeMap::<Duration, Vec<(ConnectionId, Vec<u8>)>>::new());
    let report = test.simulate(&mut sim, |sim| {
        for event in &server.poll()? {
            let bytes = match event {
                Event::Connected(peer) => [b"hello ", peer.hello()].concat(),
                Event::Message(message) => message.bytes().to_vec(),
                _ => continue,
            };
            heard.push((sim.now().as_millis(), bytes.escape_ascii().to_string()));
            for (delay, reply) in answer(&bytes) {
                due.entry(sim.now() + ms(delay)).or_default().push((event.connection(), reply));
            }
        }
        for (client, reply) in due.remove(&sim.now()).into_iter().flatten() {
            let _ = server.send(client, Mode::Reliable, &reply);
        }
        server.flush();
        Ok(())
    })?;
    Ok((report, heard))
}

fn run(test: &LoadTest, answer: impl FnMut(&[u8]) -> Answers) -> (Report, Vec<(u128, String)>) {
    run_with(test, Config::default(), answer).unwrap()
}

fn texts(heard: &[(u128, String)]) -> String {
    heard.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("|")
}

/// An operation's count, failures, timeouts, and longest latency in milliseconds.
fn figures(report: &Report, name: &str) -> [u64; 4] {
    let stats = report.operation(name).unwrap();
    [
        stats.count(),
        stats.failed(),
        stats.timed_out(),
        stats.latency(1.0).unwrap_or_default().as_millis() as u64,
    ]
}
