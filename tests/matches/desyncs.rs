//! A desync is reported at its tick and repaired, and nothing else is mistaken for one.

use tickwire::lobby::{Activity, Member, Notice, Room};
use tickwire::lockstep::{Recorder, Replay};

use crate::files::scratch;
use crate::harness::{Harness, replay_events, round_trip, secs};
use crate::hash_game::HashGame;

fn with_desync(seed: u64, players: usize, diverging: usize, tick: u32) -> Harness {
    let mut harness = Harness::in_room(seed, vec![round_trip(300).loss(0.1); players]);
    harness[diverging].member.game_mut().unwrap().diverge_at = Some(tick);
    harness
}

#[test]
fn a_long_round_trip_raises_no_false_desync() {
    let mut harness =
        Harness::playing(1, [20, 300, 300, 600].map(|milliseconds| round_trip(milliseconds).loss(0.1)));
    harness.run(secs(120));
    assert!(harness.players.iter().all(|player| player.restores() == 0 && player.tick_log().len() > 3500));
    assert!(matches!(harness.activities[..], [Activity::Started { .. }]));
    harness.assert_agreement();
}

#[test]
fn an_injected_desync_is_reported_at_its_tick_and_repaired() {
    for (players, diverging, tick) in [(3, 0, 0), (3, 2, 101), (8, 5, 207)] {
        let mut harness = with_desync(tick.into(), players, diverging, tick);
        harness.start();
        harness.run(secs(20));
        let name = format!("p{diverging}");
        for (index, player) in harness.players.iter().enumerate() {
            assert_eq!(
                (player.desyncs(), player.restores()),
                (vec![(tick, &*name)], usize::from(index == diverging))
            );
        }
        assert!(
            matches!(&harness.activities[1..], [Activity::Desync { tick: at, player, .. }] if *at == tick && player.name() == name)
        );
        assert_eq!(
            crate::harness::joins_and_leaves(harness[0].tick_log(), diverging),
            [(0, true)],
            "it never left"
        );
        harness.assert_in_sync();
    }
}

#[test]
fn a_snapshot_from_an_out_of_sync_provider_is_not_used() {
    let mut harness = with_desync(2, 4, 1, 150);
    harness.start();
    // Seat 1 is the first to be asked for a snapshot, just after it diverges and before that is
    // detected.
    harness.run_until(|harness| harness[1].stats().tick() >= 115);
    harness.crash(3);
    harness.connect(3);
    harness.run(secs(20));
    assert_eq!((harness[0].desyncs(), harness[3].restores()), (vec![(150, "p1")], 1));
    harness.assert_in_sync();
}

#[test]
fn the_last_player_is_not_compared_with_the_votes_of_players_who_left() {
    let mut harness = with_desync(5, 3, 2, 30);
    harness.start();
    harness.run(secs(10));
    (0..2).for_each(|index| harness[index].member.leave());
    harness.run(secs(2));
    // With no snapshot provider, it replays from the last checkpoint, and this time diverges after it.
    let game = HashGame { diverge_at: Some(200), ..HashGame::with_tick_log() };
    let ticket = harness[2].member.ticket().unwrap();
    harness.crash(2);
    harness[2].member = Member::new("p2", game).unwrap();
    harness[2].member.join(Room::new("room").ticket(ticket)).unwrap();
    harness.connect(2);
    harness.run(secs(10));
    assert_eq!((harness[2].desyncs(), harness[2].restores()), (vec![(30, "p2")], 1));
    assert!(harness[2].tick_log()[0].tick < 200 && harness[2].stats().tick() > 600);
}

#[test]
fn a_snapshot_that_does_not_load_is_replaced_from_another_provider() {
    let mut harness = Harness::in_room(3, vec![round_trip(40); 3]);
    harness[1].member.game_mut().unwrap().saves_invalid_state = true;
    harness.start();
    harness.crash(2);
    harness.connect(2);
    harness.run(secs(10));
    assert!(harness[2].notices.iter().any(
        |notice| matches!(notice, Notice::LoadFailed { cause, .. } if cause == "the state is too short")
    ));
    harness.assert_in_sync();
    harness.assert_agreement();
}

