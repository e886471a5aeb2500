//! Who sees what.

use tickwire::replication::{Change, Options, Visibility};

use crate::kinds::{Score, ship, walker};
use crate::rig::{Rig, delay};

#[test]
fn an_entity_enters_at_the_radius_and_leaves_only_beyond_the_hysteresis() {
    let mut rig = Rig::single(delay(10));
    let id = rig.world.spawn(&walker(60.0, 0.0)).unwrap();
    for (x, is_seen) in
        [(52.0, false), (49.0, true), (52.0, true), (54.9, true), (55.1, false), (51.0, false)]
    {
        rig.world.set(id, &walker(x, 0.0)).unwrap();
        assert_eq!(rig.sees(0, id), is_seen, "{x}");
    }
}

#[test]
fn what_is_spawned_or_teleported_is_sent_in_that_very_tick() {
    let mut rig = Rig::single(delay(10));
    for _ in 0..8 {
        let (near, far) =
            (rig.world.spawn(&ship(-30.0, 30.0)).unwrap(), rig.world.spawn(&walker(900.0, 0.0)).unwrap());
        rig.tick();
        assert_eq!(rig.players[0].changes, [Change::Entered(near)]);
        rig.world.set(far, &walker(9.0, 0.0)).unwrap();
        rig.tick();
        assert_eq!(rig.players[0].changes, [Change::Entered(far)]);
        rig.tick();
    }
}

#[test]
fn instances_part_what_groups_and_ownership_join() {
    let mut rig = Rig::single(delay(10));
    let (me, friend, score) =
        (rig.players[0].avatar, rig.join(delay(10), [1.0; 2]), rig.world.spawn(&Score::default()).unwrap());
    assert!(rig.sees(0, friend) && !rig.sees(0, score));
    rig.world.set_instance(friend, 5).unwrap();
    assert!(!rig.sees(0, friend) && !rig.sees(1, me));
    [me, friend].into_iter().for_each(|id| rig.world.join_group(id, 9).unwrap());
    rig.world.set_owner(score, Some(friend)).unwrap();
    assert!(rig.sees(0, friend) && rig.sees(1, me) && rig.sees(1, score) && !rig.sees(0, score));
    rig.world.set_visibility(score, Visibility::Always).unwrap();
    rig.world.leave_group(me, 9).unwrap();
    assert!(rig.sees(0, score) && !rig.sees(0, friend));
}

#[test]
fn a_client_whose_avatar_is_despawned_goes_on_looking_from_there() {
    let mut rig = Rig::single(delay(10));
    rig.world.despawn(rig.players[0].avatar);
    let near = rig.world.spawn(&walker(9.0, 0.0)).unwrap();
    assert!(rig.sees(0, near) && rig.replica().avatar().is_none());
}

/// What a client is sent while a crowd that it may not see comes, moves and goes, or does not.
fn bytes_beside(has_hidden: bool) -> Vec<Vec<u8>> {
    let mut rig = Rig::single(delay(10));
    let (seen, mut bytes) = (rig.world.spawn(&walker(1.0, 1.0)).unwrap(), Vec::new());
    for tick in 0..60 {
        rig.world.set(seen, &walker(tick as f32 / 10.0, 1.0)).unwrap();
        if has_hidden {
            let [private, elsewhere, _stealthy] =
                [(); 3].map(|()| rig.world.spawn(&walker(2.0, 2.0)).unwrap());
            rig.world.set_visibility(private, Visibility::Private).unwrap();
            rig.world.set_instance(elsewhere, 1).unwrap();
        }
        rig.tick_filtered(|_, id| if id.index() % 3 == 1 && id != seen { 0.0 } else { 1.0 });
        bytes.append(&mut rig.players[0].messages);
    }
    bytes
}

#[test]
fn hidden_entities_change_no_bit_of_what_a_client_is_sent() {
    let bytes = bytes_beside(false);
    assert!(bytes.len() > 50 && bytes == bytes_beside(true));
}

#[test]
fn a_full_view_keeps_the_nearest_and_what_is_always_seen() {
    let mut rig = Rig::new(1, Options::default().max_view(20).hysteresis(1.0));
    rig.join(delay(10), [0.0; 2]);
    let far: Vec<_> = (0..100).map(|_| rig.world.spawn(&walker(40.0, 0.0)).unwrap()).collect();
    rig.run(20);
    let mut near: Vec<_> = (0..10).map(|_| rig.world.spawn(&walker(5.0, 0.0)).unwrap()).collect();
    near.push(rig.world.spawn(&Score::default()).unwrap());
    rig.world.set_visibility(near[10], Visibility::Always).unwrap();
    rig.run(30);
    let known = &rig.players[0].known;
    assert!(
        near.iter().all(|id| known.contains(id)) && far.iter().filter(|id| known.contains(id)).count() == 8
    );
    let before = rig.replicator.totals();
    rig.run(30);
    assert_eq!(rig.replicator.totals(), before, "entities at one distance do not take turns");
}
