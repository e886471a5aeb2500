//! Leaving, returning, and who may have a seat.

use tickwire::Event;
use tickwire::lobby::{Activity, Limits, Notice, Refusal, Room, Ticket};
use tickwire::lockstep::{Recorder, Replay};
use tickwire::sim::Link;

use crate::files::scratch;
use crate::party::{Guest, Party, comings_and_goings, ms, round_trip, secs};
use crate::tally::Tally;

#[test]
fn joins_and_leaves_take_effect_on_one_tick_for_all_and_in_the_replay() {
    let (mut party, path) = (Party::new(1, Limits::default()), scratch("seats.twreplay"));
    let room = || Room::new("room").late_joins(true);
    for (index, milliseconds) in [20, 300, 150, 80].into_iter().enumerate() {
        party.enter(&format!("p{index}"), room(), round_trip(milliseconds).loss(0.1));
    }
    party[1].member.record(Recorder::create(&path).unwrap());
    party.start();
    party.run(secs(3));
    party.enter("late", room(), round_trip(200).loss(0.1));
    party.crash(2);
    party.run(secs(5));
    party[3].member.leave();
    party.run(secs(10));
    assert!(!party[0].member.roster()[2].is_connected());
    party.connect(2);
    party.run(secs(10));
    party.assert_agreement();
    party.assert_in_step();

    party[1].member.take_recorder().unwrap().finish().unwrap();
    let replay = Replay::open(&path).unwrap();
    let live = |seat: usize| comings_and_goings(party[0].journal(), seat);
    assert_eq!([0, 1, 2, 3, 4].map(|seat| live(seat).len()), [1, 1, 3, 2, 1]);
    let incident = |seat: usize| move |(tick, joined)| (tick, if joined { "joined" } else { "left" }, seat);
    let mut expected: Vec<_> = (0..5).flat_map(|seat| live(seat).into_iter().map(incident(seat))).collect();
    expected.sort_by_key(|&(tick, ..)| tick);
    assert_eq!(crate::party::incidents(&replay), expected);
    assert!(replay.players().eq(["p0", "p1", "p2", "p3", "late"].into_iter().enumerate()));
    let mut playback = replay.play(Tally::watched()).unwrap();
    while playback.step().unwrap() {}
    assert_eq!(playback.game().journal(), party[1].journal());
}

#[test]
fn only_the_ticket_gets_a_held_seat() {
    let mut party = Party::new(2, Limits::default());
    let room = || Room::new("room").seats(2).late_joins(true);
    party.enter("Ada", room(), round_trip(40));
    party.enter("Bo", room(), round_trip(40));
    party.start();
    let (others, own) = (party[0].member.ticket().unwrap(), party[1].member.ticket().unwrap());
    party.crash(1);
    party.run(secs(12));
    for (name, room, refusal) in [
        ("Bo", room(), Refusal::NameTaken),
        ("Bo", room().ticket(Ticket::from_bytes([0; 16])), Refusal::NameTaken),
        ("Bo", room().ticket(others), Refusal::NameTaken),
        ("Cy", room(), Refusal::RoomFull),
    ] {
        let index = party.enter(name, room, Link::default());
        assert_eq!(party[index].notices, [Notice::Removed(refusal)]);
    }
    // A new process, with nothing but the ticket.
    let index = party.enter("Bo", room().ticket(Ticket::from_bytes(own.to_bytes())), round_trip(40));
    party.run(secs(3));
    assert_eq!((party[index].seat(), comings_and_goings(party[0].journal(), 1).len()), (1, 3));
    assert!(party[index].journal()[0].tick > 350, "it began at a fresh snapshot");
    party.assert_in_step();
}

#[test]
fn a_ticket_takes_over_from_a_connection_that_still_lives() {
    let mut party = Party::playing(3, vec![round_trip(40); 2]);
    let ticket = party[1].member.ticket().unwrap();
    party.enter("p1", Room::new("room").ticket(ticket), round_trip(40));
    party.run(secs(5));
    assert_eq!(party[1].notices.last(), Some(&Notice::Removed(Refusal::Replaced)));
    assert_eq!(party[0].journal().last().unwrap().inputs.len(), 2);
    party.assert_in_step();
    party.assert_agreement();
}

