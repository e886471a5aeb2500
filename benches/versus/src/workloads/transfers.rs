//! Tickwire's downloads through `tickwire relay`: a bottleneck, a shared one, and one huge message.

use std::time::{Duration, Instant};

use anyhow::ensure;
use tickwire::{Channel, Config, Credentials, Event, Mode, Server, Swarm};

use super::statistics::{milliseconds, quantile};
use crate::process::Process;
use crate::table::{Table, percent};

const BOTTLENECK: &str = "--delay 25ms --bandwidth 2mbit --buffer 1s --shared";
const ONE_WAY: Duration = Duration::from_millis(25);
const LINK_BYTES_PER_SECOND: f64 = 250_000.0;
const DURATION: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_micros(33_333);
const CHUNK: usize = 16 << 10;

struct RelayedHosts {
    server: Server,
    clients: Swarm,
    _relay: Process,
}

impl RelayedHosts {
    fn new(flags: &str, config: Config, clients: usize) -> anyhow::Result<Self> {
        let config = config.max_connections(clients);
        let server = Server::bind("127.0.0.1:0", config.clone())?;
        let mut relay = Process::relay(server.local_addr(), flags)?;
        let mut hosts = Self { server, clients: Swarm::new(relay.address()?, config)?, _relay: relay };
        (0..clients).try_for_each(|_| hosts.clients.connect(&Credentials::trust_anyone()).map(drop))?;
        let start = Instant::now();
        while hosts.server.connections().len() + hosts.clients.connections().len() < 2 * clients {
            drop((hosts.server.poll()?, hosts.clients.wait(TICK)?));
            ensure!(start.elapsed() < DURATION, "no connection through the relay");
        }
        Ok(hosts)
    }

    /// Downloads beside a 30 Hz channel. Returns each client's share of the link, and what the
    /// channel's latency gains at the 99th percentile.
    fn download(mut self) -> anyhow::Result<(Vec<f64>, Option<Duration>)> {
        let (mut shares, mut gains) = (vec![0.0; self.clients.max_connections()], Vec::new());
        let start = self.clients.clock();
        for tick in 1..=DURATION.div_duration_f64(TICK) as u32 {
            drop(self.server.poll()?);
            for client in self.server.connections().to_vec() {
                while self.server.send(client, Mode::ReliableOrdered.on(1), &[0; CHUNK]).is_ok() {}
                self.server.send(client, Mode::Unreliable, &self.clients.clock().as_nanos().to_le_bytes())?;
            }
            self.server.flush();
            std::thread::sleep((start + TICK * tick).saturating_sub(self.clients.clock()));
            for event in &self.clients.poll()? {
                let Event::Message(message) = event else { continue };
                match message.bytes().try_into().map(u128::from_le_bytes) {
                    Ok(sent_at) => gains.push(
                        (message.arrived_at() - Duration::from_nanos(sent_at as u64)).saturating_sub(ONE_WAY),
                    ),
                    Err(_) => {
                        shares[message.connection().index()] +=
                            CHUNK as f64 / (LINK_BYTES_PER_SECOND * DURATION.as_secs_f64())
                    }
                }
            }
        }
        Ok((shares, quantile(&gains, gains.len(), 0.99)))
    }
}

/// How long the largest message takes in the smallest datagrams, if it arrives intact.
fn huge_message() -> anyhow::Result<Duration> {
    let channel = Channel::default().max_message_size(Mode::ReliableOrdered, Channel::MAX_MESSAGE_SIZE);
    let mut hosts = RelayedHosts::new(
        "--delay 5ms --loss 5%",
        Config::default().channel(0, channel).pin_datagram_size(548),
        1,
    )?;
    let mut payload = vec![0; Channel::MAX_MESSAGE_SIZE];
    fastrand::fill(&mut payload);
    let (client, start) = (hosts.server.connections()[0], Instant::now());
    hosts.server.send(client, Mode::ReliableOrdered, &payload)?;
    loop {
        drop(hosts.server.poll()?);
        for event in &hosts.clients.wait(TICK)? {
            if let Event::Message(message) = event {
                ensure!(message.bytes() == payload, "the message was damaged");
                return Ok(start.elapsed());
            }
        }
        ensure!(start.elapsed() < 10 * DURATION, "the message did not arrive");
    }
}

pub fn run() -> anyhow::Result<Table> {
    let mut table =
        Table::new("transfers", &["", "share of the link", "delay gained by the 30 Hz channel, p99"]);
    for (label, flags, clients) in
        [("one download", "", 1), ("one, at 5% loss", "--loss 5%", 1), ("two", "", 2)]
    {
        let (shares, gain) =
            RelayedHosts::new(&format!("{BOTTLENECK} {flags}"), Config::default(), clients)?.download()?;
        table.row(
            label,
            [shares.into_iter().map(percent).collect::<Vec<_>>().join(" and "), milliseconds(gain)],
        );
    }
    let outcome = format!("intact in {:.1} s", huge_message()?.as_secs_f64());
    table.row(
        "64 MiB in 548-byte datagrams; 10 ms round trip, 5% loss, no bottleneck",
        [outcome, String::new()],
    );
    Ok(table)
}
