//! A room whose leader has chosen a save goes on from it, or is asked again.

use tickwire::lobby::{Limits, Notice, Refusal, Room};
use tickwire::lockstep::Save;

use crate::party::{Party, ms, round_trip, secs};

const SAVED_TICK: u32 = 242;

fn save() -> Save {
    Save::from_bytes(include_bytes!("fixtures/v1.twsave")).unwrap()
}

/// The leader has chosen the save and is ready. The others are not.
fn resuming(players: usize) -> Party {
    let mut party = Party::gathered(1, vec![round_trip(40); players]);
    party[0].member.resume(save()).unwrap();
    party[0].member.set_ready(true);
    party.run(secs(1));
    party
}

fn ready_others(party: &mut Party) {
    party.guests[1..].iter_mut().for_each(|guest| guest.member.set_ready(true));
}

fn starts(party: &Party) -> Vec<Option<u32>> {
    party.guests.iter().map(|guest| guest.started_at()).collect()
}

fn cancellations(party: &Party, index: usize) -> usize {
    party[index].notices.iter().filter(|&notice| *notice == Notice::ResumeCancelled).count()
}

#[track_caller]
fn assert_asked_again(party: &Party, index: usize) {
    assert_eq!(party.activities, []);
    assert!(!party[index].member.player().unwrap().is_ready());
    assert_eq!(cancellations(party, index), 1);
}

#[test]
fn a_leader_who_reconnects_still_resumes() {
    // The server hears a close at once, and notices a crash after 10 s.
    for (closes, absence) in [(true, 1), (false, 1), (false, 15), (false, 60)] {
        let mut party = resuming(2);
        if closes {
            party[0].client = None
        } else {
            party.crash(0)
        }
        party.run(secs(absence));
        party.connect(0);
        party.run(secs(2));
        ready_others(&mut party);
        party.run(secs(2));
        assert_eq!(starts(&party), [Some(SAVED_TICK); 2], "{closes}, {absence}");
    }
}

#[test]
fn the_others_do_not_start_a_new_game_while_it_is_away() {
    let mut party = resuming(3);
    party.crash(0);
    party.run(secs(12));
    ready_others(&mut party);
    party.run(secs(20));
    assert_eq!(starts(&party), [None; 3]);
    party.connect(0);
    party.run(secs(2));
    assert_eq!(starts(&party), [Some(SAVED_TICK); 3]);
}

#[test]
fn the_others_are_asked_again_when_it_leaves_or_stays_away() {
    for leaves in [true, false] {
        let mut party = resuming(3);
        party[0].member.set_ready(false);
        party.run(secs(1));
        ready_others(&mut party);
        party.run(secs(1));
        if leaves {
            party[0].member.leave()
        } else {
            party.crash(0)
        }
        party.run(secs(75));
        (1..3).for_each(|index| assert_asked_again(&party, index));
        ready_others(&mut party);
        party.run(secs(2));
        assert_eq!(starts(&party), [None, Some(0), Some(0)]);
    }
}

#[test]
fn a_leader_who_returns_too_late_to_lead_is_asked_again() {
    let mut party = resuming(2);
    party.crash(0);
    party.run(secs(75));
    ready_others(&mut party);
    party.connect(0);
    party.run(secs(5));
    assert_asked_again(&party, 0);
}

#[test]
fn all_are_asked_again_when_the_leader_returns_without_its_save() {
    let mut party = resuming(2);
    let ticket = party[0].member.ticket().unwrap();
    party.crash(0);
    let restarted = party.enter("p0", Room::new("room").ticket(ticket), round_trip(40));
    ready_others(&mut party);
    party.run(secs(2));
    [1, restarted].into_iter().for_each(|index| assert_asked_again(&party, index));
}

#[test]
fn a_start_that_somebody_calls_off_keeps_the_save() {
    let mut party = resuming(2);
    ready_others(&mut party);
    party.run(ms(12));
    party[1].member.set_ready(false);
    party.run(secs(2));
    assert_eq!(starts(&party), [None; 2]);
    ready_others(&mut party);
    party.run(secs(2));
    assert_eq!(starts(&party), [Some(SAVED_TICK); 2]);
}

#[test]
fn a_leader_who_has_just_ceased_to_be_ready_opens_no_match() {
    let mut party = Party::gathered(1, vec![round_trip(40); 2]);
    party[0].member.set_ready(true);
    party.run(secs(1));
    // The request for its opening is waiting when it changes its mind.
    party[0].is_stalled = true;
    ready_others(&mut party);
    party.run(ms(200));
    party[0].member.set_ready(false);
    party[0].is_stalled = false;
    party.run(secs(2));
    assert_eq!(starts(&party), [None; 2]);
}

#[test]
fn a_save_that_is_chosen_too_late_or_never_played_is_reported() {
    let mut party = Party::gathered(1, vec![round_trip(200); 2]);
    party[0].member.set_ready(true);
    ready_others(&mut party);
    party.run_until(|party| !party.activities.is_empty());
    party[0].member.resume(save()).unwrap();
    party.run(secs(1));
    assert_eq!((party[0].started_at(), cancellations(&party, 0)), (Some(0), 1));

    for (wait, expected) in [(1, 1), (5, 0)] {
        let mut party = resuming(2);
        ready_others(&mut party);
        party.run(secs(wait));
        party.guests.iter_mut().for_each(|guest| guest.member.finish());
        party.run(secs(5));
        assert_eq!((party[0].ended_at().is_some(), cancellations(&party, 0)), (true, expected));
    }
}

#[test]
fn a_leader_who_drops_in_the_countdown_returns_to_the_resumed_match() {
    let mut party = resuming(2);
    ready_others(&mut party);
    party.run_until(|party| !party.activities.is_empty());
    party.crash(0);
    party.connect(0);
    party.run(secs(8));
    assert_eq!((party[1].started_at(), cancellations(&party, 0)), (Some(SAVED_TICK), 0));
    party.assert_in_step();
}

#[test]
fn a_room_that_waits_for_its_only_player_closes_in_time_or_gives_way() {
    for gives_way in [false, true] {
        let mut party = Party::new(1, Limits::default().max_rooms(1));
        party.enter("p0", Room::new("room"), round_trip(40));
        party[0].member.resume(save()).unwrap();
        party.run(secs(1));
        party[0].client = None;
        party.run(secs(59));
        assert_eq!(party.lobby.rooms(), 1);
        if gives_way {
            let newcomer = party.enter("p1", Room::new("other"), round_trip(40));
            assert_eq!(party[newcomer].removal(), None);
        }
        party.run(secs(2));
        assert_eq!(party.lobby.rooms(), usize::from(gives_way));
    }
}

#[test]
fn a_save_over_the_limit_is_refused_at_once() {
    let mut party = Party::new(1, Limits::default().max_snapshot(4));
    party.enter("p0", Room::new("room"), round_trip(40));
    assert_eq!(party[0].member.resume(save()), Err(Refusal::SnapshotTooLarge));
}
