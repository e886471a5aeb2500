//! Seats and names follow the user ids in tokens, and the game decides who enters a room.

use tickwire::lobby::{Notice, Refusal, Room};
use tickwire::lockstep::Save;

use crate::harness::{Harness, joins_and_leaves, round_trip, secs};

fn room() -> Room {
    Room::new("room").seats(4).late_joins(true)
}

fn enter(harness: &mut Harness, user_id: impl Into<Option<u64>>, name: &str) -> usize {
    harness.enter_as(user_id.into(), name, room(), round_trip(40))
}

/// Users 1, 2 and so on play under these names.
fn playing(names: &[&str]) -> Harness {
    let mut harness = Harness::with_tokens(1);
    (1..).zip(names).for_each(|(user_id, name)| _ = enter(&mut harness, user_id, name));
    harness.start();
    harness.run(secs(1));
    harness
}

/// Player 0's save, written to bytes and read back.
fn save_of(harness: &Harness) -> Save {
    let mut bytes: Vec<u8> = Vec::new();
    harness[0].member.save().unwrap().write_to(&mut bytes).unwrap();
    Save::from_bytes(&bytes).unwrap()
}

fn ready_all(harness: &mut Harness) {
    harness.players.iter_mut().for_each(|player| player.member.set_ready(true));
    harness.run(secs(5));
}

#[test]
fn a_saved_players_name_gets_another_user_neither_the_seat_nor_the_state() {
    let save = save_of(&playing(&["Ada", "Bob"]));
    for impostor in [Some(3), None] {
        let mut harness = Harness::with_tokens(2);
        let [ada, early] =
            [(Some(1), "Ada"), (impostor, "Bob")].map(|(id, name)| enter(&mut harness, id, name));
        harness[ada].member.resume(save.clone()).unwrap();
        ready_all(&mut harness);
        assert_eq!((harness[early].started_at(), harness[early].removal()), (None, Some(Refusal::NameTaken)));

        let [late, bob] =
            [(impostor, "BOB"), (Some(2), "Bob")].map(|(id, name)| enter(&mut harness, id, name));
        ready_all(&mut harness);
        assert_eq!(harness[late].removal(), Some(Refusal::NameTaken));
        assert_eq!((harness[bob].seat(), harness[bob].started_at()), (1, Some(save.tick())));
    }
}

#[test]
fn users_get_their_saved_seats_under_new_names() {
    let (save, mut harness) = (save_of(&playing(&["Ada", "Bob", "Cy"])), Harness::with_tokens(2));
    let players = [(3, "Cyrus"), (9, "Di"), (1, "Lady A")].map(|(id, name)| enter(&mut harness, id, name));
    harness[0].member.resume(save).unwrap();
    harness.start();
    assert_eq!(players.map(|index| harness[index].seat()), [2, 3, 0]);
}

#[test]
fn an_absent_users_saved_seat_is_kept_through_the_match_and_its_saves() {
    let mut save = save_of(&playing(&["Ada", "Bob", "Cy"]));
    for is_last in [false, true] {
        let mut harness = Harness::with_tokens(2);
        for (id, name) in [(1, "Ada"), (3, "Cy")] {
            enter(&mut harness, id, name);
        }
        harness[0].member.resume(save).unwrap();
        harness.start();
        let [impostor, first, second] =
            [(7, "Bob"), (8, "Di"), (9, "Ed")].map(|(id, name)| enter(&mut harness, id, name));
        assert_eq!(
            [impostor, first, second].map(|index| harness[index].removal()),
            [Some(Refusal::NameTaken), None, Some(Refusal::RoomFull)]
        );
        if is_last {
            let bob = enter(&mut harness, 2, "Robert");
            harness.run(secs(3));
            assert_eq!([harness[first].seat(), harness[bob].seat()], [3, 1]);
            harness.assert_in_sync();
        }
        save = save_of(&harness);
    }
}

#[test]
fn a_held_seat_goes_to_its_user_without_a_ticket_and_to_nobody_else_with_one() {
    let mut harness = playing(&["Ada", "Bob"]);
    let ticket = harness[1].member.ticket().unwrap();
    harness.crash(1);
    harness.run(secs(12));
    for thief in [Some(3), None] {
        let index = harness.enter_as(thief, "Bob", room().ticket(ticket), round_trip(40));
        assert_eq!(harness[index].removal(), Some(Refusal::NameTaken));
    }
    let as_ada = enter(&mut harness, 2, "ada");
    assert_eq!(harness[as_ada].removal(), Some(Refusal::NameTaken));
    let bob = enter(&mut harness, 2, "Robert");
    harness.run(secs(3));
    assert_eq!((harness[bob].seat(), joins_and_leaves(harness[0].tick_log(), 1).len()), (1, 3));
    assert!(save_of(&harness).players().eq([(0, "Ada"), (1, "Robert")]));
    harness.assert_in_sync();
}