#[test]
fn a_match_survives_all_its_players_dropping() {
    let mut party = Party::playing(4, vec![round_trip(60); 2]);
    party.run(secs(100));
    (0..2).for_each(|index| party.crash(index));
    party.run(secs(50));
    (0..2).for_each(|index| party.connect(index));
    party.run(secs(10));
    party.assert_agreement();
    party.assert_in_step();
    let checkpoint = party[0]
        .notices
        .iter()
        .find_map(|notice| if let Notice::Restored { tick, .. } = notice { Some(*tick) } else { None });
    assert!((2000..2200).contains(&checkpoint.unwrap()), "{checkpoint:?}");
    // It stood still from when the server noticed until they were back.
    assert!((3500..3650).contains(&party[0].stats().tick()), "{:?}", party[0].stats());
    assert_eq!(party[0].journal().last().unwrap().inputs.len(), 2);
}

#[test]
fn checkpoints_are_taken_though_half_the_players_never_vote() {
    let mut party = Party::playing(8, vec![round_trip(60); 2]);
    party[1].is_stalled = true;
    party.run(secs(300));
    party.crash(0);
    party.connect(0);
    party.run(secs(10));
    assert!(party[0].notices.iter().any(|notice| matches!(notice, Notice::Restored { tick: 8000.., .. })));
    assert!(party[0].stats().tick() > 9250);
    party.assert_agreement();
}

#[test]
fn a_player_who_falls_hopelessly_behind_gets_a_snapshot() {
    let mut party = Party::playing(9, vec![round_trip(60); 3]);
    party.step = ms(16);
    // Its messages are taken in, and its game is never advanced.
    party[2].is_stalled = true;
    for _ in 0..600 {
        party.run(secs(1));
        let Guest { client: Some(client), member, .. } = &mut party[2] else { unreachable!() };
        for event in &client.poll().unwrap() {
            if let Event::Message(message) = event {
                member.receive(message.arrived_at(), message.bytes());
            }
        }
    }
    party[2].is_stalled = false;
    party.run(secs(10));
    assert!(party[2].restores() == 1 && party[2].journal().len() < 1000);
    party.assert_in_step();
}

#[test]
fn a_deserted_match_ends_in_time_or_gives_way_to_a_new_room() {
    let mut party = Party::new(5, Limits::default().max_rooms(2).deserted_timeout(secs(20)));
    (0..2).for_each(|index| _ = party.enter("p", Room::new(index.to_string()).seats(1), Link::default()));
    party.start();
    (0..2).for_each(|index| party[index].client = None);
    party.run(secs(1));
    let newcomer = party.enter("p", Room::new("new"), Link::default());
    assert_eq!((&party[newcomer].notices[0], party.lobby.rooms()), (&Notice::Admitted, 2));
    party.run(secs(20));
    assert_eq!(
        party.activities.iter().filter(|activity| matches!(activity, Activity::Ended { .. })).count(),
        2
    );
    party.connect(1);
    party.run(secs(1));
    assert!(
        party[1].member.stats().is_none()
            && matches!(party[1].notices[..], [.., Notice::Ended { .. }, Notice::Admitted]),
        "{:?}",
        party[1].notices
    );
}

#[test]
fn a_large_snapshot_crosses_a_bad_link_while_the_others_play_on() {
    let mut party = Party::gathered(6, [round_trip(40), round_trip(40), round_trip(200).loss(0.05)]);
    party[0].member.game_mut().unwrap().ballast = vec![7; 250_000];
    party.start();
    party.run(secs(20));
    party.crash(2);
    party.connect(2);
    party.run(secs(40));
    assert_eq!((party[2].restores(), party[2].member.game().ballast.len()), (1, 250_000));
    assert_eq!([party[0].stats().waits(), party[1].stats().waits()], [0, 0]);
    party.assert_in_step();
    party.assert_agreement();
}

#[test]
fn a_player_who_drops_in_the_countdown_still_starts() {
    let mut party = Party::gathered(7, vec![round_trip(40); 3]);
    party.guests.iter_mut().for_each(|guest| guest.member.set_ready(true));
    party.run_until(|party| party[2].member.stats().is_some());
    party.crash(2);
    party.run(ms(200));
    party.connect(2);
    party.run(secs(10));
    assert_eq!(party[0].journal().last().unwrap().inputs.len(), 3);
    party.assert_in_step();
    party.assert_agreement();
}

#[test]
fn a_match_ends_when_nobody_has_its_state() {
    let mut party = Party::new(1, Limits::default().max_snapshot(100));
    party.enter("p0", Room::new("room").min_players(1), round_trip(40));
    party[0].member.game_mut().unwrap().grows = true;
    party.start();
    party.run(secs(300));
    assert_eq!(party[0].ended_at(), None);
    party.crash(0);
    party.connect(0);
    party.run(secs(2));
    assert!(party[0].ended_at().is_some_and(|tick| tick > 8192));
}
