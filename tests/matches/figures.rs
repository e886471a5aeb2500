//! The measurements in `docs/matches.md`. Run with `--nocapture` to see them.

use std::time::Duration;

use tickwire::sim::Link;

use crate::harness::{Harness, TICK, TestPlayer, joins_and_leaves, ms, round_trip, secs};

/// What IP and UDP add to each datagram.
const HEADERS: usize = 28;

fn bad_links() -> impl Iterator<Item = Link> {
    (0..8).map(|index| round_trip(20 + 40 * index).loss(0.1))
}

fn spread_of_starts(harness: &Harness) -> Duration {
    let starts = || harness.players.iter().map(|player| player.played_at[0]);
    starts().max().unwrap() - starts().min().unwrap()
}

#[test]
fn eight_players_on_bad_links_agree_on_100_000_ticks_through_drops() {
    let mut harness = Harness::playing(1, bad_links());
    let spread = spread_of_starts(&harness);
    harness.step = ms(8);
    // A member's counts start again when it reconnects.
    let (mut waits, mut late, mut drops) = ([0; 8], [0; 8], 0);
    let mut count = |index: usize, player: &TestPlayer| {
        waits[index] += player.stats().waits();
        late[index] += player.stats().late_inputs();
    };
    // Seat 0 stays connected, as the reference. Some players return before the server has noticed that
    // they were gone, and some after.
    while harness[0].tick_log().len() < 100_000 {
        harness.run(secs(60));
        let (index, absence) = (1 + drops % 7, ms(harness.rng.u64(100..20_000)));
        count(index, &harness[index]);
        harness.crash(index);
        harness.run(absence);
        harness.connect(index);
        harness.run(secs(30));
        drops += 1;
    }
    harness.players.iter().enumerate().for_each(|(index, player)| count(index, player));

    harness.assert_agreement();
    harness.assert_in_sync();
    assert_eq!(harness.players.iter().map(TestPlayer::restores).sum::<usize>(), drops);
    assert_eq!(
        (1..8).map(|seat| joins_and_leaves(harness[0].tick_log(), seat).len() - 1).sum::<usize>(),
        2 * drops
    );
    println!("{} ticks, {drops} drops, starts within {spread:?}", harness[0].tick_log().len());
    assert!(spread < TICK);
    for (index, player) in harness.players.iter().enumerate() {
        let share = |count: u64| 100.0 * count as f64 / player.tick_log().len() as f64;
        // This measures the waits again, from outside the member.
        let long_gaps = share(player.gaps().filter(|&gap| gap > TICK * 3 / 2).count() as u64);
        let (waits, late, delay) = (share(waits[index]), share(late[index]), player.stats().input_delay());
        println!(
            "seat {index}: waits {waits:.2}%, long gaps {long_gaps:.2}%, late inputs {late:.2}%, delay {delay}"
        );
        assert!(waits < 1.0 && long_gaps < 1.0 && late < 1.0);
    }
}

#[test]
fn they_start_within_a_tick_whatever_the_seed() {
    let spreads = (0..20)
        .map(|seed| spread_of_starts(&Harness::playing(seed, bad_links().map(|link| link.jitter(ms(10))))));
    let widest = spreads.max().unwrap();
    println!("starts within {widest:?}");
    assert!(widest < TICK);
}

/// Every input differs from the last, which is the worst case.
#[test]
fn eight_players_at_100_ms_use_under_5_kb_per_second_at_a_delay_of_6_ticks_at_most() {
    let mut harness = Harness::playing(2, vec![round_trip(100); 8]);
    harness.sim.capture();
    let mut longest_delay = 0;
    // Long enough for a checkpoint.
    let seconds = 90;
    for _ in 0..10 * seconds {
        harness.run(ms(100));
        longest_delay =
            harness.players.iter().map(|player| player.stats().input_delay()).fold(longest_delay, u32::max);
    }
    let datagrams = harness.sim.capture();
    let rate = |is_counted: &dyn Fn(&tickwire::sim::Datagram) -> bool| {
        let sizes = datagrams
            .iter()
            .filter(|datagram| is_counted(datagram))
            .map(|datagram| datagram.bytes.len() + HEADERS);
        sizes.sum::<usize>() / seconds
    };
    for player in &harness.players {
        let (up, down) = (
            rate(&|datagram| datagram.from == player.address),
            rate(&|datagram| datagram.to == player.address),
        );
        let (lag, stats) = (lag_of_last_input(player), player.stats());
        println!(
            "up {up} B/s, down {down} B/s, delay {} (at most {longest_delay}), key to screen {lag:?}",
            stats.input_delay()
        );
        assert!(up < 5000 && down < 5000 && longest_delay <= 6 && lag <= 6 * TICK);
        assert_eq!((stats.waits(), stats.late_inputs()), (0, 0));
    }
    harness.assert_agreement();
}

/// From when an input was given to when it was played, measured outside the member.
fn lag_of_last_input(player: &TestPlayer) -> Duration {
    let (_, played) = player.tick_log().last().unwrap().inputs[player.seat()];
    *player.played_at.last().unwrap() - player.inputs.iter().rfind(|&&(_, input)| input == played).unwrap().0
}
