//! Tickwire plays the game. Both hosts have a thread for the network, so one loop is both ends' game.

use std::time::{Duration, Instant};

use tickwire::{Client, Counter, Counters, Credentials, Pinning, Server};

use super::relay::RelayThread;
use crate::harness::game::{Game, Session, poll_server};
use crate::harness::outcome::{HEADERS, Outcome};
use crate::harness::scenario::{Path, host_config};

const STEP: Duration = Duration::from_millis(1);

fn bytes_sent(counters: Counters) -> u64 {
    counters.get(Counter::BytesSent) + HEADERS as u64 * counters.get(Counter::DatagramsSent)
}

pub fn play(path: Path, game: Game, end: Duration) -> anyhow::Result<Outcome> {
    let config = host_config().pinning(Pinning::Off);
    let mut server = Server::bind("127.0.0.1:0", config.clone())?;
    let relay = RelayThread::start(server.local_addr(), path)?;
    let mut client = Client::connect_in_background(relay.address, &Credentials::trust_anyone(), config)?;
    let (mut session, start, mut sent) = (Session::new(game, Outcome::default()), Instant::now(), [0; 2]);
    while start.elapsed() < end {
        let now = start.elapsed();
        poll_server(&mut server);
        if let Some(&id) = server.connections().first() {
            session.serve(&mut server, id, now);
        }
        server.flush();
        session.play(&mut client, now);
        session.outcome.server_datagrams.add_growth(now, &mut sent[0], bytes_sent(server.counters()));
        session.outcome.client_datagrams.add_growth(now, &mut sent[1], bytes_sent(client.counters()));
        std::thread::sleep(STEP);
    }
    Ok(session.outcome)
}
