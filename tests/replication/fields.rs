//! Schemas, and what a world takes.

use std::time::Duration;

use tickwire::replication::{Change, Entity, Error, Options, Replica, Replicator, Schema, World};

use crate::kinds::{Score, Ship, Walker, schema, ship, walker};
use crate::rig::{Rig, delay};
use crate::support::ms;

mod other {
    #[derive(Clone, Default, tickwire::replication::Entity)]
    pub struct Walker {
        #[entity(position, range = -1000.0..=1000.0, step = 0.01)]
        position: [f32; 2],
        #[entity(angle = 256)]
        heading: f32,
    }
}

fn world() -> World {
    World::new(schema(), Options::default().max_entities(2)).unwrap()
}

#[test]
fn another_schema_is_refused_by_the_name_of_what_differs() {
    let mut rig = Rig::new(1, Options::default());
    rig.join(delay(5), [0.0; 2]);
    rig.tick();
    let (greeting, saved) = (&rig.players[0].messages[0], rig.world.save());
    for (schema, difference) in [
        (
            Schema::default().with::<other::Walker>(),
            "`Walker.heading: angle in 360 steps` where this program has `Walker.heading: angle in 256",
        ),
        (Schema::default().with::<Walker>(), "`Ship` where this program has nothing more"),
        (Schema::default().with::<Ship>(), "`Walker` where this program has `Ship`"),
    ] {
        let schema = schema.unwrap();
        let error = Replica::new(schema.clone()).receive(greeting).unwrap_err().to_string();
        assert!(error.contains(&format!("the server has {difference}")), "{error}");
        let error = World::restore(schema, Options::default(), &saved).unwrap_err().to_string();
        assert!(error.contains(&format!("the saved world has {difference}")), "{error}");
    }
}

#[test]
fn an_impossible_kind_or_option_is_named() {
    #[derive(Clone, Default, Entity)]
    struct Backwards {
        #[entity(range = 1.0..=0.0, step = 0.1)]
        depth: f32,
    }
    #[derive(Clone, Default, Entity)]
    struct Huge {
        #[entity(bits = 3000)]
        data: u8,
    }
    for (error, expected) in [
        (Schema::default().with::<Backwards>().err(), "`Backwards.depth` cannot be packed"),
        (Schema::default().with::<Huge>().err(), "`Huge` has over 64 fields, or over 256 bytes"),
        (schema().with::<Score>().err(), "`Score` is in the schema twice"),
        (World::new(schema(), Options::default().history(30)).err(), "`history`"),
        (World::new(schema(), Options::default().view_radius(f32::NAN)).err(), "`view_radius`"),
    ] {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(expected)), "{error:?}");
    }
}

#[test]
fn a_call_that_fails_changes_nothing() {
    let mut world = world();
    let (first, second) = (world.spawn(&walker(1.0, 2.0)).unwrap(), world.spawn(&Score::default()).unwrap());
    let error = world.set(first, &Walker { health: 101, ..walker(5.0, 5.0) }).unwrap_err();
    assert!(error.to_string().starts_with("`Walker.health` cannot be packed"), "{error}");
    assert!(world.set(first, &walker(f32::NAN, 0.0)).is_err());
    assert_eq!(world.set(first, &Score::default()), Err(Error::WrongKind("Score".to_owned())));
    assert_eq!(world.spawn(&Score::default()), Err(Error::Full));
    assert_eq!((0..9).map(|group| world.join_group(first, group)).last(), Some(Err(Error::TooManyGroups)));
    assert_eq!(world.get(first), Some(walker(1.0, 2.0)));

    assert!(world.despawn(second) && !world.despawn(second));
    let third = world.spawn(&Score::default()).unwrap();
    assert!(third.index() == second.index() && third != second);
    assert_eq!(world.set(second, &Score::default()), Err(Error::NoSuchEntity));
    assert_eq!(
        Replicator::new(&world).send(&world, &mut *Rig::new(1, Options::default()).server),
        Err(Error::Uncommitted)
    );
}

