//! Names that look the same, and the names in a replay.

use tickwire::lobby::{Limits, Notice, Refusal, Room};
use tickwire::lockstep::{Recorder, Replay};
use tickwire::sim::Link;

use crate::files::scratch;
use crate::harness::{Harness, secs};

/// Composed and decomposed, the Ångström sign, full width, a ligature, and Cyrillic letters in either case.
const ALIKE: [(&str, &str); 6] = [
    ("\u{c5}sa", "A\u{30a}sa"),
    ("\u{e5}SA", "\u{212b}sa"),
    ("Bo", "\u{ff22}\u{ff4f}"),
    ("fin", "\u{fb01}n"),
    ("pop", "\u{440}\u{43e}\u{440}"),
    ("Tom", "\u{422}om"),
];

#[test]
fn names_that_look_the_same_are_one_player() {
    for (name, other) in ALIKE {
        let mut harness = Harness::new(1, Limits::default());
        let [first, second, third] =
            [name, other, "third"].map(|name| harness.enter(name, Room::new("room"), Link::default()));
        assert_eq!(harness[second].removal(), Some(Refusal::NameTaken), "{other}");
        harness[third].member.whisper(other, "psst").unwrap();
        harness.run(secs(1));
        assert!(
            harness[first].notices.iter().any(|notice| matches!(notice, Notice::Whisper { .. })),
            "{other}"
        );
    }
}

#[test]
fn names_that_differ_stay_apart() {
    let mut harness = Harness::new(1, Limits::default());
    for name in ["corn", "com", "p1", "pl", "Asa", "\u{c5}sa", "Иван", "Иона"] {
        let index = harness.enter(name, Room::new("room").seats(8), Link::default());
        assert_eq!(harness[index].removal(), None, "{name}");
    }
}

#[test]
fn every_way_to_type_a_rooms_name_leads_to_it() {
    for (name, other) in &ALIKE[..4] {
        let mut harness = Harness::new(1, Limits::default());
        harness.enter("p0", Room::new(*name), Link::default());
        harness.enter("p1", Room::new(*other), Link::default());
        harness.run(secs(1));
        assert_eq!(harness[0].member.roster().len(), 2, "{other}");
    }
}

#[test]
fn a_replay_names_a_seats_first_player_and_the_substitute() {
    let (mut harness, path) = (Harness::new(1, Limits::default()), scratch("substitute.twreplay"));
    let room = || Room::new("room").seats(2).late_joins(true);
    ["Ada", "Bo"].into_iter().for_each(|name| _ = harness.enter(name, room(), Link::default()));
    harness[0].member.record(Recorder::create(&path).unwrap());
    harness.start();
    harness.run(secs(2));
    harness[1].member.leave();
    harness.run(secs(2));
    harness.enter("Al", room(), Link::default());
    harness.run(secs(2));
    harness[0].member.take_recorder().unwrap().finish().unwrap();
    let replay = Replay::open(&path).unwrap();
    assert_eq!(replay.players().collect::<Vec<_>>(), [(0, "Ada"), (1, "Bo"), (1, "Al")]);
}