#[test]
fn the_diverging_players_replay_reports_the_desync_and_plays_correctly() {
    let (mut harness, path) = (with_desync(4, 3, 2, 90), scratch("desync.twreplay"));
    harness[2].member.record(Recorder::create(&path).unwrap());
    harness.start();
    harness.run(secs(15));
    harness[2].member.take_recorder().unwrap().finish().unwrap();
    harness.run(secs(1));
    let replay = Replay::open(&path).unwrap();
    assert!(matches!(replay_events(&replay)[3..], [(90, "desync", 2), (91.., "restored", _)]));
    let mut playback = replay.play(HashGame::with_tick_log()).unwrap();
    while playback.step().unwrap() {}
    assert!(playback.tick() > 400);
    assert!(
        playback.game().tick_log().iter().all(|entry| *entry == harness[0].tick_log()[entry.tick as usize])
    );
}

#[test]
fn a_player_who_plays_on_while_a_large_snapshot_comes_catches_up_after_it() {
    for seed in 0..4 {
        let mut harness = Harness::in_room(seed, vec![round_trip(100).loss(0.05); 3]);
        harness[0].member.game_mut().unwrap().padding = vec![7; 100_000];
        harness[2].member.game_mut().unwrap().diverge_at = Some(60);
        harness.start();
        harness.run(secs(20));
        assert_eq!(harness[2].restores(), 1);
        harness.assert_in_sync();
    }
}

#[test]
fn a_desync_in_the_last_tick_before_all_finish_is_reported() {
    let mut harness = Harness::in_room(6, vec![round_trip(40); 3]);
    harness[1].member.game_mut().unwrap().diverge_at = Some(64);
    harness.start();
    for _ in 0..2000 {
        harness.step();
        let is_done = |player: &&mut crate::harness::TestPlayer| player.tick_log().len() > 64;
        harness.players.iter_mut().filter(is_done).for_each(|player| player.member.finish());
    }
    assert!(
        harness.players.iter().all(|player| player.desyncs() == [(64, "p1")] && player.ended_at().is_some())
    );
    assert!(matches!(harness.activities[1..], [Activity::Desync { .. }, Activity::Ended { .. }]));
}

#[test]
fn a_match_ends_when_its_only_snapshot_does_not_load() {
    let mut harness = Harness::in_room(7, vec![round_trip(40); 2]);
    harness[1].member.game_mut().unwrap().saves_invalid_state = true;
    harness.start();
    harness.run(secs(80));
    harness[1].member.leave();
    harness.run(secs(1));
    let reached = harness[0].stats().tick();
    harness.crash(0);
    harness.connect(0);
    harness.run(secs(5));
    assert_eq!(harness[0].ended_at(), Some(reached));
}

#[test]
fn a_tie_blames_nobody_and_is_repaired() {
    for (players, diverging_seats) in [(2, &[0][..]), (2, &[1]), (4, &[0, 1]), (4, &[1, 3])] {
        let mut harness = with_desync(8, players, diverging_seats[0], 64);
        diverging_seats
            .iter()
            .for_each(|&index| harness[index].member.game_mut().unwrap().diverge_at = Some(64));
        harness.start();
        harness.run(secs(20));
        for player in &harness.players {
            assert_eq!(
                (player.desyncs(), player.undecided_desyncs()),
                (vec![], vec![64]),
                "{diverging_seats:?}"
            );
        }
        assert!(matches!(harness.activities[1..], [Activity::UndecidedDesync { tick: 64, .. }]));
        assert_eq!(harness.players.iter().map(|player| player.restores()).sum::<usize>(), players / 2);
        harness.assert_in_sync();
    }
}

#[test]
fn both_replays_of_a_tie_call_it_undecided_and_end_as_the_match_did() {
    for diverging in 0..2 {
        let mut harness = with_desync(9, 2, diverging, 64);
        let paths = [0, 1].map(|index| scratch(&format!("tie-{index}.twreplay")));
        (0..2).for_each(|index| harness[index].member.record(Recorder::create(&paths[index]).unwrap()));
        harness.start();
        harness.run(secs(15));
        for (player, path) in harness.players.iter_mut().zip(paths) {
            player.member.take_recorder().unwrap().finish().unwrap();
            let replay = Replay::open(path).unwrap();
            assert!(matches!(replay_events(&replay)[2..], [(64, "undecided", _), (65.., "restored", _)]));
            let mut playback = replay.play(HashGame::default()).unwrap();
            while playback.step().unwrap() {}
            assert_eq!(playback.game().hash, player.member.game().hash);
        }
    }
}
