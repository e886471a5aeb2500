//! `serve --app lobby` and `replay`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../../../tests/matches/hash_game.rs"]
mod hash_game;
mod support;

use std::time::{Duration, Instant};

use hash_game::HashGame;
use support::{Daemon, fail, scratch, succeed};
use tickwire::lobby::{Member, Notice, Room};
use tickwire::lockstep::{Game, Recorder};
use tickwire::{Client, Config, Credentials};

const REPLAY: &[u8] = include_bytes!("../../../tests/matches/fixtures/v1.twreplay");

fn describe(path: &str) -> String {
    String::from_utf8(succeed(&format!("replay {path}"), b"")).unwrap()
}

/// Plays and records a match until a desync has been repaired, and returns the server's log.
fn log_of_match<const N: usize>(players: [(&str, Option<u32>); N]) -> String {
    let (mut server, path) =
        (Daemon::start("serve --app lobby --max-connections 16"), scratch(&format!("live-{N}.twreplay"), ""));
    let mut players = players.map(|(name, diverge_at)| {
        let mut member = Member::new(name, HashGame { diverge_at, ..HashGame::default() }).unwrap();
        member.join(Room::new("hall").min_players(N).countdown(Duration::from_secs(1))).unwrap();
        member.set_ready(true);
        (Client::connect(&server.address, &Credentials::trust_anyone(), Config::default()).unwrap(), member)
    });
    players[0].1.record(Recorder::create(&path).unwrap());
    let (deadline, mut is_restored, mut ends) = (Instant::now() + Duration::from_secs(60), false, Vec::new());
    while ends.len() < players.len() {
        assert!(Instant::now() < deadline);
        for (client, member) in &mut players {
            let events = client.wait(Duration::from_millis(2)).unwrap();
            member.update(client, events, |game| game.hash as u16);
            match member.next_notice() {
                Some(Notice::Restored { .. }) => is_restored = true,
                Some(Notice::Ended { tick, .. }) => ends.push((tick, member.game().hash)),
                _ if is_restored => member.finish(),
                _ => {}
            }
        }
    }
    assert_eq!(ends, [ends[0]; N]);
    players[0].1.take_recorder().unwrap().finish().unwrap();
    let description = describe(&path);
    assert!(description.contains(&format!("ticks 0 to {} at 30 Hz", ends[0].0)), "{description}");
    drop(players);
    server.terminate().1
}

#[test]
fn a_tie_on_the_lobby_server_is_logged_as_undecided() {
    let log = log_of_match([("Ada", Some(5)), ("Bo", None)]);
    assert!(log.contains("in tick 5; undecided") && !log.contains("in seat"), "{log}");
}

#[test]
fn a_match_on_the_lobby_server_is_logged_and_recorded() {
    let log = log_of_match([("Ada", None), ("Bo", None), ("Cy", Some(5))]);
    for words in
        ["a match starts with 3 player(s)", "\"Cy\" in seat", "out of step in tick 5", "the match ended"]
    {
        assert!(log.contains(words), "{log}");
    }
}

#[test]
fn the_lobby_refuses_a_protocol_without_channels() {
    fail("serve --app lobby --protocol raknet --listen 127.0.0.1:0", b"", 2, "needs `--protocol native`");
}

#[test]
fn replay_describes_a_whole_or_cut_short_file() {
    let whole = describe(&scratch("whole.twreplay", REPLAY));
    for words in [
        format!("game     {}\nfile     whole\n", HashGame::NAME).as_str(),
        "seat 2   p2\n",
        "tick 20: seat 1 fell out of step\n",
        "seat 2 left\n",
    ] {
        assert!(whole.contains(words), "{whole}");
    }
    for len in [10, 40, REPLAY.len() / 2, REPLAY.len() - 1] {
        assert!(describe(&scratch("cut.twreplay", &REPLAY[..len])).contains("file     cut short"));
    }
}

#[test]
fn replay_blames_nobody_for_a_tie() {
    let replay = include_bytes!("../../../tests/matches/fixtures/v2.twreplay");
    let description = describe(&scratch("tie.twreplay", replay));
    assert!(description.contains("tick 200: the players fell out of step; undecided"), "{description}");
}

#[test]
fn replay_fails_on_a_damaged_foreign_or_missing_file() {
    let mut damaged = REPLAY.to_vec();
    damaged[REPLAY.len() / 2] ^= 1;
    fail(&format!("replay {}", scratch("damaged.twreplay", damaged)), b"", 1, "is damaged at byte");
    fail(&format!("replay {}", scratch("foreign.twreplay", "hello")), b"", 1, "not a Tickwire replay");
    fail("replay /dev/zero", b"", 1, "not a Tickwire replay");
    fail("replay missing.twreplay", b"", 2, "cannot read missing.twreplay");
}
