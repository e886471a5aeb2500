//! Rooms, rosters and chat.

use tickwire::lobby::{Activity, Limits, MAX_CHAT, Member, Notice, Refusal, Room};
use tickwire::sim::Link;

use crate::harness::{Harness, TestPlayer, ms, round_trip, secs};
use crate::hash_game::HashGame;

fn clean(count: usize) -> Vec<Link> {
    vec![round_trip(40); count]
}

/// Takes a player's roster and chat notices, as text.
fn take_notices(player: &mut TestPlayer) -> Vec<String> {
    let describe = |notice: Notice| match notice {
        Notice::Joined(player) => Some(format!("{} joined", player.name())),
        Notice::Left(player) => Some(format!("{} left", player.name())),
        Notice::Changed(player) => {
            Some(format!("{} ready {} leader {}", player.name(), player.is_ready(), player.is_leader()))
        }
        Notice::Chat { from, text, .. } => Some(format!("{from}: {text}")),
        Notice::Whisper { from, text, .. } => Some(format!("{from} whispers: {text}")),
        Notice::Refused(refusal) | Notice::Removed(refusal) => Some(format!("{refusal:?}")),
        _ => None,
    };
    player.notices.drain(..).filter_map(describe).collect()
}

fn settle(harness: &mut Harness) {
    harness.run(secs(1));
    harness.players.iter_mut().for_each(|player| player.notices.clear());
}

#[test]
fn every_member_sees_the_roster_change() {
    let mut harness = Harness::in_room(1, vec![round_trip(60).loss(0.1); 4]);
    harness[1].member.set_ready(true);
    harness.run(secs(3));
    harness[2].member.leave();
    harness.run(secs(3));
    harness.crash(0);
    harness.run(secs(12));
    let expected = [
        "p0 joined",
        "p1 joined",
        "p2 joined",
        "p3 joined",
        "p1 ready true leader false",
        "p2 left",
        "p0 left",
        "p1 ready true leader true",
    ];
    assert_eq!([take_notices(&mut harness[1]), take_notices(&mut harness[3])], [expected; 2]);
    assert_eq!(harness[1].member.roster(), harness[3].member.roster());
    assert!(harness[2].member.roster().is_empty());
}

#[test]
fn chat_stays_in_its_room_and_a_whisper_reaches_one_player() {
    let mut harness = Harness::in_room(2, clean(3));
    let stranger = harness.enter("p1", Room::new("other"), Link::default());
    settle(&mut harness);
    harness[0].member.say("héllo 👩‍🚀").unwrap();
    harness[0].member.whisper("P1", "psst").unwrap();
    harness[stranger].member.whisper("p2", "anybody?").unwrap();
    harness.run(secs(1));
    assert_eq!(take_notices(&mut harness[1]), ["p0: héllo 👩‍🚀", "p0 whispers: psst"]);
    assert_eq!([take_notices(&mut harness[0]), take_notices(&mut harness[2])], [["p0: héllo 👩‍🚀"]; 2]);
    assert_eq!(take_notices(&mut harness[stranger]), ["NoSuchPlayer"]);

    // Not even the bytes go to anybody else.
    harness.sim.capture();
    harness[0].member.whisper("p1", &"x".repeat(MAX_CHAT)).unwrap();
    harness.run(secs(1));
    let large = harness.sim.capture().into_iter().filter(|datagram| datagram.bytes.len() > MAX_CHAT);
    assert!(large.map(|datagram| datagram.to).eq([crate::harness::SERVER, harness[1].address]));
}

#[test]
fn chat_is_rate_limited_even_across_rooms() {
    let mut harness = Harness::in_room(3, clean(2));
    settle(&mut harness);
    (0..8).for_each(|number| harness[0].member.say(&number.to_string()).unwrap());
    harness.run(ms(200));
    assert_eq!(take_notices(&mut harness[1]), ["p0: 0", "p0: 1", "p0: 2", "p0: 3", "p0: 4"]);
    assert_eq!(take_notices(&mut harness[0])[5..], ["TooFast"; 3]);
    harness[0].member.join(Room::new("room")).unwrap();
    harness.run(ms(200));
    harness[0].member.whisper("p1", "too soon").unwrap();
    harness.run(secs(1));
    harness[0].member.say("later").unwrap();
    harness.run(ms(200));
    assert_eq!(
        take_notices(&mut harness[1]),
        ["p0 left", "p1 ready false leader true", "p0 joined", "p0: later"]
    );
}

