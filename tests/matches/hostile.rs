//! Peers that break the rules. Their messages are written out from `docs/match-formats.md`.

use tickwire::lobby::{Limits, Lobby, Member, Notice, Refusal, Room};
use tickwire::lockstep::{Game, LoadError, Tick};
use tickwire::{ConnectionId, SendError};

use crate::harness::{Harness, ms, round_trip, secs};
use crate::hash_game::HashGame;

/// Version 2, attempt 0, eight seats of 16 bits at 30 Hz, two to start, late joins, a 3 s countdown.
fn join(name: &[u8], game: &[u8]) -> Vec<u8> {
    [
        b"\x01\x02\x00\x04room",
        &[name.len() as u8][..],
        name,
        &[game.len() as u8],
        game,
        b"\x1e\x00\x10\x08\x02\x01\x0b\xb8",
    ]
    .concat()
}

/// What the lobby sends to one connection after these messages from it.
fn answers(lobby: &mut Lobby, from: u64, messages: &[&[u8]]) -> Vec<Vec<u8>> {
    let (from, mut answers) = (ConnectionId::from_bits(from), Vec::new());
    messages.iter().for_each(|message| lobby.receive(ms(0), from, message));
    lobby.transmit(ms(0), |to, _, bytes| {
        answers.extend((to == from).then(|| bytes.to_vec()));
        Ok(())
    });
    answers
}

#[test]
fn the_lobby_passes_on_no_control_character_and_mixes_no_games() {
    let lobby = &mut Lobby::default();
    assert!(
        answers(lobby, 1, &[&join(b"\x1b[2J", b"g"), &join(b"\xff", b"g"), b"\x04early", b""]).is_empty()
    );
    assert_eq!(answers(lobby, 1, &[&join(b"Ada", b"g")])[1], b"\x04\x01\x00\x06\x03Ada\x00");
    let long = [&b"\x04"[..], &[b'x'; 257]].concat();
    let chat =
        answers(lobby, 1, &[b"\x04\x1b[2J", b"\x05\x03Ada\x07", "\x04\u{9b}".as_bytes(), &long, b"\x04hi"]);
    assert_eq!((chat, lobby.dropped()), (vec![b"\x05\x00\x03Adahi".to_vec()], 8));
    assert_eq!(answers(lobby, 2, &[&join(b"Bo", b"other")]), [[2, 0, 7]]);
    assert_eq!(answers(lobby, 2, &[b"\x01\x01\x08 old", b"\x01\x03\x09 new"]), [[2, 8, 8], [2, 9, 8]]);
}

#[test]
fn a_member_passes_on_no_control_character_from_a_server() {
    let mut member = joining_member(HashGame::default());
    member.receive(ms(0), &answers(&mut Lobby::default(), 1, &[&join(b"Ada", HashGame::NAME.as_bytes())])[0]);
    for message in [
        &b"\x05\x00\x02Bo\x1b[2J"[..],
        b"\x05\x01\x02B\x07hi",
        b"\x04\x01\x00\x06\x02B\n\x00",
        b"\x05\x00\x02Bohi",
    ] {
        member.receive(ms(0), message);
    }
    let notices: Vec<Notice> = std::iter::from_fn(|| member.next_notice()).collect();
    assert!(
        matches!(&notices[..], [Notice::Admitted, Notice::Chat { text, .. }] if text == "hi"),
        "{notices:?}"
    );
}

fn joining_member<G: Game>(game: G) -> Member<G> {
    let mut member = Member::new("Ada", game).unwrap();
    member.join(Room::new("room")).unwrap();
    member.connect();
    member
}

#[test]
fn a_refusal_from_a_later_version_is_still_a_refusal() {
    let mut member = joining_member(HashGame::default());
    member.receive(ms(0), &[2, 0, 200]);
    assert_eq!(member.next_notice(), Some(Notice::Removed(Refusal::Other)));
}

