//! A seed picks random actions and network faults. Once they stop, all players must end up playing in
//! sync.

use tickwire::lobby::{Limits, Room};
use tickwire::lockstep::Save;

use crate::harness::{Harness, ms, round_trip, secs};

const PLAYERS: usize = 4;

fn room() -> Room {
    Room::new("room").min_players(1).late_joins(true).countdown(secs(1))
}

fn join_again(harness: &mut Harness, index: usize) {
    let member = &mut harness[index].member;
    member.join(member.ticket().map_or_else(room, |ticket| room().ticket(ticket))).unwrap();
}

fn inject_fault(harness: &mut Harness) {
    let (index, choice, number) =
        (harness.rng.usize(..PLAYERS), harness.rng.u8(..13), harness.rng.u32(..300));
    match choice {
        0 => harness.crash(index),
        1..=3 => {
            harness.crash(index);
            harness.connect(index);
        }
        4 => harness[index].member.leave(),
        5 => join_again(harness, index),
        6 => harness.players.iter_mut().for_each(|player| player.member.finish()),
        7 | 8 => harness.players.iter_mut().for_each(|player| player.member.set_ready(true)),
        9 => harness[index].is_stalled ^= true,
        10 => {
            if let Some(game) = harness[index].member.game_mut() {
                game.diverge_at = Some(number);
            }
        }
        11 => {
            _ = harness[index].member.resume(Save::from_bytes(include_bytes!("fixtures/v2.twsave")).unwrap())
        }
        _ => harness.set_link(index, round_trip(2 * u64::from(number)).loss(f64::from(number % 4) / 10.0)),
    }
}

fn recover(harness: &mut Harness) {
    for index in 0..PLAYERS {
        harness.set_link(index, round_trip(50));
        harness[index].is_stalled = false;
    }
    for _ in 0..4 {
        for index in 0..PLAYERS {
            if !harness[index].client.as_ref().is_some_and(|client| client.is_connected()) {
                harness.crash(index);
                harness.connect(index);
            }
            if harness[index].member.player().is_none() {
                join_again(harness, index);
            }
            harness[index].member.set_ready(true);
        }
        harness.run(secs(12));
    }
}

#[test]
fn all_players_end_in_sync_after_random_faults() {
    for seed in 0..30 {
        println!("seed {seed}");
        let mut harness =
            if seed % 2 == 1 { Harness::with_tokens(seed) } else { Harness::new(seed, Limits::default()) };
        harness.step = ms(16);
        for index in 0..PLAYERS as u64 {
            // In every other run, the user ids are those of the save.
            harness.enter_as(
                (seed % 2 == 1).then_some(100 + index),
                &format!("p{index}"),
                room(),
                round_trip(80),
            );
        }
        for _ in 0..60 {
            inject_fault(&mut harness);
            let pause = harness.rng.choice([0, 20, 100, 500, 3000]).unwrap();
            harness.run(ms(pause));
        }
        recover(&mut harness);
        harness.players.iter_mut().for_each(|player| player.notices.clear());
        let before = harness[0].stats().tick();
        harness.run(secs(5));
        assert!(
            harness[0].stats().tick() >= before + 145
                && harness[0].tick_log().last().unwrap().inputs.len() == PLAYERS
        );
        harness.players.iter().for_each(|player| assert_eq!(player.notices, []));
        harness.assert_in_sync();
    }
}