#[test]
fn joins_are_rate_limited() {
    let mut harness = Harness::in_room(4, clean(1));
    settle(&mut harness);
    (0..30).for_each(|number| harness[0].member.join(Room::new(format!("room {number}"))).unwrap());
    harness.run(secs(1));
    assert_eq!((take_notices(&mut harness[0]), harness.lobby.rooms()), (vec!["TooFast".to_owned()], 0));
}

#[test]
fn bad_names_texts_and_settings_are_refused_at_once() {
    let long = "x".repeat(33);
    for name in [
        "",
        " a",
        "a ",
        &long,
        "a\x1b[2J",
        "a\nb",
        "a\u{9b}",
        "a\u{202e}b",
        "a\u{200b}",
        "a\u{a0}b",
        "\u{3164}",
        "a\u{17b4}",
        "a\u{fff0}",
        "a\u{1bca0}",
        "a\u{1d173}",
    ] {
        assert_eq!(Member::new(name, HashGame::default()).err(), Some(Refusal::BadName), "{name:?}");
    }
    let mut member = Member::new(&long[1..], HashGame::default()).unwrap();
    assert_eq!(member.say("hello"), Err(Refusal::NotInRoom));
    assert_eq!(member.join(Room::new("\x07")), Err(Refusal::BadName));
    let room = || Room::new("Zoë's 部屋");
    for bad in [
        room().seats(0),
        room().seats(17),
        room().min_players(9),
        room().min_players(0),
        room().countdown(ms(1)),
    ] {
        assert_eq!(member.join(bad), Err(Refusal::BadRoom));
    }
    assert_eq!(member.join(room().seats(1)), Ok(()));

    let mut harness = Harness::in_room(5, clean(1));
    for text in
        ["", &"x".repeat(MAX_CHAT + 1), "\x1b]0;title\x07", "a\rb", "a\u{2028}b", "\u{7f}", "\u{2066}a"]
    {
        assert_eq!(harness[0].member.say(text), Err(Refusal::BadText), "{text:?}");
    }
}

#[test]
fn a_join_is_refused_with_its_reason() {
    let mut harness = Harness::new(6, Limits::default().max_rooms(2));
    let mut answer = |name: &str, room: Room| {
        let index = harness.enter(name, room, Link::default());
        harness[index].notices[0].clone()
    };
    assert_eq!(answer("Ada", Room::new("duel").seats(2)), Notice::Admitted);
    assert_eq!(answer("ADA", Room::new("Duel")), Notice::Removed(Refusal::NameTaken));
    assert_eq!(answer("Bo", Room::new("DUEL").seats(16)), Notice::Admitted);
    assert_eq!(answer("Cy", Room::new("duel")), Notice::Removed(Refusal::RoomFull));
    assert_eq!(answer("Cy", Room::new("second")), Notice::Admitted);
    assert_eq!(answer("Di", Room::new("third")), Notice::Removed(Refusal::TooManyRooms));
}

#[test]
fn a_match_waits_until_all_are_ready_and_there_are_enough_players() {
    let mut harness = Harness::in_room(7, clean(1));
    harness[0].member.set_ready(true);
    harness.run(secs(5));
    harness.enter("p1", Room::new("room"), Link::default());
    harness.enter("p2", Room::new("room"), Link::default());
    harness[1].member.set_ready(true);
    harness.run(secs(5));
    assert_eq!(harness.activities, []);
    harness[2].member.leave();
    harness.run(secs(1));
    assert!(matches!(&harness.activities[..], [Activity::Started { players, .. }] if players.len() == 2));
    assert!((ms(2000)..ms(2300)).contains(&harness[1].stats().starts_in()), "{:?}", harness[1].stats());
    assert!(harness[1].member.game_mut().is_none());
    let late = harness.enter("p3", Room::new("room"), Link::default());
    assert_eq!(harness[late].notices, [Notice::Removed(Refusal::InProgress)]);
}

