//! One seed picks what players do and suffer. Once that stops, all must come to play in step.

use tickwire::lobby::{Limits, Room};
use tickwire::lockstep::Save;

use crate::party::{Party, ms, round_trip, secs};

const PLAYERS: usize = 4;

fn room() -> Room {
    Room::new("room").min_players(1).late_joins(true).countdown(secs(1))
}

fn join_again(party: &mut Party, index: usize) {
    let member = &mut party[index].member;
    member.join(member.ticket().into_iter().fold(room(), Room::ticket)).unwrap();
}

fn disturb(party: &mut Party) {
    let (index, choice, number) = (party.rng.usize(..PLAYERS), party.rng.u8(..13), party.rng.u32(..300));
    match choice {
        0 => party.crash(index),
        1..=3 => {
            party.crash(index);
            party.connect(index);
        }
        4 => party[index].member.leave(),
        5 => join_again(party, index),
        6 => party.guests.iter_mut().for_each(|guest| guest.member.finish()),
        7 | 8 => party.guests.iter_mut().for_each(|guest| guest.member.set_ready(true)),
        9 => party[index].is_stalled ^= true,
        10 => party[index].member.game_mut().into_iter().for_each(|game| game.slip_at = Some(number)),
        11 => _ = party[index].member.resume(Save::from_bytes(include_bytes!("fixtures/v2.twsave")).unwrap()),
        _ => party.set_link(index, round_trip(2 * u64::from(number)).loss(f64::from(number % 4) / 10.0)),
    }
}

fn heal(party: &mut Party) {
    for index in 0..PLAYERS {
        party.set_link(index, round_trip(50));
        party[index].is_stalled = false;
    }
    for _ in 0..4 {
        for index in 0..PLAYERS {
            if !party[index].client.as_ref().is_some_and(|client| client.is_connected()) {
                party.crash(index);
                party.connect(index);
            }
            if party[index].member.player().is_none() {
                join_again(party, index);
            }
            party[index].member.set_ready(true);
        }
        party.run(secs(12));
    }
}

#[test]
fn whatever_happens_all_come_to_play_in_step() {
    for seed in 0..30 {
        println!("seed {seed}");
        let mut party =
            if seed % 2 == 1 { Party::with_tokens(seed) } else { Party::new(seed, Limits::default()) };
        party.step = ms(16);
        for index in 0..PLAYERS as u64 {
            // In every other run, the user ids are those of the save.
            party.enter_as(
                (seed % 2 == 1).then_some(100 + index),
                &format!("p{index}"),
                room(),
                round_trip(80),
            );
        }
        for _ in 0..60 {
            disturb(&mut party);
            let pause = party.rng.choice([0, 20, 100, 500, 3000]).unwrap();
            party.run(ms(pause));
        }
        heal(&mut party);
        party.guests.iter_mut().for_each(|guest| guest.notices.clear());
        let before = party[0].stats().tick();
        party.run(secs(5));
        assert!(
            party[0].stats().tick() >= before + 145
                && party[0].journal().last().unwrap().inputs.len() == PLAYERS
        );
        party.guests.iter().for_each(|guest| assert_eq!(guest.notices, []));
        party.assert_in_step();
    }
}
