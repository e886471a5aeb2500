//! Kinds that are described at run time are the same on the wire as derived ones.

use tickwire::bits::{self, Text};
use tickwire::replication::FieldType::{Angle, Bool, Floats, Integer, Packed, Rotation};
use tickwire::replication::{Error, Field, FieldType, Layout, Options, Replica, Schema, World};

use crate::kinds::{Ship, Task, Walker, schema, ship, walker};
use crate::rig::{Rig, TICK, delay};

fn whole(bytes: usize, is_signed: bool) -> FieldType {
    Integer { bytes, is_signed, range: None }
}

fn described() -> Schema {
    let walker = [
        Field::new("position", 0, Floats(2, -1000.0..=1000.0, 0.01)).position(true),
        Field::new("gold", 8, whole(4, false)).owner_only(true),
        Field::new("heading", 12, Angle(360)),
        Field::new("health", 16, Integer { bytes: 1, is_signed: false, range: Some(0..=100) }),
    ];
    let ship = [
        Field::new("is_docked", 0, Bool),
        Field::new("position", 1, Floats(3, -1000.0..=1000.0, 0.001)).position(true),
        Field::new("rotation", 13, Rotation(10)),
        Field::new("name", 29, Packed(133)),
        Field::new("task", 46, Packed(81)),
        Field::new("hull", 57, whole(2, true)),
        Field::new("serial", 59, whole(8, false)),
        Field::new("trim", 67, Integer { bytes: 1, is_signed: true, range: Some(-5..=5) }),
        Field::new("fuel", 68, Floats(1, 0.0..=1.0, 0.001)),
        Field::new("mass", 72, whole(4, false)),
        Field::new("cargo", 76, Floats(5, 0.0..=10.0, 0.5)).owner_only(true),
    ];
    let score = Layout::new("Score", 2, [Field::new("points", 0, whole(2, false))]);
    let layouts = [Layout::new("Walker", 17, walker), Layout::new("Ship", 96, ship), score];
    layouts.iter().try_fold(Schema::default(), Schema::with_layout).unwrap()
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

fn bytes_of(mut ship: Ship) -> Vec<u8> {
    let (mut name, mut task) = (vec![0; 17], vec![0; 11]);
    bits::write(&mut ship.name, &mut name).and(bits::write(&mut ship.task, &mut task)).unwrap();
    let integers =
        [&ship.hull.to_ne_bytes()[..], &ship.serial.to_ne_bytes(), &ship.trim.to_ne_bytes()].concat();
    let front = [vec![ship.is_docked.into()], floats(&ship.position), floats(&ship.rotation), name, task];
    [front.concat(), integers, floats(&[ship.fuel]), ship.mass.to_ne_bytes().to_vec(), floats(&ship.cargo)]
        .concat()
}

fn any_ship(seed: u64) -> Ship {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (sin, cos) = rng.f32().sin_cos();
    Ship {
        is_docked: rng.bool(),
        rotation: [sin, 0.0, 0.0, cos],
        name: Text::try_from(&"Åsa's ship"[..rng.usize(2..11)]).unwrap(),
        task: if rng.bool() { Task::Idle } else { Task::Follow(Default::default()) },
        hull: rng.i16(..),
        serial: rng.u64(..),
        trim: rng.i8(-5..=5),
        fuel: rng.f32(),
        mass: rng.u32(..),
        cargo: [10.0 * rng.f32(); 5],
        ..ship(20.0 * rng.f32(), -20.0 * rng.f32())
    }
}

#[test]
fn a_replica_of_layouts_shows_what_a_derived_one_does() {
    let (mut rig, mut replica) = (Rig::new(1, Options::default()), Replica::new(described()));
    let (avatar, id) = (rig.join(delay(20), [0.0; 2]), rig.world.spawn(&any_ship(0)).unwrap());
    let (mut state, mut compared) = ([0xFF; 96], 0);
    for tick in 0..100 {
        rig.world.set(id, &any_ship(tick)).unwrap();
        rig.world.set_owner(id, (tick / 30 == 1).then_some(avatar)).unwrap();
        rig.tick();
        let player = &rig.players[0];
        player.messages.iter().for_each(|message| _ = replica.receive(message).unwrap());
        player.client.server_clock().into_iter().for_each(|now| replica.advance(now));
        let Some(newest) = player.replica.get(id) else { continue };
        assert!(replica.get_bytes(id, &mut state).is_ok() && state[..] == bytes_of(newest));
        replica.interpolated_bytes(id, &mut state).unwrap();
        assert!(
            state[..] == bytes_of(player.replica.interpolated(id).unwrap()) && replica.kind_of(id) == Some(1)
        );
        compared += 1;
    }
    assert!(compared > 90);
}

#[test]
fn a_world_of_layouts_holds_what_a_derived_one_does() {
    let [mut derived, mut world] =
        [schema(), described()].map(|it| World::new(it, Options::default()).unwrap());
    let (id, mut state) = (derived.spawn(&any_ship(0)).unwrap(), [0; 96]);
    assert_eq!(world.spawn_bytes(1, &bytes_of(any_ship(0))), Ok(id));
    for tick in 1..50 {
        derived
            .set(id, &any_ship(tick.into()))
            .and(world.set_bytes(id, &bytes_of(any_ship(tick.into()))))
            .unwrap();
        [&mut derived, &mut world].into_iter().for_each(|world| world.commit(TICK * tick));
        assert_eq!(world.save(), derived.save());
        world.rewind_bytes(id, TICK * tick * 9 / 10, &mut state).unwrap();
        assert!(state[..] == bytes_of(derived.rewind(id, TICK * tick * 9 / 10).unwrap()));
    }
    let other = derived.spawn(&walker(0.0, 0.0)).unwrap();
    let errors = [
        world.set_bytes(id, &[0; 95]),
        world.set_bytes(id, &[0x7F; 96]),
        derived.get_bytes(other, &mut [0; 17]),
    ];
    for (error, words) in
        errors.into_iter().zip(["has 96 bytes, and not 95", "`Ship.position`", "not a layout"])
    {
        assert!(error.unwrap_err().to_string().contains(words), "{words}");
    }
    assert!(world.get::<Walker>(id).is_none() && world.spawn_bytes(256, &[0; 17]).is_err());
}

#[test]
fn an_impossible_layout_is_refused() {
    let floats = |count| Floats(count, 0.0..=1.0, 0.1);
    for field in [
        Field::new("beyond", 13, floats(1)),
        Field::new("overflows", usize::MAX, floats(usize::MAX)),
        Field::new("empty", 0, floats(0)),
        Field::new("odd", 0, whole(3, false)),
        Field::new("wide", 0, Integer { bytes: 1, is_signed: false, range: Some(0..=256) }),
        Field::new("flat", 0, floats(1)).position(true),
        Field::new("secret", 0, floats(2)).position(true).owner_only(true),
        Field::new("two\nlines", 0, Bool),
    ] {
        let outcome = Schema::default().with_layout(&Layout::new("Thing", 16, [field.clone()]));
        assert!(matches!(outcome, Err(Error::Value { .. } | Error::Invalid(_))), "{field:?}");
    }
}
