//! Any messages to a replica, and any bytes as a saved world or client. What is taken can be drawn or sent.

use std::time::Duration;

use crate::kinds::{picture, schema, ship, walker};
use tickwire::replication::{Error, Options, Outbox, Replica, Replicator, World};
use tickwire::{ConnectionId, Delivery, SendError};

/// Each message with its receipt's tag.
#[derive(Default)]
struct Sent(Vec<(u64, Vec<u8>)>);

impl Outbox for Sent {
    fn room(&self, _: ConnectionId) -> (usize, usize) {
        (2000, 1200)
    }

    fn send(&mut self, _: ConnectionId, delivery: Delivery, bytes: &[u8]) -> Result<(), SendError> {
        self.0.push((delivery.receipt().unwrap_or(0), bytes.to_vec()));
        Ok(())
    }
}

fn options() -> Options {
    Options::default().max_entities(64).history(8)
}

/// Sends three ticks, all of which arrive.
fn run(world: &mut World, replicator: &mut Replicator, client: ConnectionId) -> Result<Sent, Error> {
    let mut sent = Sent::default();
    for tick in 1..=3 {
        world.commit(Duration::from_millis(33 * tick));
        replicator.send(world, &mut sent)?;
        sent.0.iter().for_each(|&(tag, _)| replicator.on_receipt(client, tag, true));
    }
    Ok(sent)
}

/// A real beginning gives the messages baselines to refer to.
fn fuzz(messages: &[&[u8]], [world_changes, client_changes]: [&[u8]; 2]) -> Result<(), Error> {
    let (mut world, client) = (World::new(schema(), options())?, ConnectionId::from_bits(0));
    let (mut replicator, mut replica) = (Replicator::new(&world), Replica::new(schema()));
    replicator.set_avatar(client, world.spawn(&walker(0.0, 0.0))?);
    world.spawn(&ship(1.0, 1.0))?;
    for (_, message) in run(&mut world, &mut replicator, client)?.0 {
        replica.receive(&message)?;
    }
    for (frame, message) in (0..).zip(messages) {
        let before = picture(&replica);
        assert!(replica.receive(message).is_ok() || picture(&replica) == before);
        replica.advance(Duration::from_millis(50 * frame));
        assert_eq!(picture(&replica).len(), replica.in_view());
    }
    let saved_client = damage(replicator.save_client(client).unwrap_or_default(), client_changes);
    let mut world = World::restore(schema(), options(), &damage(world.save(), world_changes))?;
    let mut replicator = Replicator::new(&world);
    replicator.restore_client(&world, client, &saved_client)?;
    run(&mut world, &mut replicator, client).map(drop)
}

/// Flips bits from the end backwards, since a saved world begins with its schema.
fn damage(mut bytes: Vec<u8>, changes: &[u8]) -> Vec<u8> {
    bytes.iter_mut().rev().zip(changes).for_each(|(byte, change)| *byte ^= change);
    bytes.extend(changes.iter().skip(bytes.len()));
    bytes
}

tickwire_fuzz::target!(fuzz_replication, |input: (Vec<&[u8]>, [&[u8]; 2])| drop(fuzz(&input.0, input.1)));
