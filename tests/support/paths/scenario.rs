//! Runs games over a path in the simulator.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use tickwire::sim::{Datagram, Link, Simulator};
use tickwire::{Client, Config, Credentials, Server};

use super::game::{Game, Session, poll_server};
use super::outcome::{HEADERS, Outcome};
use super::{ms, secs};

const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), 7777);
const STEP: Duration = ms(1);
/// By then a client has connected, and the path has been measured. Slow frames start only then, as
/// they do when a game leaves its menu.
pub const SETTLED: Duration = secs(1);
/// The game goes on this long after the time that is measured, so that late is not taken for lost.
pub const OVERTIME: Duration = secs(3);

/// The two directions between a server and its clients, who share them.
#[derive(Debug, Clone)]
pub struct Path {
    pub down: Link,
    pub up: Link,
}

impl From<Link> for Path {
    fn from(link: Link) -> Self {
        Self { down: link.clone(), up: link }
    }
}

/// Where a game can be played over a path. A `u64` is the simulator with that seed.
pub trait Network: Copy {
    fn seed(self) -> u64;
    fn play(self, path: impl Into<Path>, game: Game, duration: Duration) -> Outcome;
}

impl Network for u64 {
    fn seed(self) -> u64 {
        self
    }

    fn play(self, path: impl Into<Path>, game: Game, duration: Duration) -> Outcome {
        Scenario::new(self, path).play(game, duration)
    }
}

#[derive(Debug, Clone)]
pub struct Scenario {
    pub seed: u64,
    pub path: Path,
    pub config: Config,
    /// With this, each client's machine does nothing between its frames, as a polled client's does.
    pub frame: Option<Duration>,
}

struct Player {
    address: SocketAddr,
    client: Client,
    session: Session,
    next_frame: Duration,
}

impl Scenario {
    /// With the default configuration, but for tables that are quick to set up.
    pub fn new(seed: u64, path: impl Into<Path>) -> Self {
        Self { seed, path: path.into(), config: host_config(), frame: None }
    }

    /// The client dials at time zero, and the game starts once it has connected.
    pub fn play(&self, game: Game, duration: Duration) -> Outcome {
        let [outcome] = self.play_together([game], duration);
        outcome
    }

    /// One client for each game.
    pub fn play_together<const N: usize>(&self, games: [Game; N], duration: Duration) -> [Outcome; N] {
        let mut sim = Simulator::new(self.seed);
        sim.set_links(SERVER, self.path.down.clone(), self.path.up.clone());
        sim.capture();
        let mut server = sim.server(SERVER, self.config.clone()).expect("the server starts");
        let mut players = std::array::from_fn(|index| self.join(&mut sim, index as u8, games[index]));
        while sim.now() < duration + OVERTIME {
            serve(&mut server, &mut players, sim.now());
            players.iter_mut().for_each(|player| self.run_client(&mut sim, player));
            sim.advance(STEP);
            sim.capture().iter().for_each(|datagram| count(datagram, &mut players));
        }
        players.map(|player| player.session.outcome)
    }

    fn join(&self, sim: &mut Simulator, number: u8, game: Game) -> Player {
        let address = ([198, 51, 100, 1 + number], 4000).into();
        let client = sim.client(address, SERVER, &Credentials::trust_anyone(), self.config.clone());
        let session = Session::new(game, Outcome { link: self.path.down.clone(), ..Outcome::default() });
        Player { address, client: client.expect("the client starts"), session, next_frame: SETTLED }
    }

    fn run_client(&self, sim: &mut Simulator, player: &mut Player) {
        let Some(frame) = self.frame.filter(|_| sim.now() >= SETTLED) else {
            return player.session.play(&mut player.client, sim.now());
        };
        if sim.now() >= player.next_frame {
            player.next_frame += frame;
            sim.freeze(player.address, false);
            sim.advance(Duration::ZERO);
            player.session.play(&mut player.client, sim.now());
            sim.advance(Duration::ZERO);
            sim.freeze(player.address, true);
        }
    }
}

fn serve(server: &mut Server, players: &mut [Player], now: Duration) {
    poll_server(server);
    for id in server.connections().to_vec() {
        if let Some(player) = players.iter_mut().find(|it| server.peer_address(id) == Some(it.address)) {
            player.session.serve(server, id, now);
        }
    }
    server.flush();
}

fn count(datagram: &Datagram, players: &mut [Player]) {
    let size = datagram.bytes.len() + HEADERS;
    for Player { address, session, .. } in players {
        if datagram.to == *address {
            session.outcome.server_datagrams.add(datagram.sent_at, size);
        } else if datagram.from == *address {
            session.outcome.client_datagrams.add(datagram.sent_at, size);
        }
    }
}

/// Both ends' settings. A transfer has more in flight than so small a server's default pools hold.
pub fn host_config() -> Config {
    Config::default()
        .max_connections(8)
        .large_message_pool(16 << 20)
        .small_message_pool(4 << 20)
        .max_queued_messages(8192)
}
