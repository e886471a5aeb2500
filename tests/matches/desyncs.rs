//! A desync is named at its tick and mended, and nothing else is taken for one.

use tickwire::lobby::{Activity, Member, Notice, Room};
use tickwire::lockstep::{Recorder, Replay};

use crate::files::scratch;
use crate::party::{Party, incidents, round_trip, secs};
use crate::tally::Tally;

fn with_slip(seed: u64, players: usize, culprit: usize, tick: u32) -> Party {
    let mut party = Party::gathered(seed, vec![round_trip(300).loss(0.1); players]);
    party[culprit].member.game_mut().unwrap().slip_at = Some(tick);
    party
}

#[test]
fn a_long_round_trip_raises_no_false_desync() {
    let mut party =
        Party::playing(1, [20, 300, 300, 600].map(|milliseconds| round_trip(milliseconds).loss(0.1)));
    party.run(secs(120));
    assert!(party.guests.iter().all(|guest| guest.restores() == 0 && guest.journal().len() > 3500));
    assert!(matches!(party.activities[..], [Activity::Started { .. }]));
    party.assert_agreement();
}

#[test]
fn a_planted_desync_is_named_at_its_tick_and_mended() {
    for (players, culprit, tick) in [(3, 0, 0), (3, 2, 101), (8, 5, 207)] {
        let mut party = with_slip(tick.into(), players, culprit, tick);
        party.start();
        party.run(secs(20));
        let name = format!("p{culprit}");
        for (index, guest) in party.guests.iter().enumerate() {
            assert_eq!(
                (guest.desyncs(), guest.restores()),
                (vec![(tick, &*name)], usize::from(index == culprit))
            );
        }
        assert!(
            matches!(&party.activities[1..], [Activity::Desync { tick: at, player, .. }] if *at == tick && player.name() == name)
        );
        assert_eq!(
            crate::party::comings_and_goings(party[0].journal(), culprit),
            [(0, true)],
            "it never left"
        );
        party.assert_in_step();
    }
}

#[test]
fn a_donor_who_is_out_of_step_is_not_believed() {
    let mut party = with_slip(2, 4, 1, 150);
    party.start();
    // Seat 1 is the first to be asked, just after its slip and before that is known.
    party.run_until(|party| party[1].stats().tick() >= 115);
    party.crash(3);
    party.connect(3);
    party.run(secs(20));
    assert_eq!((party[0].desyncs(), party[3].restores()), (vec![(150, "p1")], 1));
    party.assert_in_step();
}

#[test]
fn the_last_player_left_is_not_held_to_the_votes_of_those_who_went() {
    let mut party = with_slip(5, 3, 2, 30);
    party.start();
    party.run(secs(10));
    (0..2).for_each(|index| party[index].member.leave());
    party.run(secs(2));
    // With no donor, it plays again from the last snapshot, and this time slips after it.
    let game = Tally { slip_at: Some(200), ..Tally::watched() };
    let ticket = party[2].member.ticket().unwrap();
    party.crash(2);
    party[2].member = Member::new("p2", game).unwrap();
    party[2].member.join(Room::new("room").ticket(ticket)).unwrap();
    party.connect(2);
    party.run(secs(10));
    assert_eq!((party[2].desyncs(), party[2].restores()), (vec![(30, "p2")], 1));
    assert!(party[2].journal()[0].tick < 200 && party[2].stats().tick() > 600);
}

#[test]
fn a_snapshot_that_does_not_load_is_replaced_by_another_donors() {
    let mut party = Party::gathered(3, vec![round_trip(40); 3]);
    party[1].member.game_mut().unwrap().saves_rubbish = true;
    party.start();
    party.crash(2);
    party.connect(2);
    party.run(secs(10));
    assert!(party[2].notices.iter().any(
        |notice| matches!(notice, Notice::LoadFailed { cause, .. } if cause == "too short for a tally")
    ));
    party.assert_in_step();
    party.assert_agreement();
}

