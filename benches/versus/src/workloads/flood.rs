//! How a shard serves players while it is flooded.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::ensure;
use tickwire::{Client, Config, Credentials};

use super::trial::{Trial, loads};
use crate::affinity::{CLIENT_CORE, pin};
use crate::libraries::SWARM;
use crate::table::{Table, figure, percent};
use raw::{COOKIE, DATA, REPLY, RawClient};

#[expect(dead_code, clippy::unwrap_used, reason = "a test's helper, of which only the handshake is needed")]
#[path = "../../../../tests/support/raw.rs"]
mod raw;

const PLAYERS: usize = 500;
const DURATION: Duration = Duration::from_secs(20);
const JUNK_PER_SECOND: f64 = 50_000.0;
const ABANDONED_PER_SECOND: f64 = 500.0;

/// Random bytes, data for no connection, and key offers whose cookie is never echoed.
fn junk(number: u64, server: SocketAddr) -> Vec<u8> {
    let mut bytes = vec![0; fastrand::usize(1..200)];
    fastrand::fill(&mut bytes);
    match number % 3 {
        0 => return RawClient::new(server, server, number).offer(&[0; 16]),
        1 => bytes[0] = DATA,
        _ => {}
    }
    bytes
}

/// Returns how much junk it sent, and how many key agreements it made the server do for handshakes that it then abandoned.
fn flood(from: Ipv4Addr, server: SocketAddr) -> anyhow::Result<[f64; 2]> {
    pin(CLIENT_CORE)?;
    let [junk_socket, handshake_socket] = [UdpSocket::bind((from, 0))?, UdpSocket::bind((from, 0))?];
    handshake_socket.set_nonblocking(true)?;
    let (start, mut sent, mut requested, mut abandoned, mut answer) = (Instant::now(), 0, 0, 0, [0; 256]);
    while start.elapsed() < DURATION {
        let elapsed = start.elapsed().as_secs_f64();
        while (sent as f64) < elapsed * JUNK_PER_SECOND {
            junk_socket.send_to(&junk(sent, server), server)?;
            sent += 1;
        }
        while (requested as f64) < elapsed * ABANDONED_PER_SECOND {
            handshake_socket.send_to(&RawClient::new(server, server, requested).offer(&[0; 16]), server)?;
            requested += 1;
        }
        while handshake_socket.recv(&mut answer).is_ok() {
            if answer[0] == COOKIE {
                let client = RawClient::new(server, server, u64::from_be_bytes(answer[5..13].try_into()?));
                handshake_socket.send_to(&client.offer(&answer[13..29]), server)?;
            }
            abandoned += u64::from(answer[0] == REPLY);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok([sent, abandoned].map(|count| count as f64 / DURATION.as_secs_f64()))
}

fn time_to_join(server: SocketAddr) -> anyhow::Result<Duration> {
    let start = Instant::now();
    let mut client = Client::connect(server, &Credentials::trust_anyone(), Config::default())?;
    while !client.is_connected() {
        drop(client.wait(Duration::from_millis(10))?);
        ensure!(start.elapsed() < DURATION, "a new client could not join");
    }
    Ok(start.elapsed())
}

const MEASURES: [&str; 6] = [
    "junk datagrams per second",
    "handshakes abandoned after the key agreement, per second",
    "delivered to 500 players meanwhile",
    "the slowest of 20 joins",
    "share of the server's core",
    "growth of its memory, in KiB",
];

/// Returns the [`MEASURES`] of a flood from one address. The joining clients have 127.0.0.1.
fn measure(from: Ipv4Addr) -> anyhow::Result<[String; MEASURES.len()]> {
    let trial = Trial::tick(SWARM, PLAYERS, DURATION);
    let (server, address) = trial.start_server(2 * PLAYERS)?;
    let mut players = trial.start_clients(address)?;
    players.line()?;
    let bytes_before = server.resident_bytes()?;
    let flooder = std::thread::spawn(move || flood(from, address));
    let load = loads(&[server.id()], DURATION / 2)?[0];
    let joins = (0..20).map(|_| time_to_join(address)).collect::<Result<Vec<_>, _>>()?;
    let [junk, abandoned] = flooder.join().expect("it does not panic")?;
    Ok([
        figure(junk),
        figure(abandoned),
        percent(players.outcome()?.delivered),
        super::statistics::milliseconds(joins.into_iter().max()),
        percent(load),
        (server.resident_bytes()?.saturating_sub(bytes_before) / 1024).to_string(),
    ])
}

pub fn run() -> anyhow::Result<Table> {
    let mut table = Table::new("flood", &["", "from another address", "from the joining clients' own"]);
    let [other, own] = [measure(Ipv4Addr::new(127, 0, 0, 2))?, measure(Ipv4Addr::LOCALHOST)?];
    for (name, cells) in MEASURES.into_iter().zip(other.into_iter().zip(own)) {
        table.row(name, <[String; 2]>::from(cells));
    }
    Ok(table)
}
