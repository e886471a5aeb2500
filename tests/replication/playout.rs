//! Interpolation on the client.

use std::time::Duration;

use tickwire::sim::Link;

use crate::kinds::{Walker, walker};
use crate::rig::{Rig, TICK, delay};
use crate::support::ms;

/// Watches an entity that walks steadily. Returns the delay, and the share of frames in which it was not drawn where the
/// server's rewind puts it.
fn watch(rig: &mut Rig, link: Link) -> (Duration, f64) {
    rig.sim.set_link(rig.players[0].address, link);
    let (id, mut wrong, mut last) = (rig.world.spawn(&walker(-40.0, 0.0)).unwrap(), 0, Duration::ZERO);
    for tick in 0..800 {
        rig.world.set(id, &walker(tick as f32 / 10.0 - 40.0, 0.0)).unwrap();
        rig.tick();
        let time = rig.replica().render_time();
        if tick >= 300 {
            let (drawn, real): (Walker, Walker) =
                (rig.replica().interpolated(id).unwrap(), rig.world.rewind(id, time).unwrap());
            wrong += u32::from((drawn.position[0] - real.position[0]).abs() > 0.01);
            assert!((time - last).abs_diff(TICK) < TICK / 6, "time runs evenly");
        }
        last = time;
    }
    (rig.replica().delay(), f64::from(wrong) / 500.0)
}

#[test]
fn the_delay_follows_the_jitter_up_and_down_and_the_picture_is_the_servers() {
    let mut rig = Rig::single(delay(50));
    let [calm, rough, calm_again] = [delay(50), delay(50).jitter(ms(45)).loss(0.02), delay(50).loss(0.02)]
        .map(|link| watch(&mut rig, link));
    assert!(
        calm.0 < ms(150) && rough.0 > calm.0 + ms(20) && calm_again.0 < ms(150),
        "{calm:?} {rough:?} {calm_again:?}"
    );
    assert!(calm.1 == 0.0 && rough.1 < 0.05 && calm_again.1 < 0.02, "{calm:?} {rough:?} {calm_again:?}");
}

#[test]
fn an_entity_that_has_rested_starts_without_a_jump() {
    let mut rig = Rig::single(delay(30));
    let (id, mut last) = (rig.world.spawn(&walker(0.0, 0.0)).unwrap(), 0.0);
    rig.run(300);
    for tick in 1..40 {
        rig.world.set(id, &walker(tick.min(20) as f32, 0.0)).unwrap();
        rig.tick();
        let x = rig.replica().interpolated::<Walker>(id).unwrap().position[0];
        assert!((0.0..1.2).contains(&(x - last)) && (tick > 1 || x < 0.5), "{last} to {x}");
        last = x;
    }
    assert_eq!(last, 20.0);
}
