//! A room whose leader has chosen a save either resumes it, or tells everybody that the resume is
//! cancelled.

use tickwire::lobby::{Limits, Notice, Refusal, Room};
use tickwire::lockstep::Save;

use crate::harness::{Harness, ms, round_trip, secs};

const SAVED_TICK: u32 = 242;

fn save() -> Save {
    Save::from_bytes(include_bytes!("fixtures/v1.twsave")).unwrap()
}

/// The leader has chosen the save and is ready. The others are not.
fn resuming(players: usize) -> Harness {
    let mut harness = Harness::in_room(1, vec![round_trip(40); players]);
    harness[0].member.resume(save()).unwrap();
    harness[0].member.set_ready(true);
    harness.run(secs(1));
    harness
}

fn ready_others(harness: &mut Harness) {
    harness.players[1..].iter_mut().for_each(|player| player.member.set_ready(true));
}

fn starts(harness: &Harness) -> Vec<Option<u32>> {
    harness.players.iter().map(|player| player.started_at()).collect()
}

fn cancellations(harness: &Harness, index: usize) -> usize {
    harness[index].notices.iter().filter(|&notice| *notice == Notice::ResumeCancelled).count()
}

#[track_caller]
fn assert_resume_cancelled(harness: &Harness, index: usize) {
    assert_eq!(harness.activities, []);
    assert!(!harness[index].member.player().unwrap().is_ready());
    assert_eq!(cancellations(harness, index), 1);
}

#[test]
fn a_leader_who_reconnects_still_resumes() {
    // The server sees a close at once, and notices a crash after 10 s.
    for (closes, absence) in [(true, 1), (false, 1), (false, 15), (false, 60)] {
        let mut harness = resuming(2);
        if closes {
            harness[0].client = None
        } else {
            harness.crash(0)
        }
        harness.run(secs(absence));
        harness.connect(0);
        harness.run(secs(2));
        ready_others(&mut harness);
        harness.run(secs(2));
        assert_eq!(starts(&harness), [Some(SAVED_TICK); 2], "{closes}, {absence}");
    }
}

#[test]
fn the_others_do_not_start_a_new_game_while_the_leader_is_away() {
    let mut harness = resuming(3);
    harness.crash(0);
    harness.run(secs(12));
    ready_others(&mut harness);
    harness.run(secs(20));
    assert_eq!(starts(&harness), [None; 3]);
    harness.connect(0);
    harness.run(secs(2));
    assert_eq!(starts(&harness), [Some(SAVED_TICK); 3]);
}

#[test]
fn the_resume_is_cancelled_when_the_leader_leaves_or_stays_away() {
    for leaves in [true, false] {
        let mut harness = resuming(3);
        harness[0].member.set_ready(false);
        harness.run(secs(1));
        ready_others(&mut harness);
        harness.run(secs(1));
        if leaves {
            harness[0].member.leave()
        } else {
            harness.crash(0)
        }
        harness.run(secs(75));
        (1..3).for_each(|index| assert_resume_cancelled(&harness, index));
        ready_others(&mut harness);
        harness.run(secs(2));
        assert_eq!(starts(&harness), [None, Some(0), Some(0)]);
    }
}

#[test]
fn the_resume_is_cancelled_when_the_leader_returns_too_late_to_lead() {
    let mut harness = resuming(2);
    harness.crash(0);
    harness.run(secs(75));
    ready_others(&mut harness);
    harness.connect(0);
    harness.run(secs(5));
    assert_resume_cancelled(&harness, 0);
}

#[test]
fn the_resume_is_cancelled_when_the_leader_returns_without_its_save() {
    let mut harness = resuming(2);
    let ticket = harness[0].member.ticket().unwrap();
    harness.crash(0);
    let restarted = harness.enter("p0", Room::new("room").ticket(ticket), round_trip(40));
    ready_others(&mut harness);
    harness.run(secs(2));
    for index in [1, restarted] {
        assert_resume_cancelled(&harness, index);
    }
}

#[test]
fn a_start_that_somebody_calls_off_keeps_the_save() {
    let mut harness = resuming(2);
    ready_others(&mut harness);
    harness.run(ms(12));
    harness[1].member.set_ready(false);
    harness.run(secs(2));
    assert_eq!(starts(&harness), [None; 2]);
    ready_others(&mut harness);
    harness.run(secs(2));
    assert_eq!(starts(&harness), [Some(SAVED_TICK); 2]);
}

#[test]
fn a_leader_who_is_no_longer_ready_starts_no_match() {
    let mut harness = Harness::in_room(1, vec![round_trip(40); 2]);
    harness[0].member.set_ready(true);
    harness.run(secs(1));
    // The request for its initial snapshot has already arrived when it stops being ready.
    harness[0].is_stalled = true;
    ready_others(&mut harness);
    harness.run(ms(200));
    harness[0].member.set_ready(false);
    harness[0].is_stalled = false;
    harness.run(secs(2));
    assert_eq!(starts(&harness), [None; 2]);
}

#[test]
fn a_save_that_is_chosen_too_late_or_never_played_is_reported() {
    let mut harness = Harness::in_room(1, vec![round_trip(200); 2]);
    harness[0].member.set_ready(true);
    ready_others(&mut harness);
    harness.run_until(|harness| !harness.activities.is_empty());
    harness[0].member.resume(save()).unwrap();
    harness.run(secs(1));
    assert_eq!((harness[0].started_at(), cancellations(&harness, 0)), (Some(0), 1));

    for (wait, expected) in [(1, 1), (5, 0)] {
        let mut harness = resuming(2);
        ready_others(&mut harness);
        harness.run(secs(wait));
        harness.players.iter_mut().for_each(|player| player.member.finish());
        harness.run(secs(5));
        assert_eq!((harness[0].ended_at().is_some(), cancellations(&harness, 0)), (true, expected));
    }
}

#[test]
fn a_leader_who_drops_in_the_countdown_returns_to_the_resumed_match() {
    let mut harness = resuming(2);
    ready_others(&mut harness);
    harness.run_until(|harness| !harness.activities.is_empty());
    harness.crash(0);
    harness.connect(0);
    harness.run(secs(8));
    assert_eq!((harness[1].started_at(), cancellations(&harness, 0)), (Some(SAVED_TICK), 0));
    harness.assert_in_sync();
}

#[test]
fn a_room_that_waits_for_its_only_player_times_out_or_is_evicted() {
    for is_evicted in [false, true] {
        let mut harness = Harness::new(1, Limits::default().max_rooms(1));
        harness.enter("p0", Room::new("room"), round_trip(40));
        harness[0].member.resume(save()).unwrap();
        harness.run(secs(1));
        harness[0].client = None;
        harness.run(secs(59));
        assert_eq!(harness.lobby.rooms(), 1);
        if is_evicted {
            let newcomer = harness.enter("p1", Room::new("other"), round_trip(40));
            assert_eq!(harness[newcomer].removal(), None);
        }
        harness.run(secs(2));
        assert_eq!(harness.lobby.rooms(), usize::from(is_evicted));
    }
}

#[test]
fn a_save_over_the_limit_is_refused_at_once() {
    let mut harness = Harness::new(1, Limits::default().max_snapshot(4));
    harness.enter("p0", Room::new("room"), round_trip(40));
    assert_eq!(harness[0].member.resume(save()), Err(Refusal::SnapshotTooLarge));
}