#[test]
fn a_member_says_so_when_its_host_cannot_carry_its_messages() {
    let mut member = joining_member(HashGame::default());
    member.transmit(ms(0), |_, bytes| Err(SendError::ReservedByte(bytes[0])));
    assert_eq!(member.next_notice(), Some(Notice::Removed(Refusal::WrongProtocol)));
}

#[test]
fn a_game_is_kept_out_of_a_room_with_more_seats_than_it_has() {
    struct Duel;
    impl Game for Duel {
        const NAME: &str = "duel";
        const INPUT_BITS: usize = 16;
        const MAX_SEATS: usize = 2;
        type Input = u16;
        fn step(&mut self, _: &Tick<u16>) {}
        fn save(&self, _: &mut Vec<u8>) {}
        fn load(&mut self, _: &[u8]) -> Result<(), LoadError> {
            Ok(())
        }
    }
    let mut member = joining_member(Duel);
    member.receive(ms(0), &answers(&mut Lobby::default(), 1, &[&join(b"Ada", b"duel")])[0]);
    assert_eq!(member.next_notice(), Some(Notice::Removed(Refusal::OtherGame)));
    assert_eq!(member.join(Room::new("room").seats(3)), Err(Refusal::BadRoom));
}

#[test]
fn a_full_host_loses_nothing_until_the_backlog_is_over_its_limit() {
    let mut lobby = Lobby::new(Limits::default().max_snapshot(0).chat_rate(1, ms(0)));
    let message = [&b"\x04"[..], &[b'x'; 256]].concat();
    for (count, expected) in [(100, 102), (10_000, 1)] {
        let from = ConnectionId::from_bits(count);
        lobby.receive(ms(0), from, &join(&count.to_string().into_bytes(), b"g"));
        (0..count).for_each(|_| lobby.receive(ms(0), from, &message));
        lobby.transmit(ms(0), |_, _, _| Err(SendError::Full));
        let answers = answers(&mut lobby, count, &[]);
        assert_eq!(answers.len(), expected);
        assert_eq!(answers[0] == [2, 0, 12], expected == 1);
    }
}

#[test]
fn a_seated_player_who_sends_random_messages_harms_nobody() {
    let mut harness = Harness::new(1, Limits::default());
    (0..3).for_each(|index| {
        _ = harness.enter(&format!("p{index}"), Room::new("room").late_joins(true), round_trip(60))
    });
    harness.start();
    let hostile = ConnectionId::from_bits(1 << 50);
    harness.lobby.receive(harness.server.clock(), hostile, &join(b"hostile", HashGame::NAME.as_bytes()));
    for _ in 0..5000 {
        let (rng, tick) = (&mut harness.rng, harness.players[0].stats().tick());
        let near = |rng: &mut fastrand::Rng| (tick + rng.u32(..100)).saturating_sub(20).to_be_bytes();
        let mut message: Vec<u8> = vec![rng.choice([3, 6, 7, 8, 9, 16, 16, 16, 17, 18, 19, 20, 99]).unwrap()];
        match message[0] {
            16 => message
                .extend([&[1][..], &near(rng), &near(rng), &[0x21, rng.u8(..), rng.u8(..128)]].concat()),
            17 | 18 => message.extend(near(rng)),
            _ => {}
        }
        message.extend((0..rng.choice([0, 0, 3, 4, 8, 20]).unwrap()).map(|_| rng.u8(..)));
        harness.lobby.receive(harness.server.clock(), hostile, &message);
        harness.step();
    }
    harness.run(secs(1));
    assert!(harness.lobby.dropped() > 1000 && joins_and_leaves_of_seat_3(&harness) > 0);
    assert!(harness.players.iter().all(|player| player.stats().waits() == 0 && player.restores() == 0));
    harness.assert_in_sync();
}

fn joins_and_leaves_of_seat_3(harness: &Harness) -> usize {
    crate::harness::joins_and_leaves(harness[0].tick_log(), 3).len()
}