#[test]
fn a_user_has_one_seat_in_a_room() {
    let mut harness = playing(&["Ada", "Bob"]);
    let again = enter(&mut harness, 2, "Bob's twin");
    harness.run(secs(3));
    assert_eq!((harness[1].removal(), harness[again].seat()), (Some(Refusal::Replaced), 1));
    assert_eq!(harness[0].member.roster().len(), 2);
}

#[test]
fn a_save_with_user_ids_goes_by_names_on_a_server_without_tokens() {
    let (save, mut harness) = (save_of(&playing(&["Ada", "Bob"])), Harness::new(2, Default::default()));
    let players = ["Bob", "Ada"].map(|name| enter(&mut harness, None, name));
    harness[0].member.resume(save).unwrap();
    harness.start();
    assert_eq!(players.map(|index| harness[index].seat()), [1, 0]);
}

#[test]
fn a_save_of_the_first_version_goes_by_names_until_it_is_given_user_ids() {
    let (mut save, mut harness) =
        (Save::from_bytes(include_bytes!("fixtures/v1.twsave")).unwrap(), Harness::with_tokens(1));
    save.set_user_id(1, Some(50));
    let players = [(7, "p2"), (8, "p0"), (9, "p1"), (50, "Ed")]
        .map(|(id, name)| harness.enter_as(Some(id), name, Room::new("room"), round_trip(40)));
    harness[0].member.resume(save).unwrap();
    ready_all(&mut harness);
    let seats = players.map(|index| harness[index].member.player().map(|player| player.seat()));
    assert_eq!(seats, [Some(2), Some(0), None, Some(1)]);
    let next = save_of(&harness);
    assert_eq!([0, 1, 2, 3].map(|seat| next.user_id(seat)), [Some(8), Some(50), Some(7), None]);
}

#[test]
fn a_leader_whom_the_save_leaves_no_name_or_seat_is_told_and_starts_nothing() {
    let save = save_of(&playing(&["Ada", "Bob", "Cy", "Di"]));
    for (name, refusal) in [("Bob", Refusal::NameTaken), ("Ed", Refusal::RoomFull)] {
        let mut harness = Harness::with_tokens(2);
        for (id, name) in [(9, name), (1, "Ada")] {
            enter(&mut harness, id, name);
        }
        harness[0].member.resume(save.clone()).unwrap();
        ready_all(&mut harness);
        let told = [Notice::Refused(refusal), Notice::ResumeCancelled];
        assert!(harness[0].notices.windows(2).any(|pair| pair == told), "{:?}", harness[0].notices);
        assert_eq!(harness.activities, []);

        let mut substituted = save.clone();
        substituted.set_user_id(1, Some(9));
        harness[0].member.resume(substituted).unwrap();
        harness.start();
        assert_eq!([harness[0].seat(), harness[1].seat()], [1, 0]);
    }
}

#[test]
fn the_game_decides_who_enters_which_room() {
    let mut harness = Harness::with_tokens(1);
    harness.lobby.admit_if(|join| join.room().as_bytes() == join.user_data() && join.name() != "Admin");
    for (user_id, name, room) in
        [(Some(1), "Ada", "other"), (None, "Ada", "room"), (Some(1), "Admin", "room")]
    {
        let index = harness.enter_as(user_id, name, Room::new(room), round_trip(40));
        assert_eq!(harness[index].notices, [Notice::Removed(Refusal::NotAllowed)]);
        assert_eq!(harness.lobby.rooms(), 0);
    }
    let ada = harness.enter_as(Some(1), "Ada", Room::new("ROOM").seats(1), round_trip(40));
    harness[ada].member.set_ready(true);
    harness.run(secs(5));
    assert_eq!(
        (harness[ada].member.player().unwrap().user_id(), harness[ada].started_at()),
        (Some(1), Some(0))
    );

    harness.lobby.admit_if(|join| join.user_id() != Some(1));
    harness.crash(ada);
    harness.connect(ada);
    harness.run(secs(1));
    assert_eq!(harness[ada].removal(), Some(Refusal::NotAllowed));
}