#[test]
fn an_entity_at_rest_costs_nothing_and_its_next_change_is_a_delta() {
    let mut rig = Rig::single(delay(20));
    let id = rig.world.spawn(&ship(1.0, 1.0)).unwrap();
    rig.run(10);
    let before = rig.replicator.totals();
    for _ in 0..200 {
        rig.world.set(id, &ship(1.0001, 1.0)).unwrap();
        rig.tick();
    }
    assert_eq!(rig.replicator.totals(), before);
    rig.world.set(id, &Ship { hull: -3, ..ship(1.0, 1.0) }).unwrap();
    rig.tick();
    assert_eq!(rig.players[0].changes, [Change::Changed(id)]);
    rig.run(10);
    assert!(rig.replicator.totals().bytes - before.bytes <= 10);
}

#[test]
fn a_change_that_only_the_owner_gets_sends_the_others_nothing() {
    let mut rig = Rig::single(delay(20));
    let other = rig.join(delay(20), [1.0; 2]);
    rig.run(20);
    let before = rig.replica().totals();
    rig.world.set(other, &Walker { gold: 7, ..walker(1.0, 1.0) }).unwrap();
    rig.run(10);
    let gold = |player: usize| rig.players[player].replica.get::<Walker>(other).unwrap().gold;
    assert_eq!((gold(0), gold(1), rig.replica().totals()), (0, 7, before));
}

#[test]
fn a_rewind_interpolates_within_the_history_and_stops_at_its_ends() {
    let mut world = World::new(schema(), Options::default().history(8)).unwrap();
    let id = world.spawn(&walker(0.0, 0.0)).unwrap();
    for tick in (0..20).chain([19; 3]).zip(0..) {
        world
            .set(id, &Walker { heading: tick.0 as f32 / 10.0 - 1.75, ..walker(tick.0 as f32, 0.0) })
            .unwrap();
        world.commit(ms(100 * tick.1));
    }
    world.set(id, &walker(500.0, 0.0)).unwrap();
    let at = |time: Duration| world.rewind::<Walker>(id, time).unwrap();
    assert_eq!(
        [0, 1600, 1725, 1950, 9000].map(|time| at(ms(time)).position[0]),
        [16.0, 16.0, 17.25, 19.0, 19.0]
    );
    assert!(at(ms(1760)).heading < 0.02, "it turns the short way, through zero");
}

#[test]
fn a_world_and_a_client_that_were_saved_in_version_1_open_whole() {
    let saved = include_bytes!("../recorded/replication-v1.bin");
    let (client, world) = saved[1..].split_at(saved[0].into());
    let mut rig = Rig::single(delay(5));
    rig.world = World::restore(schema(), Options::default(), world).unwrap();
    rig.replicator = Replicator::new(&rig.world);
    rig.replicator.restore_client(&rig.world, rig.players[0].connection, client).unwrap();
    let (expected, ids) = (sample().world, rig.world.entities().collect::<Vec<_>>());
    assert_eq!((ids.len(), rig.world.save()), (3, expected.save()));
    assert!(rig.replicator.view(rig.players[0].connection).eq(ids));
}

fn sample() -> Rig {
    let mut rig = Rig::single(delay(5));
    let named = Ship { name: "Ada".try_into().unwrap(), ..ship(3.0, 4.0) };
    let ids =
        [rig.world.spawn(&named), rig.world.spawn(&Score { points: 9 }), rig.world.spawn(&Score::default())];
    let [ship, score, gone] = ids.map(Result::unwrap);
    rig.world.set_owner(ship, Some(rig.players[0].avatar)).unwrap();
    [score, rig.players[0].avatar].into_iter().for_each(|id| rig.world.join_group(id, 77).unwrap());
    rig.world.despawn(gone);
    rig.run(5);
    rig
}

#[test]
#[ignore = "it writes a sample of the current format"]
fn write_sample() {
    let rig = sample();
    let client = rig.replicator.save_client(rig.players[0].connection).unwrap();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/replication-new.bin");
    std::fs::write(path, [vec![client.len() as u8], client, rig.world.save()].concat()).unwrap();
}
