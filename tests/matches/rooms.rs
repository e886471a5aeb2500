//! Rooms, rosters and chat.

use tickwire::lobby::{Activity, Limits, MAX_CHAT, Member, Notice, Refusal, Room};
use tickwire::sim::Link;

use crate::party::{Guest, Party, ms, round_trip, secs};
use crate::tally::Tally;

fn clean(count: usize) -> Vec<Link> {
    vec![round_trip(40); count]
}

/// Takes a player's notices of the roster and of chat, as lines.
fn news(guest: &mut Guest) -> Vec<String> {
    let line = |notice: Notice| match notice {
        Notice::Joined(player) => Some(format!("{} joined", player.name())),
        Notice::Left(player) => Some(format!("{} left", player.name())),
        Notice::Changed(player) => {
            Some(format!("{} ready {} host {}", player.name(), player.is_ready(), player.is_leader()))
        }
        Notice::Chat { from, text, .. } => Some(format!("{from}: {text}")),
        Notice::Whisper { from, text, .. } => Some(format!("{from} whispers: {text}")),
        Notice::Refused(refusal) | Notice::Removed(refusal) => Some(format!("{refusal:?}")),
        _ => None,
    };
    guest.notices.drain(..).filter_map(line).collect()
}

fn settle(party: &mut Party) {
    party.run(secs(1));
    party.guests.iter_mut().for_each(|guest| guest.notices.clear());
}

#[test]
fn every_member_sees_the_roster_change() {
    let mut party = Party::gathered(1, vec![round_trip(60).loss(0.1); 4]);
    party[1].member.set_ready(true);
    party.run(secs(3));
    party[2].member.leave();
    party.run(secs(3));
    party.crash(0);
    party.run(secs(12));
    let expected = [
        "p0 joined",
        "p1 joined",
        "p2 joined",
        "p3 joined",
        "p1 ready true host false",
        "p2 left",
        "p0 left",
        "p1 ready true host true",
    ];
    assert_eq!([news(&mut party[1]), news(&mut party[3])], [expected; 2]);
    assert_eq!(party[1].member.roster(), party[3].member.roster());
    assert!(party[2].member.roster().is_empty());
}

#[test]
fn chat_stays_in_its_room_and_a_whisper_reaches_one_player() {
    let mut party = Party::gathered(2, clean(3));
    let stranger = party.enter("p1", Room::new("other"), Link::default());
    settle(&mut party);
    party[0].member.say("héllo 👩‍🚀").unwrap();
    party[0].member.whisper("P1", "psst").unwrap();
    party[stranger].member.whisper("p2", "anybody?").unwrap();
    party.run(secs(1));
    assert_eq!(news(&mut party[1]), ["p0: héllo 👩‍🚀", "p0 whispers: psst"]);
    assert_eq!([news(&mut party[0]), news(&mut party[2])], [["p0: héllo 👩‍🚀"]; 2]);
    assert_eq!(news(&mut party[stranger]), ["NoSuchPlayer"]);

    // Not even the bytes go to anybody else.
    party.sim.capture();
    party[0].member.whisper("p1", &"x".repeat(MAX_CHAT)).unwrap();
    party.run(secs(1));
    let large = party.sim.capture().into_iter().filter(|datagram| datagram.bytes.len() > MAX_CHAT);
    assert!(large.map(|datagram| datagram.to).eq([crate::party::SERVER, party[1].address]));
}

#[test]
fn chat_is_held_to_its_rate_even_across_rooms() {
    let mut party = Party::gathered(3, clean(2));
    settle(&mut party);
    (0..8).for_each(|number| party[0].member.say(&number.to_string()).unwrap());
    party.run(ms(200));
    assert_eq!(news(&mut party[1]), ["p0: 0", "p0: 1", "p0: 2", "p0: 3", "p0: 4"]);
    assert_eq!(news(&mut party[0])[5..], ["TooFast"; 3]);
    party[0].member.join(Room::new("room")).unwrap();
    party.run(ms(200));
    party[0].member.whisper("p1", "too soon").unwrap();
    party.run(secs(1));
    party[0].member.say("later").unwrap();
    party.run(ms(200));
    assert_eq!(news(&mut party[1]), ["p0 left", "p1 ready false host true", "p0 joined", "p0: later"]);
}

#[test]
fn joins_are_held_to_their_rate() {
    let mut party = Party::gathered(4, clean(1));
    settle(&mut party);
    (0..30).for_each(|number| party[0].member.join(Room::new(format!("room {number}"))).unwrap());
    party.run(secs(1));
    assert_eq!((news(&mut party[0]), party.lobby.rooms()), (vec!["TooFast".to_owned()], 0));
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
        assert_eq!(Member::new(name, Tally::default()).err(), Some(Refusal::BadName), "{name:?}");
    }
    let mut member = Member::new(&long[1..], Tally::default()).unwrap();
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

    let mut party = Party::gathered(5, clean(1));
    for text in
        ["", &"x".repeat(MAX_CHAT + 1), "\x1b]0;title\x07", "a\rb", "a\u{2028}b", "\u{7f}", "\u{2066}a"]
    {
        assert_eq!(party[0].member.say(text), Err(Refusal::BadText), "{text:?}");
    }
}

