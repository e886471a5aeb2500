//! The figures in the manual. Run with `--nocapture` to see them.

use std::time::Duration;

use tickwire::sim::Link;

use crate::party::{Guest, Party, TICK, comings_and_goings, ms, round_trip, secs};

/// What IP and UDP add to each datagram.
const HEADERS: usize = 28;

fn bad_links() -> impl Iterator<Item = Link> {
    (0..8).map(|index| round_trip(20 + 40 * index).loss(0.1))
}

fn spread_of_starts(party: &Party) -> Duration {
    let starts = || party.guests.iter().map(|guest| guest.played_at[0]);
    starts().max().unwrap() - starts().min().unwrap()
}

#[test]
fn eight_players_on_bad_links_agree_on_100_000_ticks_through_drops() {
    let mut party = Party::playing(1, bad_links());
    let spread = spread_of_starts(&party);
    party.step = ms(8);
    // A member's counts start again when it reconnects.
    let (mut waits, mut late, mut drops) = ([0; 8], [0; 8], 0);
    let mut count = |index: usize, guest: &Guest| {
        waits[index] += guest.stats().waits();
        late[index] += guest.stats().late_inputs();
    };
    // Seat 0 stays, as the witness. Some return before the server has noticed, and some after.
    while party[0].journal().len() < 100_000 {
        party.run(secs(60));
        let (index, absence) = (1 + drops % 7, ms(party.rng.u64(100..20_000)));
        count(index, &party[index]);
        party.crash(index);
        party.run(absence);
        party.connect(index);
        party.run(secs(30));
        drops += 1;
    }
    party.guests.iter().enumerate().for_each(|(index, guest)| count(index, guest));

    party.assert_agreement();
    party.assert_in_step();
    assert_eq!(party.guests.iter().map(Guest::restores).sum::<usize>(), drops);
    assert_eq!(
        (1..8).map(|seat| comings_and_goings(party[0].journal(), seat).len() - 1).sum::<usize>(),
        2 * drops
    );
    println!("{} ticks, {drops} drops, starts within {spread:?}", party[0].journal().len());
    assert!(spread < TICK);
    for (index, guest) in party.guests.iter().enumerate() {
        let share = |count: u64| 100.0 * count as f64 / guest.journal().len() as f64;
        // The same thing, seen from outside the member.
        let long_gaps = share(guest.gaps().filter(|&gap| gap > TICK * 3 / 2).count() as u64);
        let (waits, late, delay) = (share(waits[index]), share(late[index]), guest.stats().input_delay());
        println!(
            "seat {index}: waits {waits:.2}%, long gaps {long_gaps:.2}%, late inputs {late:.2}%, delay {delay}"
        );
        assert!(waits < 1.0 && long_gaps < 1.0 && late < 1.0);
    }
}

#[test]
fn they_start_within_a_tick_whatever_the_seed() {
    let spreads = (0..20)
        .map(|seed| spread_of_starts(&Party::playing(seed, bad_links().map(|link| link.jitter(ms(10))))));
    let widest = spreads.max().unwrap();
    println!("starts within {widest:?}");
    assert!(widest < TICK);
}

/// Every input differs from the last, which is the worst case.
#[test]
fn eight_players_at_100_ms_use_under_5_kb_per_second_at_a_delay_of_6_ticks_at_most() {
    let mut party = Party::playing(2, vec![round_trip(100); 8]);
    party.sim.capture();
    let mut longest_delay = 0;
    // Long enough for a checkpoint.
    let seconds = 90;
    for _ in 0..10 * seconds {
        party.run(ms(100));
        longest_delay =
            party.guests.iter().map(|guest| guest.stats().input_delay()).fold(longest_delay, u32::max);
    }
    let datagrams = party.sim.capture();
    let rate = |is_counted: &dyn Fn(&tickwire::sim::Datagram) -> bool| {
        let sizes = datagrams
            .iter()
            .filter(|datagram| is_counted(datagram))
            .map(|datagram| datagram.bytes.len() + HEADERS);
        sizes.sum::<usize>() / seconds
    };
    for guest in &party.guests {
        let (up, down) = (
            rate(&|datagram| datagram.from == guest.address),
            rate(&|datagram| datagram.to == guest.address),
        );
        let (lag, stats) = (lag_of_last_input(guest), guest.stats());
        println!(
            "up {up} B/s, down {down} B/s, delay {} (at most {longest_delay}), key to screen {lag:?}",
            stats.input_delay()
        );
        assert!(up < 5000 && down < 5000 && longest_delay <= 6 && lag <= 6 * TICK);
        assert_eq!((stats.waits(), stats.late_inputs()), (0, 0));
    }
    party.assert_agreement();
}

/// From when an input was given to when it was played, measured outside the member.
fn lag_of_last_input(guest: &Guest) -> Duration {
    let (_, played) = guest.journal().last().unwrap().inputs[guest.seat()];
    *guest.played_at.last().unwrap() - guest.inputs.iter().rfind(|&&(_, input)| input == played).unwrap().0
}
