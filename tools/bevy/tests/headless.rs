//! A server's app and a client's, in the simulator.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::time::Duration;

use bevy::prelude::*;
use bevy_tickwire::*;
use tickwire::sim::{Link, Simulator};
use tickwire::{Config, Credentials, Mode, replication};

#[derive(Debug, Clone, Default, PartialEq, Component, replication::Entity)]
struct Hero {
    #[entity(position, range = -512.0..=512.0, step = 0.25)]
    position: [f32; 2],
}

#[derive(Debug, Clone, Default, PartialEq, Component, replication::Entity)]
struct Chest {
    #[entity(position, range = -512.0..=512.0, step = 0.25)]
    position: [f32; 2],
    is_open: bool,
}

/// Gives each client a hero, which steps as far as each message is long.
fn game(mut commands: Commands, events: Res<ServerEvents>, mut heroes: Query<&mut Hero, With<AvatarOf>>) {
    for event in events.iter() {
        match event {
            tickwire::Event::Connected(peer) => {
                _ = commands.spawn((Hero::default(), AvatarOf(peer.connection())))
            }
            tickwire::Event::Message(message) => {
                heroes.single_mut().unwrap().position[0] += message.bytes().len() as f32
            }
            _ => {}
        }
    }
}

struct Rig {
    sim: Simulator,
    server: App,
    client: App,
    port: u16,
}

impl Rig {
    fn new(client_knows_chests: bool) -> Self {
        let [mut server, mut client] = [App::new(), App::new()];
        server
            .add_plugins(TickwirePlugin::default())
            .replicate::<Hero>()
            .replicate::<Chest>()
            .add_systems(Update, game);
        client.add_plugins(TickwirePlugin::default()).replicate::<Hero>();
        if client_knows_chests {
            client.replicate::<Chest>();
        }
        let mut rig = Self { sim: Simulator::new(1), server, client, port: 0 };
        rig.start();
        rig
    }

    /// Replaces both hosts.
    fn start(&mut self) {
        self.port += 1;
        let [to, from] = [1, 2].map(|host| ([192, 0, 2, host], self.port).into());
        self.sim.set_link(from, Link::default().delay(Duration::from_millis(40)).loss(0.1));
        self.server.insert_resource(TickwireServer::new(
            self.sim.server(to, Config::default().max_connections(2)).unwrap(),
        ));
        let client = self.sim.client(from, to, &Credentials::trust_anyone(), Config::default()).unwrap();
        self.client.insert_resource(TickwireClient::new(client));
        self.run(200);
    }

    fn run(&mut self, frames: usize) {
        for _ in 0..frames {
            self.server.update();
            self.client.update();
            self.sim.advance(Duration::from_millis(10));
        }
    }

    fn seen<T: Component + Clone>(&mut self) -> Vec<T> {
        self.run(100);
        self.client.world_mut().query::<&T>().iter(self.client.world()).cloned().collect()
    }
}

#[test]
fn entities_enter_change_and_leave() {
    let mut rig = Rig::new(true);
    let [near, far] = [10.0, 120.0]
        .map(|x| rig.server.world_mut().spawn(Chest { position: [x, 0.0], is_open: false }).id());
    assert_eq!((rig.seen::<Chest>().len(), rig.seen::<Hero>().len(), rig.seen::<Avatar>().len()), (1, 1, 1));
    rig.server.world_mut().get_mut::<Chest>(near).unwrap().is_open = true;
    assert!(rig.seen::<Chest>()[0].is_open);

    rig.client.world_mut().resource_mut::<TickwireClient>().get().send(Mode::Reliable, &[0; 100]).unwrap();
    assert_eq!(rig.seen::<Hero>(), [Hero { position: [100.0, 0.0] }]);
    assert_eq!(rig.seen::<Chest>(), [Chest { position: [120.0, 0.0], is_open: false }]);
    rig.server.world_mut().entity_mut(far).remove::<Chest>();
    rig.server.world_mut().despawn(near);
    assert_eq!(rig.seen::<Replicated>().len(), 1);
    assert_eq!(rig.server.world().resource::<ServerWorld>().world.entities().count(), 1);
    rig.client.world_mut().remove_resource::<TickwireClient>();
    assert!(rig.seen::<Replicated>().is_empty());
}

#[test]
fn the_world_is_sent_at_the_ticks_rate_and_drawn_in_between() {
    let mut rig = Rig::new(true);
    let chest = rig.server.world_mut().spawn(Chest::default()).id();
    let packets = |rig: &Rig| rig.server.world().resource::<ServerWorld>().replicator.totals().packets;
    let (before, mut drawn) = (packets(&rig), Vec::new());
    for frame in 0..180 {
        rig.server.world_mut().get_mut::<Chest>(chest).unwrap().position[0] = frame as f32 / 4.0;
        rig.run(1);
        drawn.extend(
            rig.client.world_mut().query::<&Chest>().iter(rig.client.world()).map(|chest| chest.position[0]),
        );
    }
    drawn.dedup();
    assert!(
        (53..=55).contains(&(packets(&rig) - before)) && drawn.is_sorted() && drawn.len() > 130,
        "{drawn:?}"
    );
}

#[test]
fn new_hosts_take_the_place_of_the_old_ones() {
    let mut rig = Rig::new(true);
    rig.server.world_mut().spawn(Chest::default());
    assert_eq!(rig.seen::<Replicated>().len(), 2);
    rig.start();
    assert_eq!((rig.seen::<Chest>().len(), rig.seen::<Hero>().len(), rig.seen::<Avatar>().len()), (1, 1, 1));
}

#[test]
fn a_client_that_comes_and_goes_in_one_frame_leaves_no_avatar() {
    let mut rig = Rig::new(true);
    let [to, from] = [1, 3].map(|host| ([192, 0, 2, host], rig.port).into());
    let mut visitor = rig.sim.client(from, to, &Credentials::trust_anyone(), Config::default()).unwrap();
    rig.sim.advance(Duration::from_millis(200));
    assert!(visitor.poll().is_ok() && visitor.is_connected());
    drop(visitor);
    rig.sim.advance(Duration::from_millis(200));
    assert_eq!(rig.seen::<Hero>().len(), 1);
}

#[test]
fn another_schema_closes_the_connection_and_is_named() {
    let mut rig = Rig::new(false);
    assert!(rig.client.world().resource::<ClientReplica>().error().unwrap().to_string().contains("`Chest`"));
    assert!(rig.server.world_mut().resource_mut::<TickwireServer>().get().connections().is_empty());
}
