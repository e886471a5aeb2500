//! Input delay follows the network, and nobody waits for anybody else.

use tickwire::ConnectionId;
use tickwire::lobby::{Lobby, Member, Room};
use tickwire::lockstep::{Game, LoadError, Tick};
use tickwire::sim::Link;

use crate::harness::{Harness, TICK, TestPlayer, ms, round_trip, secs};

/// No tick came more than a tenth early or late, beyond what the harness's own step explains.
#[track_caller]
fn assert_smooth(harness: &Harness, player: &TestPlayer) {
    let uneven_gaps: Vec<_> =
        player.gaps().filter(|gap| gap.abs_diff(TICK) > TICK / 10 + harness.step).collect();
    assert!(uneven_gaps.is_empty() && player.stats().waits() == 0, "{uneven_gaps:?}, {:?}", player.stats());
}

#[test]
fn input_delay_follows_the_round_trip_smoothly() {
    let mut harness = Harness::playing(1, [round_trip(40), round_trip(40)]);
    harness.run(secs(10));
    let before = harness[1].stats().input_delay();
    for milliseconds in (42..=300).step_by(2) {
        harness.set_link(1, round_trip(milliseconds));
        harness.run(ms(400));
    }
    harness.run(secs(5));
    let during = harness[1].stats().input_delay();
    harness.set_link(1, round_trip(40));
    harness.run(secs(30));
    assert_eq!([before, during, harness[1].stats().input_delay()], [2, 10, 2]);
    assert_smooth(&harness, &harness[0]);
    assert_smooth(&harness, &harness[1]);

    // Every input was played, once and in order.
    let played: Vec<u16> =
        harness[0].tick_log().iter().map(|entry| entry.inputs[1].1).skip_while(|&input| input == 0).collect();
    assert!(played.iter().eq(harness[1].inputs.iter().map(|(_, input)| input).take(played.len())));
}

#[test]
fn a_sudden_rise_costs_one_wait_and_a_few_inputs() {
    let mut harness = Harness::playing(2, [round_trip(40), round_trip(40)]);
    harness.run(secs(10));
    harness.set_link(1, round_trip(300));
    harness.run(secs(3));
    let after = harness[1].stats();
    assert!(after.waits() <= 2 && after.late_inputs() < 30, "{after:?}");
    harness.run(secs(20));
    let later = harness[1].stats();
    assert_eq!(
        (later.waits(), later.late_inputs(), later.input_delay()),
        (after.waits(), after.late_inputs(), 10)
    );
    assert!(harness[1].gaps().all(|gap| gap > TICK * 3 / 4), "no burst of ticks");
}

#[test]
fn a_slow_a_stalled_and_a_lost_player_hold_nobody_up() {
    let mut harness =
        Harness::playing(3, [round_trip(30), round_trip(900).loss(0.3), round_trip(30), round_trip(30)]);
    harness.run(secs(20));
    harness[2].is_stalled = true;
    harness.crash(3);
    harness.run(secs(15));
    let last = harness[0].tick_log().last().unwrap();
    assert_eq!(
        (last.inputs.len(), last.inputs[2]),
        (3, (2, 0)),
        "the stalled one is there, and does nothing"
    );
    harness[2].is_stalled = false;
    harness.run(secs(5));
    assert_eq!(harness[0].stats().input_delay(), 2);
    assert_smooth(&harness, &harness[0]);
    assert!(harness[2].stats().tick().abs_diff(harness[0].stats().tick()) <= 2 && harness[2].restores() == 0);
    harness.assert_agreement();
}

#[test]
fn a_blackout_is_caught_up_on_and_leaves_no_delay_behind() {
    let mut harness = Harness::playing(4, [round_trip(60), round_trip(60)]);
    harness.run(secs(10));
    let delay = harness[1].stats().input_delay();
    harness.set_link(1, Link::default().loss(1.0));
    harness.run(secs(5));
    harness.set_link(1, round_trip(60));
    harness.run(secs(25));
    assert_eq!(harness[1].stats().input_delay(), delay);
    harness.assert_in_sync();
    harness.assert_agreement();
}

#[test]
fn reordering_duplication_and_bursts_change_nothing() {
    for seed in 0..6 {
        let link =
            round_trip(80).jitter(ms(30)).reordering(0.2, ms(80)).duplication(0.1).burst_loss(0.1, 4.0);
        let mut harness = Harness::playing(seed, vec![link; 3]);
        harness.run(secs(40));
        harness.assert_agreement();
        assert!(harness.players.iter().all(|player| player.stats().tick() > 1150), "seed {seed}");
        assert_eq!(harness.lobby.dropped(), 0);
    }
}

#[derive(Default)]
struct Widest(Vec<u64>);

impl Game for Widest {
    const NAME: &str = "widest";
    const INPUT_BITS: usize = 256;
    const TICK_RATE: u32 = 120;
    type Input = [u64; 4];

    fn step(&mut self, tick: &Tick<[u64; 4]>) {
        self.0.push(tick.inputs().map(|(_, input)| u64::from(input[3] == !input[0])).sum());
    }

    fn save(&self, _: &mut Vec<u8>) {}

    fn load(&mut self, _: &[u8]) -> Result<(), LoadError> {
        Ok(())
    }
}

/// The test passes the messages itself, without a host, and delays them a little.
#[test]
fn sixteen_players_with_the_widest_inputs_play_at_the_highest_rate() {
    let (mut lobby, mut rng) = (Lobby::default(), fastrand::Rng::with_seed(5));
    let mut members: Vec<_> =
        (0..16).map(|seat| Member::new(&format!("p{seat}"), Widest::default()).unwrap()).collect();
    for member in &mut members {
        member.connect();
        member.join(Room::new("room").seats(16).countdown(secs(1))).unwrap();
        member.set_ready(true);
    }
    let mut in_flight = std::collections::VecDeque::new();
    for now in (0..4000).step_by(2).map(ms) {
        lobby.transmit(now, |to, delivery, bytes| {
            assert!(delivery.mode().is_reliable() || bytes.len() <= 1340);
            in_flight.push_back((now + ms(40), to.index(), bytes.to_vec()));
            Ok(())
        });
        while let Some((_, index, bytes)) = in_flight.pop_front_if(|(due, ..)| *due <= now) {
            members[index].receive(now, &bytes);
        }
        for (index, member) in members.iter_mut().enumerate() {
            member.advance(now, |_| [rng.u64(..)].map(|bits| [bits, 1, 2, !bits])[0]);
            member.transmit(now, |delivery, bytes| {
                assert!(delivery.mode().is_reliable() || bytes.len() <= 1340);
                lobby.receive(now, ConnectionId::from_bits(index as u64), bytes);
                Ok(())
            });
        }
    }
    assert!(members.iter().all(|member| member.game().0[100..300] == [16; 200]));
    assert_eq!(lobby.dropped(), 0);
}
