//! Seats and names follow the user ids in tokens, and the game decides who enters a room.

use tickwire::lobby::{Notice, Refusal, Room};
use tickwire::lockstep::Save;

use crate::party::{Party, comings_and_goings, round_trip, secs};

fn room() -> Room {
    Room::new("room").seats(4).late_joins(true)
}

fn enter(party: &mut Party, user_id: impl Into<Option<u64>>, name: &str) -> usize {
    party.enter_as(user_id.into(), name, room(), round_trip(40))
}

/// Users 1, 2 and so on play under these names.
fn playing(names: &[&str]) -> Party {
    let mut party = Party::with_tokens(1);
    (1..).zip(names).for_each(|(user_id, name)| _ = enter(&mut party, user_id, name));
    party.start();
    party.run(secs(1));
    party
}

/// By way of its bytes.
fn save_of(party: &Party) -> Save {
    let mut bytes: Vec<u8> = Vec::new();
    party[0].member.save().unwrap().write_to(&mut bytes).unwrap();
    Save::from_bytes(&bytes).unwrap()
}

fn ready_all(party: &mut Party) {
    party.guests.iter_mut().for_each(|guest| guest.member.set_ready(true));
    party.run(secs(5));
}

#[test]
fn a_saved_players_name_gets_another_user_neither_the_seat_nor_the_state() {
    let save = save_of(&playing(&["Ada", "Bob"]));
    for impostor in [Some(3), None] {
        let mut party = Party::with_tokens(2);
        let [ada, early] =
            [(Some(1), "Ada"), (impostor, "Bob")].map(|(id, name)| enter(&mut party, id, name));
        party[ada].member.resume(save.clone()).unwrap();
        ready_all(&mut party);
        assert_eq!((party[early].started_at(), party[early].removal()), (None, Some(Refusal::NameTaken)));

        let [late, bob] = [(impostor, "BOB"), (Some(2), "Bob")].map(|(id, name)| enter(&mut party, id, name));
        ready_all(&mut party);
        assert_eq!(party[late].removal(), Some(Refusal::NameTaken));
        assert_eq!((party[bob].seat(), party[bob].started_at()), (1, Some(save.tick())));
    }
}

#[test]
fn users_get_their_saved_seats_under_new_names() {
    let (save, mut party) = (save_of(&playing(&["Ada", "Bob", "Cy"])), Party::with_tokens(2));
    let players = [(3, "Cyrus"), (9, "Di"), (1, "Lady A")].map(|(id, name)| enter(&mut party, id, name));
    party[0].member.resume(save).unwrap();
    party.start();
    assert_eq!(players.map(|index| party[index].seat()), [2, 3, 0]);
}

#[test]
fn an_absent_users_saved_seat_is_kept_through_the_match_and_its_saves() {
    let mut save = save_of(&playing(&["Ada", "Bob", "Cy"]));
    for is_last in [false, true] {
        let mut party = Party::with_tokens(2);
        [(1, "Ada"), (3, "Cy")].into_iter().for_each(|(id, name)| _ = enter(&mut party, id, name));
        party[0].member.resume(save).unwrap();
        party.start();
        let [impostor, first, second] =
            [(7, "Bob"), (8, "Di"), (9, "Ed")].map(|(id, name)| enter(&mut party, id, name));
        assert_eq!(
            [impostor, first, second].map(|index| party[index].removal()),
            [Some(Refusal::NameTaken), None, Some(Refusal::RoomFull)]
        );
        if is_last {
            let bob = enter(&mut party, 2, "Robert");
            party.run(secs(3));
            assert_eq!([party[first].seat(), party[bob].seat()], [3, 1]);
            party.assert_in_step();
        }
        save = save_of(&party);
    }
}

#[test]
fn a_held_seat_goes_to_its_user_without_a_ticket_and_to_nobody_else_with_one() {
    let mut party = playing(&["Ada", "Bob"]);
    let ticket = party[1].member.ticket().unwrap();
    party.crash(1);
    party.run(secs(12));
    for thief in [Some(3), None] {
        let index = party.enter_as(thief, "Bob", room().ticket(ticket), round_trip(40));
        assert_eq!(party[index].removal(), Some(Refusal::NameTaken));
    }
    let as_ada = enter(&mut party, 2, "ada");
    assert_eq!(party[as_ada].removal(), Some(Refusal::NameTaken));
    let bob = enter(&mut party, 2, "Robert");
    party.run(secs(3));
    assert_eq!((party[bob].seat(), comings_and_goings(party[0].journal(), 1).len()), (1, 3));
    assert!(save_of(&party).players().eq([(0, "Ada"), (1, "Robert")]));
    party.assert_in_step();
}

