//! A lobby and its players in the simulator, each with a clock of its own.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use tickwire::lobby::{Activity, Limits, Lobby, Member, Notice, Refusal, Room};
use tickwire::lockstep::{MatchStats, Replay, ReplayEvent};
use tickwire::sim::{Link, Simulator};
use tickwire::{Client, Config, Credentials, Server, TokenClaims, TokenKey};

use crate::hash_game::{HashGame, TickRecord};

pub const SERVER: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1)), 7777);
pub const TICK: Duration = Duration::from_micros(33_333);

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn round_trip(milliseconds: u64) -> Link {
    Link::default().delay(ms(milliseconds) / 2)
}

fn token_key() -> TokenKey {
    TokenKey::from_bytes([7; 32])
}

pub struct TestPlayer {
    pub member: Member<HashGame>,
    pub client: Option<Client>,
    pub address: SocketAddr,
    /// If set, each of its connections has a token with this id, and with `room` as its user data.
    pub user_id: Option<u64>,
    pub notices: Vec<Notice>,
    /// When each tick in the game's tick log was played.
    pub played_at: Vec<Duration>,
    /// Every input that it sampled, and when. No two in a row are the same.
    pub inputs: Vec<(Duration, u16)>,
    /// While set, its game loop does not run.
    pub is_stalled: bool,
}

impl TestPlayer {
    pub fn stats(&self) -> MatchStats {
        self.member.stats().unwrap()
    }

    pub fn tick_log(&self) -> &[TickRecord] {
        self.member.game().tick_log()
    }

    pub fn seat(&self) -> usize {
        self.member.player().unwrap().seat()
    }

    pub fn desyncs(&self) -> Vec<(u32, &str)> {
        self.notices
            .iter()
            .filter_map(|notice| match notice {
                Notice::Desync { tick, player, .. } => Some((*tick, player.name())),
                _ => None,
            })
            .collect()
    }

    pub fn undecided_desyncs(&self) -> Vec<u32> {
        let tick = |notice: &Notice| {
            if let Notice::UndecidedDesync { tick, .. } = notice { Some(*tick) } else { None }
        };
        self.notices.iter().filter_map(tick).collect()
    }

    pub fn started_at(&self) -> Option<u32> {
        self.notices
            .iter()
            .find_map(|notice| if let Notice::Started { tick, .. } = notice { Some(*tick) } else { None })
    }

    pub fn removal(&self) -> Option<Refusal> {
        self.notices
            .iter()
            .find_map(|notice| if let Notice::Removed(refusal) = notice { Some(*refusal) } else { None })
    }

    pub fn ended_at(&self) -> Option<u32> {
        self.notices
            .iter()
            .find_map(|notice| if let Notice::Ended { tick, .. } = notice { Some(*tick) } else { None })
    }

    pub fn restores(&self) -> usize {
        self.notices.iter().filter(|notice| matches!(notice, Notice::Restored { .. })).count()
    }

    /// The times from each tick to the next.
    pub fn gaps(&self) -> impl Iterator<Item = Duration> {
        self.played_at.windows(2).map(|pair| pair[1] - pair[0])
    }

    fn update(&mut self, now: Duration, rng: &mut fastrand::Rng) {
        let Some(client) = self.client.as_mut().filter(|_| !self.is_stalled) else { return };
        let events = client.poll().unwrap();
        self.member.update(client, events, |_| {
            let input = self.inputs.last().map_or(0, |&(_, last)| last) ^ rng.u16(1..);
            self.inputs.push((now, input));
            input
        });
        self.played_at.resize(self.member.game().tick_log().len(), now);
        self.notices.extend(std::iter::from_fn(|| self.member.next_notice()));
    }
}

pub struct Harness {
    pub sim: Simulator,
    pub server: Server,
    pub lobby: Lobby,
    pub players: Vec<TestPlayer>,
    pub activities: Vec<Activity>,
    /// How often the server and the players update.
    pub step: Duration,
    pub rng: fastrand::Rng,
}

impl Harness {
    pub fn new(seed: u64, limits: Limits) -> Self {
        Self::with_config(Config::default(), seed, limits)
    }

    /// A harness whose server accepts players with and without tokens.
    pub fn with_tokens(seed: u64) -> Self {
        Self::with_config(Config::default().allow_tokens([token_key()]), seed, Limits::default())
    }

    fn with_config(config: Config, seed: u64, limits: Limits) -> Self {
        let mut sim = Simulator::new(seed);
        let server = sim.server(SERVER, config.max_connections(32)).unwrap();
        let (lobby, rng) = (Lobby::seeded(limits, seed), fastrand::Rng::with_seed(seed));
        Self { sim, server, lobby, players: Vec::new(), activities: Vec::new(), step: ms(4), rng }
    }

    /// Players `p0`, `p1` and so on, in those seats of one room, and not yet ready.
    pub fn in_room(seed: u64, links: impl IntoIterator<Item = Link>) -> Self {
        let mut harness = Self::new(seed, Limits::default());
        for (index, link) in links.into_iter().enumerate() {
            harness.enter(&format!("p{index}"), Room::new("room"), link);
        }
        harness
    }

    pub fn playing(seed: u64, links: impl IntoIterator<Item = Link>) -> Self {
        let mut harness = Self::in_room(seed, links);
        harness.start();
        harness
    }