#[test]
fn the_culprits_own_replay_names_the_desync_and_plays_true() {
    let (mut party, path) = (with_slip(4, 3, 2, 90), scratch("desync.twreplay"));
    party[2].member.record(Recorder::create(&path).unwrap());
    party.start();
    party.run(secs(15));
    party[2].member.take_recorder().unwrap().finish().unwrap();
    party.run(secs(1));
    let replay = Replay::open(&path).unwrap();
    assert!(matches!(incidents(&replay)[3..], [(90, "desync", 2), (91.., "restored", _)]));
    let mut playback = replay.play(Tally::watched()).unwrap();
    while playback.step().unwrap() {}
    assert!(playback.tick() > 400);
    assert!(playback.game().journal().iter().all(|entry| *entry == party[0].journal()[entry.tick as usize]));
}

#[test]
fn a_player_who_plays_on_while_a_large_snapshot_comes_catches_up_after_it() {
    for seed in 0..4 {
        let mut party = Party::gathered(seed, vec![round_trip(100).loss(0.05); 3]);
        party[0].member.game_mut().unwrap().ballast = vec![7; 100_000];
        party[2].member.game_mut().unwrap().slip_at = Some(60);
        party.start();
        party.run(secs(20));
        assert_eq!(party[2].restores(), 1);
        party.assert_in_step();
    }
}

#[test]
fn a_desync_in_the_last_tick_before_all_finish_is_named() {
    let mut party = Party::gathered(6, vec![round_trip(40); 3]);
    party[1].member.game_mut().unwrap().slip_at = Some(64);
    party.start();
    for _ in 0..2000 {
        party.step();
        let is_done = |guest: &&mut crate::party::Guest| guest.journal().len() > 64;
        party.guests.iter_mut().filter(is_done).for_each(|guest| guest.member.finish());
    }
    assert!(party.guests.iter().all(|guest| guest.desyncs() == [(64, "p1")] && guest.ended_at().is_some()));
    assert!(matches!(party.activities[1..], [Activity::Desync { .. }, Activity::Ended { .. }]));
}

#[test]
fn a_match_ends_when_its_only_snapshot_does_not_load() {
    let mut party = Party::gathered(7, vec![round_trip(40); 2]);
    party[1].member.game_mut().unwrap().saves_rubbish = true;
    party.start();
    party.run(secs(80));
    party[1].member.leave();
    party.run(secs(1));
    let reached = party[0].stats().tick();
    party.crash(0);
    party.connect(0);
    party.run(secs(5));
    assert_eq!(party[0].ended_at(), Some(reached));
}

#[test]
fn a_tie_blames_nobody_and_is_mended() {
    for (players, culprits) in [(2, &[0][..]), (2, &[1]), (4, &[0, 1]), (4, &[1, 3])] {
        let mut party = with_slip(8, players, culprits[0], 64);
        culprits.iter().for_each(|&index| party[index].member.game_mut().unwrap().slip_at = Some(64));
        party.start();
        party.run(secs(20));
        for guest in &party.guests {
            assert_eq!((guest.desyncs(), guest.undecided_desyncs()), (vec![], vec![64]), "{culprits:?}");
        }
        assert!(matches!(party.activities[1..], [Activity::UndecidedDesync { tick: 64, .. }]));
        assert_eq!(party.guests.iter().map(|guest| guest.restores()).sum::<usize>(), players / 2);
        party.assert_in_step();
    }
}

#[test]
fn both_replays_of_a_tie_call_it_undecided_and_end_as_the_match_did() {
    for culprit in 0..2 {
        let mut party = with_slip(9, 2, culprit, 64);
        let paths = [0, 1].map(|index| scratch(&format!("tie-{index}.twreplay")));
        (0..2).for_each(|index| party[index].member.record(Recorder::create(&paths[index]).unwrap()));
        party.start();
        party.run(secs(15));
        for (guest, path) in party.guests.iter_mut().zip(paths) {
            guest.member.take_recorder().unwrap().finish().unwrap();
            let replay = Replay::open(path).unwrap();
            assert!(matches!(incidents(&replay)[2..], [(64, "undecided", _), (65.., "restored", _)]));
            let mut playback = replay.play(Tally::default()).unwrap();
            while playback.step().unwrap() {}
            assert_eq!(playback.game().hash, guest.member.game().hash);
        }
    }
}