#[test]
fn a_join_is_refused_with_its_reason() {
    let mut party = Party::new(6, Limits::default().max_rooms(2));
    let mut answer = |name: &str, room: Room| {
        let index = party.enter(name, room, Link::default());
        party[index].notices[0].clone()
    };
    assert_eq!(answer("Ada", Room::new("duel").seats(2)), Notice::Admitted);
    assert_eq!(answer("ADA", Room::new("Duel")), Notice::Removed(Refusal::NameTaken));
    assert_eq!(answer("Bo", Room::new("DUEL").seats(16)), Notice::Admitted);
    assert_eq!(answer("Cy", Room::new("duel")), Notice::Removed(Refusal::RoomFull));
    assert_eq!(answer("Cy", Room::new("second")), Notice::Admitted);
    assert_eq!(answer("Di", Room::new("third")), Notice::Removed(Refusal::TooManyRooms));
}

#[test]
fn a_match_waits_for_everybody_and_for_enough() {
    let mut party = Party::gathered(7, clean(1));
    party[0].member.set_ready(true);
    party.run(secs(5));
    party.enter("p1", Room::new("room"), Link::default());
    party.enter("p2", Room::new("room"), Link::default());
    party[1].member.set_ready(true);
    party.run(secs(5));
    assert_eq!(party.activities, []);
    party[2].member.leave();
    party.run(secs(1));
    assert!(matches!(&party.activities[..], [Activity::Started { players, .. }] if players.len() == 2));
    assert!((ms(2000)..ms(2300)).contains(&party[1].stats().starts_in()), "{:?}", party[1].stats());
    assert!(party[1].member.game_mut().is_none());
    let late = party.enter("p3", Room::new("room"), Link::default());
    assert_eq!(party[late].notices, [Notice::Removed(Refusal::InProgress)]);
}

#[test]
fn all_stop_at_one_tick_and_play_again_from_the_hosts_game() {
    let mut party = Party::playing(8, [round_trip(20), round_trip(250).loss(0.2), round_trip(100)]);
    party.run(secs(5));
    party[0].member.finish();
    party[1].member.finish();
    party.run(secs(5));
    assert!(party.guests.iter().all(|guest| guest.member.stats().is_some()));
    party[2].member.finish();
    party.run_until(|party| party.guests.iter().all(|guest| guest.member.stats().is_none()));
    let Some(&Activity::Ended { tick, .. }) = party.activities.last() else {
        panic!("{:?}", party.activities)
    };
    assert!(
        party
            .guests
            .iter()
            .all(|guest| guest.ended_at() == Some(tick) && guest.journal().len() == tick as usize)
    );

    for guest in &mut party.guests {
        *guest.member.game_mut().unwrap() = Tally::watched();
        guest.played_at.clear();
    }
    party[0].member.game_mut().unwrap().ballast = b"the map".to_vec();
    party.start();
    party.run(secs(5));
    assert!(
        party
            .guests
            .iter()
            .all(|guest| guest.member.game().ballast == b"the map" && guest.journal()[0].tick == 0)
    );
    party.assert_agreement();
}

#[test]
fn a_state_over_the_limit_is_refused_and_starts_nothing() {
    let mut party = Party::new(9, Limits::default().max_snapshot(1000));
    party.enter("p0", Room::new("room").min_players(1), Link::default());
    party[0].member.game_mut().unwrap().ballast = vec![0; 993];
    party[0].member.set_ready(true);
    party.run(secs(2));
    assert!(party[0].notices.contains(&Notice::Refused(Refusal::SnapshotTooLarge)));
    assert!(party.activities.is_empty() && !party[0].member.player().unwrap().is_ready());
    party[0].member.game_mut().unwrap().ballast.pop();
    party.start();
}

#[test]
fn rooms_play_side_by_side_and_close_when_empty() {
    let mut party = Party::new(10, Limits::default());
    for index in 0..12 {
        party.enter(&format!("p{}", index % 3), Room::new(format!("room {}", index / 3)), round_trip(50));
    }
    party.start();
    party.run(secs(3));
    let checksums: Vec<u32> = party.guests.iter().map(|guest| guest.journal()[80].checksum).collect();
    assert_eq!(checksums.chunk_by(|a, b| a == b).map(<[_]>::len).collect::<Vec<_>>(), [3; 4]);
    party.guests.iter_mut().for_each(|guest| guest.member.leave());
    party.run(secs(1));
    assert_eq!((party.lobby.rooms(), party.lobby.dropped()), (0, 0));
}

#[test]
fn a_player_is_still_ready_after_a_reconnect() {
    let mut party = Party::gathered(1, clean(2));
    party[0].member.set_ready(true);
    party.run(secs(2));
    party.crash(0);
    party.connect(0);
    party.run(secs(2));
    party[1].member.set_ready(true);
    party.run_until(|party| party.guests.iter().all(|guest| guest.member.stats().is_some()));
}

#[test]
fn an_opening_that_the_channel_refuses_leaves_the_room_able_to_start() {
    let mut party = Party::new(1, Limits::default().max_snapshot(4 << 20));
    party.enter("p0", Room::new("room").min_players(1), round_trip(40));
    party[0].member.game_mut().unwrap().ballast = vec![7; 2 << 20];
    party[0].member.set_ready(true);
    party.run(secs(3));
    assert!(party[0].notices.contains(&Notice::Refused(Refusal::SnapshotTooLarge)));
    assert!(!party[0].member.player().unwrap().is_ready());
    party[0].member.game_mut().unwrap().ballast.clear();
    party.start();
}
