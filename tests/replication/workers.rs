//! One world, and a replicator for each worker.

use std::sync::Mutex;

use tickwire::replication::{Change, Options, Replica, Replicator, World};
use tickwire::sim::Simulator;
use tickwire::{ConnectionMap, Credentials, Event, Host};

use crate::kinds::{Walker, schema, walker};
use crate::rig::{TICK, config, delay};
use crate::support::address;

/// Hands every client on to the next worker if `next` names one.
fn serve(
    (host, replicator): (&mut Host, &mut Replicator),
    world: &World,
    (moving, next): (&Mutex<ConnectionMap<Vec<u8>>>, Option<usize>),
) -> usize {
    let mut arrivals = 0;
    for event in &host.poll().unwrap() {
        match event {
            _ if replicator.on_event(&event) => {}
            Event::Connected(peer) => replicator
                .set_avatar(peer.connection(), world.entities().nth(peer.connection().index()).unwrap()),
            Event::Left(client, _) => {
                moving.lock().unwrap().insert(client, replicator.save_client(client).unwrap());
                replicator.remove(client);
            }
            Event::Arrived(client) => {
                let saved = moving.lock().unwrap().remove(client).unwrap();
                replicator.restore_client(world, client, &saved).unwrap();
                arrivals += 1;
            }
            _ => {}
        }
    }
    replicator.send(world, host).unwrap();
    for (client, next) in host.connections().to_vec().into_iter().filter_map(|client| Some((client, next?))) {
        let _ = host.hand_over(client, next);
    }
    host.flush();
    arrivals
}

#[test]
fn clients_that_change_workers_keep_their_replicas() {
    let (mut sim, to) = (Simulator::new(1), address("192.0.2.1:7777"));
    let mut server = sim.server(to, config().workers(3)).unwrap();
    let (mut workers, mut world) = (server.take_workers(), World::new(schema(), Options::default()).unwrap());
    let ids: Vec<_> = (0..30).map(|_| world.spawn(&walker(0.0, 0.0)).unwrap()).collect();
    let mut replicators = [(); 3].map(|()| Replicator::new(&world));
    let mut players = [1, 2, 3, 4].map(|port| {
        let from = address(&format!("198.51.100.1:{port}"));
        sim.set_link(from, delay(10 * port).loss(0.1));
        (sim.client(from, to, &Credentials::trust_anyone(), config()).unwrap(), Replica::new(schema()))
    });
    let (moving, mut arrivals, mut entered) = (Mutex::default(), 0, 0);
    for tick in 0..300 {
        let place =
            |id: tickwire::replication::EntityId| walker(tick.min(250) as f32 / 10.0, id.index() as f32);
        ids.iter().for_each(|&id| world.set(id, &place(id)).unwrap());
        world.commit(server.clock());
        let hosts = [&mut *server].into_iter().chain(workers.iter_mut().map(|worker| &mut **worker));
        for (number, worker) in hosts.zip(&mut replicators).enumerate() {
            let next = (tick % 20 == 0 && tick < 260).then_some((number + 1) % 3);
            arrivals += serve(worker, &world, (&moving, next));
        }
        sim.advance(TICK);
        for (client, replica) in &mut players {
            for event in &client.poll().unwrap() {
                let changes = replica.on_event(&event).unwrap();
                entered += changes.iter().filter(|change| !matches!(change, Change::Changed(_))).count();
            }
        }
    }
    assert!(arrivals >= 40 && entered == 4 * 30, "{arrivals} {entered}");
    for (_, replica) in &players {
        assert!(ids.iter().all(|&id| replica.get::<Walker>(id) == world.get(id)));
    }
}

const _: fn() = || {
    fn can_be_shared_between_threads<T: Send + Sync>() {}
    can_be_shared_between_threads::<(World, Replicator, Replica)>();
};
