//! Damaged updates and saves give an error, or another well-formed result, and never a panic.

use tickwire::replication::{Error, Options, Replica, Replicator, World};

use crate::kinds::{Walker, picture, schema, ship, walker};
use crate::rig::{Rig, TICK, delay};

fn recording() -> (Rig, Vec<Vec<u8>>) {
    let (mut rig, mut messages) = (Rig::new(1, Options::default()), Vec::new());
    let avatar = rig.join(delay(20), [0.0; 2]);
    let id = rig.world.spawn(&ship(1.0, 1.0)).unwrap();
    for tick in 0..12 {
        rig.world.set(avatar, &Walker { gold: tick, ..walker(tick as f32, 0.0) }).unwrap();
        rig.world.set(id, &ship(tick as f32, 1.0)).unwrap();
        let brief = rig.world.spawn(&walker(2.0, 2.0)).unwrap();
        rig.replicator.set_input(rig.players[0].connection, tick);
        rig.tick();
        rig.world.despawn(brief);
        messages.append(&mut rig.players[0].messages);
    }
    (rig, messages)
}

fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flip = |bit: usize| {
        let mut copy = bytes.to_vec();
        copy[bit / 8] ^= 1 << (bit % 8);
        copy
    };
    (0..8 * bytes.len()).map(flip).chain((0..bytes.len()).map(|len| bytes[..len].to_vec())).chain([[
        bytes,
        &[0],
    ]
    .concat()])
}

#[test]
fn a_refused_update_changes_nothing() {
    let ((_, messages), mut refusals) = (recording(), 0);
    for (place, message) in messages.iter().enumerate() {
        for bytes in damaged(message) {
            let mut replica = Replica::new(schema());
            messages[..place].iter().for_each(|earlier| _ = replica.receive(earlier).unwrap());
            let before = picture(&replica);
            if replica.receive(&bytes).is_err() {
                assert_eq!(picture(&replica), before);
                messages[place..].iter().for_each(|later| _ = replica.receive(later).unwrap());
                refusals += 1;
            }
            messages[place..].iter().for_each(|later| _ = replica.receive(later));
            replica.advance(10 * TICK);
            assert_eq!(picture(&replica).len(), replica.in_view());
        }
    }
    assert!(messages.len() > 8 && refusals > 1000);
}

#[test]
fn a_repeated_or_overtaken_update_is_refused() {
    let (messages, mut replica) = (recording().1, Replica::new(schema()));
    assert_eq!(replica.receive(&messages[1]), Err(Error::Malformed), "it comes before the greeting");
    [0, 2].into_iter().for_each(|place| _ = replica.receive(&messages[place]).unwrap());
    assert!([1, 2].iter().all(|&place| replica.receive(&messages[place]) == Err(Error::OutOfOrder)));
}

#[test]
fn a_damaged_save_is_refused_or_can_be_sent() {
    let (mut rig, mut refusals) = (recording().0, 0);
    let connection = rig.players[0].connection;
    let (world, client) = (rig.world.save(), rig.replicator.save_client(connection).unwrap());
    let worlds = damaged(&world).map(|world| (world, client.clone()));
    for (world, client) in worlds.chain(damaged(&client).map(|client| (world.clone(), client))) {
        let outcome =
            World::restore(schema(), Options::default().max_entities(64), &world).and_then(|mut world| {
                let mut replicator = Replicator::new(&world);
                replicator.restore_client(&world, connection, &client)?;
                world.commit(TICK);
                replicator.send(&world, &mut *rig.server)
            });
        refusals += usize::from(outcome.is_err());
    }
    assert!(refusals > 1000);
}
