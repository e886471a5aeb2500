//! Leaving, returning, and who may have a seat.

use tickwire::Event;
use tickwire::lobby::{Activity, Limits, Notice, Refusal, Room, Ticket};
use tickwire::lockstep::{Recorder, Replay};
use tickwire::sim::Link;

use crate::files::scratch;
use crate::harness::{Harness, TestPlayer, joins_and_leaves, ms, round_trip, secs};
use crate::hash_game::HashGame;

#[test]
fn joins_and_leaves_take_effect_on_one_tick_for_all_and_in_the_replay() {
    let (mut harness, path) = (Harness::new(1, Limits::default()), scratch("seats.twreplay"));
    let room = || Room::new("room").late_joins(true);
    for (index, milliseconds) in [20, 300, 150, 80].into_iter().enumerate() {
        harness.enter(&format!("p{index}"), room(), round_trip(milliseconds).loss(0.1));
    }
    harness[1].member.record(Recorder::create(&path).unwrap());
    harness.start();
    harness.run(secs(3));
    harness.enter("late", room(), round_trip(200).loss(0.1));
    harness.crash(2);
    harness.run(secs(5));
    harness[3].member.leave();
    harness.run(secs(10));
    assert!(!harness[0].member.roster()[2].is_connected());
    harness.connect(2);
    harness.run(secs(10));
    harness.assert_agreement();
    harness.assert_in_sync();

    harness[1].member.take_recorder().unwrap().finish().unwrap();
    let replay = Replay::open(&path).unwrap();
    let live = |seat: usize| joins_and_leaves(harness[0].tick_log(), seat);
    assert_eq!([0, 1, 2, 3, 4].map(|seat| live(seat).len()), [1, 1, 3, 2, 1]);
    let event = |seat: usize| move |(tick, joined)| (tick, if joined { "joined" } else { "left" }, seat);
    let mut expected: Vec<_> = (0..5).flat_map(|seat| live(seat).into_iter().map(event(seat))).collect();
    expected.sort_by_key(|&(tick, ..)| tick);
    assert_eq!(crate::harness::replay_events(&replay), expected);
    assert!(replay.players().eq(["p0", "p1", "p2", "p3", "late"].into_iter().enumerate()));
    let mut playback = replay.play(HashGame::with_tick_log()).unwrap();
    while playback.step().unwrap() {}
    assert_eq!(playback.game().tick_log(), harness[1].tick_log());
}

#[test]
fn only_the_ticket_gets_a_held_seat() {
    let mut harness = Harness::new(2, Limits::default());
    let room = || Room::new("room").seats(2).late_joins(true);
    harness.enter("Ada", room(), round_trip(40));
    harness.enter("Bo", room(), round_trip(40));
    harness.start();
    let (others, own) = (harness[0].member.ticket().unwrap(), harness[1].member.ticket().unwrap());
    harness.crash(1);
    harness.run(secs(12));
    for (name, room, refusal) in [
        ("Bo", room(), Refusal::NameTaken),
        ("Bo", room().ticket(Ticket::from_bytes([0; 16])), Refusal::NameTaken),
        ("Bo", room().ticket(others), Refusal::NameTaken),
        ("Cy", room(), Refusal::RoomFull),
    ] {
        let index = harness.enter(name, room, Link::default());
        assert_eq!(harness[index].notices, [Notice::Removed(refusal)]);
    }
    // A new process, with nothing but the ticket.
    let index = harness.enter("Bo", room().ticket(Ticket::from_bytes(own.to_bytes())), round_trip(40));
    harness.run(secs(3));
    assert_eq!((harness[index].seat(), joins_and_leaves(harness[0].tick_log(), 1).len()), (1, 3));
    assert!(harness[index].tick_log()[0].tick > 350, "it began at a fresh snapshot");
    harness.assert_in_sync();
}

#[test]
fn a_ticket_takes_over_from_a_connection_that_still_lives() {
    let mut harness = Harness::playing(3, vec![round_trip(40); 2]);
    let ticket = harness[1].member.ticket().unwrap();
    harness.enter("p1", Room::new("room").ticket(ticket), round_trip(40));
    harness.run(secs(5));
    assert_eq!(harness[1].notices.last(), Some(&Notice::Removed(Refusal::Replaced)));
    assert_eq!(harness[0].tick_log().last().unwrap().inputs.len(), 2);
    harness.assert_in_sync();
    harness.assert_agreement();
}