#[test]
fn all_stop_at_one_tick_and_play_again_from_the_leaders_game() {
    let mut harness = Harness::playing(8, [round_trip(20), round_trip(250).loss(0.2), round_trip(100)]);
    harness.run(secs(5));
    harness[0].member.finish();
    harness[1].member.finish();
    harness.run(secs(5));
    assert!(harness.players.iter().all(|player| player.member.stats().is_some()));
    harness[2].member.finish();
    harness.run_until(|harness| harness.players.iter().all(|player| player.member.stats().is_none()));
    let Some(&Activity::Ended { tick, .. }) = harness.activities.last() else {
        panic!("{:?}", harness.activities)
    };
    assert!(
        harness
            .players
            .iter()
            .all(|player| player.ended_at() == Some(tick) && player.tick_log().len() == tick as usize)
    );

    for player in &mut harness.players {
        *player.member.game_mut().unwrap() = HashGame::with_tick_log();
        player.played_at.clear();
    }
    harness[0].member.game_mut().unwrap().padding = b"the map".to_vec();
    harness.start();
    harness.run(secs(5));
    assert!(
        harness
            .players
            .iter()
            .all(|player| player.member.game().padding == b"the map" && player.tick_log()[0].tick == 0)
    );
    harness.assert_agreement();
}

#[test]
fn a_state_over_the_limit_is_refused_and_starts_nothing() {
    let mut harness = Harness::new(9, Limits::default().max_snapshot(1000));
    harness.enter("p0", Room::new("room").min_players(1), Link::default());
    harness[0].member.game_mut().unwrap().padding = vec![0; 993];
    harness[0].member.set_ready(true);
    harness.run(secs(2));
    assert!(harness[0].notices.contains(&Notice::Refused(Refusal::SnapshotTooLarge)));
    assert!(harness.activities.is_empty() && !harness[0].member.player().unwrap().is_ready());
    harness[0].member.game_mut().unwrap().padding.pop();
    harness.start();
}

#[test]
fn rooms_play_side_by_side_and_close_when_empty() {
    let mut harness = Harness::new(10, Limits::default());
    for index in 0..12 {
        harness.enter(&format!("p{}", index % 3), Room::new(format!("room {}", index / 3)), round_trip(50));
    }
    harness.start();
    harness.run(secs(3));
    let checksums: Vec<u32> = harness.players.iter().map(|player| player.tick_log()[80].checksum).collect();
    assert_eq!(checksums.chunk_by(|a, b| a == b).map(<[_]>::len).collect::<Vec<_>>(), [3; 4]);
    harness.players.iter_mut().for_each(|player| player.member.leave());
    harness.run(secs(1));
    assert_eq!((harness.lobby.rooms(), harness.lobby.dropped()), (0, 0));
}

#[test]
fn a_player_is_still_ready_after_a_reconnect() {
    let mut harness = Harness::in_room(1, clean(2));
    harness[0].member.set_ready(true);
    harness.run(secs(2));
    harness.crash(0);
    harness.connect(0);
    harness.run(secs(2));
    harness[1].member.set_ready(true);
    harness.run_until(|harness| harness.players.iter().all(|player| player.member.stats().is_some()));
}

#[test]
fn an_initial_snapshot_that_the_channel_refuses_leaves_the_room_able_to_start() {
    let mut harness = Harness::new(1, Limits::default().max_snapshot(4 << 20));
    harness.enter("p0", Room::new("room").min_players(1), round_trip(40));
    harness[0].member.game_mut().unwrap().padding = vec![7; 2 << 20];
    harness[0].member.set_ready(true);
    harness.run(secs(3));
    assert!(harness[0].notices.contains(&Notice::Refused(Refusal::SnapshotTooLarge)));
    assert!(!harness[0].member.player().unwrap().is_ready());
    harness[0].member.game_mut().unwrap().padding.clear();
    harness.start();
}
