//! What goes first when a link cannot take everything.

use std::time::Duration;

use tickwire::replication::{CHANNEL, Change, EntityId};

use crate::kinds::{Ship, ship, walker};
use crate::rig::{Rig, delay};
use crate::support::{ms, p99, secs};

/// Entities that all move in every tick, the nearest first. Returns each one's ages.
fn ages_in_a_crowd(bits_per_second: u64, count: usize, weigh: impl Fn(usize) -> f32) -> Vec<Vec<Duration>> {
    let mut rig = Rig::single(delay(25).bandwidth(bits_per_second, ms(500)));
    let place = |number: usize, tick: usize| {
        walker(1.0 + 45.0 * number as f32 / count as f32, (tick as f32 / 9.0).sin())
    };
    let ids: Vec<EntityId> = (0..count).map(|number| rig.world.spawn(&place(number, 0)).unwrap()).collect();
    let mut ages = vec![Vec::new(); count];
    for tick in 0..600 {
        ids.iter().enumerate().for_each(|(number, &id)| rig.world.set(id, &place(number, tick)).unwrap());
        rig.tick_filtered(|_, id| weigh(id.index() - 1));
        if tick > 200 {
            let age = |id: EntityId| rig.server.clock() - rig.replica().updated_at(id).unwrap();
            ages.iter_mut().zip(&ids).for_each(|(ages, &id)| ages.push(age(id)));
            assert!(rig.server.channel_queued_bytes(rig.players[0].connection, CHANNEL) < Some(1500));
        }
    }
    ages
}

#[test]
fn a_crowd_lowers_the_rates_and_the_nearest_stay_fresh() {
    for (rate, count) in [(256_000, 500), (128_000, 300), (512_000, 1000), (96_000, 200)] {
        let ages = ages_in_a_crowd(rate, count, |_| 1.0);
        let (nearest, oldest) = (p99(ages[..20].concat()), *ages.concat().iter().max().unwrap());
        assert!(nearest < ms(250) && oldest < secs(3), "{rate}: {nearest:?} {oldest:?}");
        assert!(p99(ages[count - 20..].concat()) > nearest);
    }
}

#[test]
fn the_games_weights_count_but_starve_nobody() {
    let ages = ages_in_a_crowd(128_000, 400, |number| [f32::INFINITY, 1e-30, 1.0, 1.0][number % 4]);
    let (heavy, light) = (p99(ages[396].clone()), p99(ages[397].clone()));
    assert!(heavy * 3 < light && ages.concat().iter().all(|&age| age < secs(10)), "{heavy:?} {light:?}");
}

#[test]
fn a_busy_zone_enters_over_several_ticks_from_the_nearest_on() {
    let mut rig = Rig::single(delay(10));
    let ids: Vec<_> =
        (0..600).rev().map(|number| rig.world.spawn(&walker(number as f32 / 15.0, 0.0)).unwrap()).collect();
    rig.tick();
    assert!(rig.players[0].changes.contains(&Change::Entered(ids[599])));
    for _ in 0..15 {
        assert!(rig.players[0].changes.len() <= 64);
        rig.tick();
    }
    assert_eq!(rig.replica().in_view(), 601);
}

#[test]
fn an_entity_that_is_larger_than_a_ticks_budget_gets_through() {
    let mut rig = Rig::single(delay(10));
    rig.server.cap_send_rate(rig.players[0].connection, Some(600)).unwrap();
    rig.run(10);
    let id = rig.world.spawn(&ship(1.0, 1.0)).unwrap();
    rig.run(60);
    assert!(rig.replica().get::<Ship>(id).is_some());
}
