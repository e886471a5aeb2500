//! 250 rooms of 8 play at 30 Hz on one shard, encrypted, over loopback.
//!
//! This process is the server. It runs itself again as the players, so that their CPU time is
//! not counted. Give a number to run that many rooms.
#![allow(missing_docs, clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[path = "../tests/matches/hash_game.rs"]
mod hash_game;

use std::process::Command;
use std::time::{Duration, Instant};

use hash_game::HashGame;
use tickwire::lobby::{Activity, Limits, Lobby, Member, Notice, Room};
use tickwire::lockstep::MatchStats;
use tickwire::{Config, ConnectionId, Credentials, Event, Server, Swarm};

const SEATS: usize = 8;
/// From when the last room starts: its countdown, and then time for the input delay to settle.
const WARM_UP: Duration = Duration::from_secs(5);
const MEASURED: Duration = Duration::from_secs(10);
const START_TIMEOUT: Duration = Duration::from_secs(60);

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match &arguments[..] {
        [rooms, address] => play(rooms.parse().unwrap(), address),
        rooms => serve(rooms.first().map_or(250, |rooms| rooms.parse().unwrap())),
    }
}

/// The CPU time of this thread, and of all the others.
fn cpu() -> [Duration; 2] {
    let of = |task: std::path::PathBuf| {
        let stat = std::fs::read_to_string(task.join("schedstat")).unwrap();
        Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())
    };
    let own = of("/proc/thread-self".into());
    let all: Duration =
        std::fs::read_dir("/proc/self/task").unwrap().map(|task| of(task.unwrap().path())).sum();
    [own, all.saturating_sub(own)]
}

fn serve(rooms: usize) {
    let mut server = Server::bind("127.0.0.1:0", Config::default().max_connections(rooms * SEATS)).unwrap();
    let arguments = [rooms.to_string(), server.local_addr().to_string()];
    let mut players = Command::new(std::env::current_exe().unwrap()).args(arguments).spawn().unwrap();
    let (mut lobby, mut started) = (Lobby::new(Limits::default().max_rooms(rooms)), 0);
    let mut run = |span: Duration, until_started: usize| {
        let (began, mut timeout) = (Instant::now(), Duration::ZERO);
        while began.elapsed() < span && started < until_started {
            let events = server.wait(timeout).unwrap();
            timeout = lobby.update(&mut server, events);
            while let Some(activity) = lobby.next_activity() {
                started += usize::from(matches!(activity, Activity::Started { .. }));
            }
        }
    };
    run(START_TIMEOUT, rooms);
    run(WARM_UP, usize::MAX);
    let before = cpu();
    run(MEASURED, usize::MAX);
    let after = cpu();
    run(Duration::from_secs(1), usize::MAX);
    assert!(players.wait().unwrap().success());
    let [lobby, shard] =
        [0, 1].map(|thread| 100.0 * (after[thread] - before[thread]).div_duration_f64(MEASURED));
    println!("server CPU       {shard:.1}% of a core in the shard, {lobby:.1}% in the lobby");
}

struct Player {
    connection: ConnectionId,
    member: Member<HashGame>,
    due: Duration,
}

struct Clients {
    swarm: Swarm,
    /// By connection index.
    players: Vec<Player>,
    rng: fastrand::Rng,
    started: usize,
}

impl Clients {
    fn step(&mut self) {
        for event in &self.swarm.wait(Duration::from_millis(1)).unwrap() {
            let member = &mut self.players[event.connection().index()].member;
            match event {
                Event::Connected(_) => member.connect(),
                Event::Message(message) => member.receive(message.arrived_at(), message.bytes()),
                Event::Disconnected(_, reason) => panic!("a player dropped: {reason}"),
                _ => {}
            }
        }
        let now = self.swarm.clock();
        for Player { connection, member, due } in self.players.iter_mut().filter(|player| player.due <= now) {
            member.advance(now, |_| self.rng.u16(..));
            *due =
                now + member.transmit(now, |delivery, bytes| self.swarm.send(*connection, delivery, bytes));
            while let Some(notice) = member.next_notice() {
                assert!(
                    !matches!(
                        notice,
                        Notice::Desync { .. } | Notice::UndecidedDesync { .. } | Notice::Removed(_)
                    ),
                    "{notice:?}"
                );
                self.started += usize::from(matches!(notice, Notice::Started { .. }));
            }
        }
    }

    fn run(&mut self, span: Duration, until_started: usize) -> Vec<MatchStats> {
        let began = Instant::now();
        while began.elapsed() < span && self.started < until_started {
            self.step();
        }
        self.players.iter().map(|player| player.member.stats().unwrap()).collect()
    }
}

fn play(rooms: usize, address: &str) {
    let mut swarm = Swarm::new(address, Config::default().max_connections(rooms * SEATS)).unwrap();
    let player = |index: usize| {
        let mut member = Member::new(&format!("player {index}"), HashGame::default()).unwrap();
        member.join(Room::new(format!("room {}", index / SEATS)).min_players(SEATS)).unwrap();
        member.set_ready(true);
        Player {
            connection: swarm.connect(&Credentials::trust_anyone()).unwrap(),
            member,
            due: Duration::ZERO,
        }
    };
    let mut players: Vec<Player> = (0..rooms * SEATS).map(player).collect();
    players.sort_by_key(|player| player.connection.index());
    let mut clients = Clients { swarm, players, rng: fastrand::Rng::with_seed(1), started: 0 };
    clients.run(START_TIMEOUT, rooms * SEATS);
    let (before, after) = (clients.run(WARM_UP, usize::MAX), clients.run(MEASURED, usize::MAX));

    let gains = |count: fn(&MatchStats) -> u64| {
        before.iter().zip(&after).map(move |(old, new)| count(new) - count(old))
    };
    let share =
        |count| 100.0 * gains(count).sum::<u64>() as f64 / gains(MatchStats::played).sum::<u64>() as f64;
    let rate = |ticks: Option<u64>| ticks.unwrap() as f64 / MEASURED.as_secs_f64();
    println!("{rooms} rooms of {SEATS} for {MEASURED:?}, with no desync and no drop");
    println!(
        "ticks per second {:.1} to {:.1}",
        rate(gains(MatchStats::played).min()),
        rate(gains(MatchStats::played).max())
    );
    println!("waits            {:.3}% of ticks", share(MatchStats::waits));
    println!("late inputs      {:.3}% of ticks", share(MatchStats::late_inputs));
    println!("input delay      at most {} ticks", after.iter().map(MatchStats::input_delay).max().unwrap());
}