#[test]
fn a_match_survives_all_its_players_dropping() {
    let mut harness = Harness::playing(4, vec![round_trip(60); 2]);
    harness.run(secs(100));
    (0..2).for_each(|index| harness.crash(index));
    harness.run(secs(50));
    (0..2).for_each(|index| harness.connect(index));
    harness.run(secs(10));
    harness.assert_agreement();
    harness.assert_in_sync();
    let checkpoint = harness[0]
        .notices
        .iter()
        .find_map(|notice| if let Notice::Restored { tick, .. } = notice { Some(*tick) } else { None });
    assert!((2000..2200).contains(&checkpoint.unwrap()), "{checkpoint:?}");
    // The match was paused from when the server noticed until they were back.
    assert!((3500..3650).contains(&harness[0].stats().tick()), "{:?}", harness[0].stats());
    assert_eq!(harness[0].tick_log().last().unwrap().inputs.len(), 2);
}

#[test]
fn checkpoints_are_taken_though_half_the_players_never_vote() {
    let mut harness = Harness::playing(8, vec![round_trip(60); 2]);
    harness[1].is_stalled = true;
    harness.run(secs(300));
    harness.crash(0);
    harness.connect(0);
    harness.run(secs(10));
    assert!(harness[0].notices.iter().any(|notice| matches!(notice, Notice::Restored { tick: 8000.., .. })));
    assert!(harness[0].stats().tick() > 9250);
    harness.assert_agreement();
}

#[test]
fn a_player_whose_frame_buffer_fills_gets_a_snapshot() {
    let mut harness = Harness::playing(9, vec![round_trip(60); 3]);
    harness.step = ms(16);
    // It receives its messages, but its game is never advanced.
    harness[2].is_stalled = true;
    for _ in 0..600 {
        harness.run(secs(1));
        let TestPlayer { client: Some(client), member, .. } = &mut harness[2] else { unreachable!() };
        for event in &client.poll().unwrap() {
            if let Event::Message(message) = event {
                member.receive(message.arrived_at(), message.bytes());
            }
        }
    }
    harness[2].is_stalled = false;
    harness.run(secs(10));
    assert!(harness[2].restores() == 1 && harness[2].tick_log().len() < 1000);
    harness.assert_in_sync();
}

#[test]
fn a_deserted_match_times_out_or_is_evicted_for_a_new_room() {
    let mut harness = Harness::new(5, Limits::default().max_rooms(2).deserted_timeout(secs(20)));
    (0..2).for_each(|index| _ = harness.enter("p", Room::new(index.to_string()).seats(1), Link::default()));
    harness.start();
    (0..2).for_each(|index| harness[index].client = None);
    harness.run(secs(1));
    let newcomer = harness.enter("p", Room::new("new"), Link::default());
    assert_eq!((&harness[newcomer].notices[0], harness.lobby.rooms()), (&Notice::Admitted, 2));
    harness.run(secs(20));
    assert_eq!(
        harness.activities.iter().filter(|activity| matches!(activity, Activity::Ended { .. })).count(),
        2
    );
    harness.connect(1);
    harness.run(secs(1));
    assert!(
        harness[1].member.stats().is_none()
            && matches!(harness[1].notices[..], [.., Notice::Ended { .. }, Notice::Admitted]),
        "{:?}",
        harness[1].notices
    );
}

#[test]
fn a_large_snapshot_crosses_a_bad_link_while_the_others_play_on() {
    let mut harness = Harness::in_room(6, [round_trip(40), round_trip(40), round_trip(200).loss(0.05)]);
    harness[0].member.game_mut().unwrap().padding = vec![7; 250_000];
    harness.start();
    harness.run(secs(20));
    harness.crash(2);
    harness.connect(2);
    harness.run(secs(40));
    assert_eq!((harness[2].restores(), harness[2].member.game().padding.len()), (1, 250_000));
    assert_eq!([harness[0].stats().waits(), harness[1].stats().waits()], [0, 0]);
    harness.assert_in_sync();
    harness.assert_agreement();
}

#[test]
fn a_player_who_drops_in_the_countdown_still_starts() {
    let mut harness = Harness::in_room(7, vec![round_trip(40); 3]);
    harness.players.iter_mut().for_each(|player| player.member.set_ready(true));
    harness.run_until(|harness| harness[2].member.stats().is_some());
    harness.crash(2);
    harness.run(ms(200));
    harness.connect(2);
    harness.run(secs(10));
    assert_eq!(harness[0].tick_log().last().unwrap().inputs.len(), 3);
    harness.assert_in_sync();
    harness.assert_agreement();
}

#[test]
fn a_match_ends_when_nobody_has_its_state() {
    let mut harness = Harness::new(1, Limits::default().max_snapshot(100));
    harness.enter("p0", Room::new("room").min_players(1), round_trip(40));
    harness[0].member.game_mut().unwrap().grows = true;
    harness.start();
    harness.run(secs(300));
    assert_eq!(harness[0].ended_at(), None);
    harness.crash(0);
    harness.connect(0);
    harness.run(secs(2));
    assert!(harness[0].ended_at().is_some_and(|tick| tick > 8192));
}