#[test]
fn a_user_has_one_seat_in_a_room() {
    let mut party = playing(&["Ada", "Bob"]);
    let again = enter(&mut party, 2, "Bob's twin");
    party.run(secs(3));
    assert_eq!((party[1].removal(), party[again].seat()), (Some(Refusal::Replaced), 1));
    assert_eq!(party[0].member.roster().len(), 2);
}

#[test]
fn a_save_with_user_ids_goes_by_names_on_a_server_without_tokens() {
    let (save, mut party) = (save_of(&playing(&["Ada", "Bob"])), Party::new(2, Default::default()));
    let players = ["Bob", "Ada"].map(|name| enter(&mut party, None, name));
    party[0].member.resume(save).unwrap();
    party.start();
    assert_eq!(players.map(|index| party[index].seat()), [1, 0]);
}

#[test]
fn a_save_of_the_first_version_goes_by_names_until_it_is_given_user_ids() {
    let (mut save, mut party) =
        (Save::from_bytes(include_bytes!("fixtures/v1.twsave")).unwrap(), Party::with_tokens(1));
    save.set_user_id(1, Some(50));
    let players = [(7, "p2"), (8, "p0"), (9, "p1"), (50, "Ed")]
        .map(|(id, name)| party.enter_as(Some(id), name, Room::new("room"), round_trip(40)));
    party[0].member.resume(save).unwrap();
    ready_all(&mut party);
    let seats = players.map(|index| party[index].member.player().map(|player| player.seat()));
    assert_eq!(seats, [Some(2), Some(0), None, Some(1)]);
    let next = save_of(&party);
    assert_eq!([0, 1, 2, 3].map(|seat| next.user_id(seat)), [Some(8), Some(50), Some(7), None]);
}

#[test]
fn a_leader_whom_the_save_leaves_no_name_or_seat_is_told_and_starts_nothing() {
    let save = save_of(&playing(&["Ada", "Bob", "Cy", "Di"]));
    for (name, refusal) in [("Bob", Refusal::NameTaken), ("Ed", Refusal::RoomFull)] {
        let mut party = Party::with_tokens(2);
        [(9, name), (1, "Ada")].into_iter().for_each(|(id, name)| _ = enter(&mut party, id, name));
        party[0].member.resume(save.clone()).unwrap();
        ready_all(&mut party);
        let told = [Notice::Refused(refusal), Notice::ResumeCancelled];
        assert!(party[0].notices.windows(2).any(|pair| pair == told), "{:?}", party[0].notices);
        assert_eq!(party.activities, []);

        let mut substituted = save.clone();
        substituted.set_user_id(1, Some(9));
        party[0].member.resume(substituted).unwrap();
        party.start();
        assert_eq!([party[0].seat(), party[1].seat()], [1, 0]);
    }
}

#[test]
fn the_game_decides_who_enters_which_room() {
    let mut party = Party::with_tokens(1);
    party.lobby.admit_if(|join| join.room().as_bytes() == join.user_data() && join.name() != "Admin");
    for (user_id, name, room) in
        [(Some(1), "Ada", "other"), (None, "Ada", "room"), (Some(1), "Admin", "room")]
    {
        let index = party.enter_as(user_id, name, Room::new(room), round_trip(40));
        assert_eq!(party[index].notices, [Notice::Removed(Refusal::NotAllowed)]);
        assert_eq!(party.lobby.rooms(), 0);
    }
    let ada = party.enter_as(Some(1), "Ada", Room::new("ROOM").seats(1), round_trip(40));
    party[ada].member.set_ready(true);
    party.run(secs(5));
    assert_eq!((party[ada].member.player().unwrap().user_id(), party[ada].started_at()), (Some(1), Some(0)));

    party.lobby.admit_if(|join| join.user_id() != Some(1));
    party.crash(ada);
    party.connect(ada);
    party.run(secs(1));
    assert_eq!(party[ada].removal(), Some(Refusal::NotAllowed));
}