    /// Adds a player, and runs until its join has been answered.
    pub fn enter(&mut self, name: &str, room: Room, link: Link) -> usize {
        self.enter_as(None, name, room, link)
    }

    pub fn enter_as(&mut self, user_id: Option<u64>, name: &str, room: Room, link: Link) -> usize {
        let index = self.players.len();
        let (mut member, address) = (
            Member::new(name, HashGame::with_tick_log()).unwrap(),
            ([198, 51, 100, index as u8], 4000).into(),
        );
        member.join(room).unwrap();
        self.sim.set_link(address, link);
        let (notices, played_at, inputs) = Default::default();
        self.players.push(TestPlayer {
            member,
            client: None,
            address,
            user_id,
            notices,
            played_at,
            inputs,
            is_stalled: false,
        });
        self.connect(index);
        self.run_until(|harness| {
            harness[index].member.player().is_some()
                || matches!(harness[index].notices[..], [Notice::Removed(_)])
        });
        index
    }

    /// Makes all players ready, and runs until each has played a tick.
    pub fn start(&mut self) {
        self.players.iter_mut().for_each(|player| player.member.set_ready(true));
        self.run_until(|harness| {
            harness.players.iter().all(|player| player.member.stats().is_some_and(|stats| stats.played() > 0))
        });
    }

    pub fn connect(&mut self, index: usize) {
        let credentials = self[index].user_id.map_or_else(Credentials::trust_anyone, |user_id| {
            let expiry = self.sim.wall_clock() + secs(60);
            let claims = TokenClaims::new(user_id, SERVER, self.server.public_key(), expiry);
            Credentials::token(claims.user_data(b"room").seal(&token_key()).unwrap())
        });
        let client = self.sim.client(self[index].address, SERVER, &credentials, Config::default());
        self[index].client = Some(client.unwrap());
    }

    /// Drops the player's connection without telling the server.
    pub fn crash(&mut self, index: usize) {
        self.sim.crash(self[index].address);
        self[index].client = None;
    }

    pub fn set_link(&mut self, index: usize, link: Link) {
        self.sim.set_link(self[index].address, link);
    }

    pub fn step(&mut self) {
        let events = self.server.poll().unwrap();
        self.lobby.update(&mut self.server, events);
        self.activities.extend(std::iter::from_fn(|| self.lobby.next_activity()));
        self.players.iter_mut().for_each(|player| player.update(self.sim.now(), &mut self.rng));
        self.sim.advance(self.step);
    }

    pub fn run(&mut self, span: Duration) {
        (0..span.as_micros() / self.step.as_micros()).for_each(|_| self.step());
    }

    #[track_caller]
    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let deadline = self.sim.now() + secs(60);
        while !done(self) {
            assert!(self.sim.now() < deadline, "it did not happen within a minute");
            self.step();
        }
    }

    /// Asserts that everybody who played a tick had the same inputs, joins, leaves and checksum in it.
    #[track_caller]
    pub fn assert_agreement(&self) {
        let mut ticks: HashMap<u32, &TickRecord> = HashMap::new();
        for entry in self.players.iter().flat_map(TestPlayer::tick_log) {
            assert_eq!(*ticks.entry(entry.tick).or_insert(entry), entry);
        }
        assert!(
            self.players
                .iter()
                .all(|player| player.desyncs().is_empty() && player.undecided_desyncs().is_empty())
        );
    }

    /// Asserts that all connected players are at about the same tick, and agree on the latest that all
    /// have played.
    #[track_caller]
    pub fn assert_in_sync(&self) {
        let players = || {
            self.players.iter().filter(|player| player.client.is_some() && player.member.player().is_some())
        };
        let lasts: Vec<u32> = players().map(|player| player.tick_log().last().unwrap().tick).collect();
        let (slowest, fastest) = (*lasts.iter().min().unwrap(), *lasts.iter().max().unwrap());
        assert!(fastest - slowest < 15, "{lasts:?}");
        let entries: Vec<_> = players()
            .map(|player| player.tick_log().iter().rfind(|entry| entry.tick == slowest).unwrap())
            .collect();
        assert!(entries.iter().all(|entry| *entry == entries[0]), "{entries:?}");
    }
}

impl Index<usize> for Harness {
    type Output = TestPlayer;

    fn index(&self, index: usize) -> &TestPlayer {
        &self.players[index]
    }
}

impl IndexMut<usize> for Harness {
    fn index_mut(&mut self, index: usize) -> &mut TestPlayer {
        &mut self.players[index]
    }
}

/// The ticks in which a seat joined (`true`) and left.
pub fn joins_and_leaves(tick_log: &[TickRecord], seat: usize) -> Vec<(u32, bool)> {
    let changes = tick_log.iter().filter(|entry| entry.joined.contains(&seat) || entry.left.contains(&seat));
    changes.map(|entry| (entry.tick, entry.joined.contains(&seat))).collect()
}

/// A replay's events: each one's tick, kind and seat.
pub fn replay_events(replay: &Replay) -> Vec<(u32, &'static str, usize)> {
    let plain = |(tick, event)| match event {
        ReplayEvent::Joined { seat, .. } => (tick, "joined", seat),
        ReplayEvent::Left { seat, .. } => (tick, "left", seat),
        ReplayEvent::Desync { seat, .. } => (tick, "desync", seat),
        ReplayEvent::UndecidedDesync => (tick, "undecided", 0),
        _ => (tick, "restored", 0),
    };
    replay.events().map(plain).collect()
}
