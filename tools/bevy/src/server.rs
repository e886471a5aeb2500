//! The server, and the world that it sends.

use std::time::Duration;

use bevy_app::{App, PostUpdate, PreUpdate};
use bevy_ecs::prelude::*;
use bevy_platform::cell::SyncCell;
use tickwire::replication::{self, EntityId, Replicator};
use tickwire::{ConnectionId, Event, Events, Server};

use crate::{Kind, Kinds, Replicated, TickwirePlugin, TickwireSystems};

/// Insert one to serve, and remove it to stop.
#[derive(Resource)]
pub struct TickwireServer {
    server: SyncCell<Server>,
    /// When its world is next due, on its own clock. `None` until its first poll.
    next_tick: Option<Duration>,
}

impl TickwireServer {
    /// Any kind of server will do, also a simulated one.
    pub fn new(server: Server) -> Self {
        Self { server: SyncCell::new(server), next_tick: None }
    }

    /// For sending, and for its statistics. Leave polling to the plugin.
    pub fn get(&mut self) -> &mut Server {
        self.server.get()
    }
}

/// The server's events of this frame. Read them in `Update`, since `FixedUpdate` does not run once in each frame.
#[derive(Default, Resource)]
pub struct ServerEvents(Option<Events>);

impl ServerEvents {
    /// Their messages are not copied.
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.0.iter().flat_map(Events::iter)
    }
}

/// Put it on a replicated entity to start sending to a client, which sees from there. The plugin despawns that entity in
/// the frame in which the client goes. To keep it, remove this in `Update`.
#[derive(Debug, Clone, Copy, Component)]
pub struct AvatarOf(pub ConnectionId);

/// The plugin puts it on each entity that it replicates, in the frame in which that was spawned.
#[derive(Debug, Clone, Copy, Component)]
pub struct ReplicationId(pub EntityId);

/// It is there from a server's first frame on.
#[derive(Resource)]
pub struct ServerWorld {
    /// For visibility, groups and rewinding. Leave spawning and committing to the plugin.
    pub world: replication::World,
    /// For the inputs' numbers.
    pub replicator: Replicator,
}

pub(crate) fn build(app: &mut App) {
    app.add_systems(PreUpdate, (start, poll).chain().in_set(TickwireSystems::Poll))
        .add_systems(
            PostUpdate,
            (despawn_deserted, set_avatars.run_if(resource_exists::<TickwireServer>), send)
                .chain()
                .in_set(TickwireSystems::Send),
        )
        .add_observer(on_id_removed);
}

/// Another server has other clients and another clock, so it gets a new world.
fn start(
    mut commands: Commands,
    mut server: If<ResMut<TickwireServer>>,
    (kinds, plugin): (Res<Kinds>, Res<TickwirePlugin>),
    (known, avatars): (Query<Entity, With<ReplicationId>>, Query<Entity, With<AvatarOf>>),
) -> Result {
    if server.next_tick.is_none() {
        server.next_tick = Some(Duration::ZERO);
        known.iter().for_each(|entity| _ = commands.entity(entity).remove::<ReplicationId>());
        avatars.iter().for_each(|entity| commands.entity(entity).try_despawn());
        let world = replication::World::new(kinds.0.clone(), plugin.options.clone())?;
        commands.insert_resource(ServerWorld { replicator: Replicator::new(&world), world });
    }
    Ok(())
}

fn poll(
    server: Option<ResMut<TickwireServer>>,
    world: Option<ResMut<ServerWorld>>,
    mut events: ResMut<ServerEvents>,
) -> Result {
    events.0 = None;
    let Some((mut server, mut world)) = server.zip(world) else { return Ok(()) };
    for event in events.0.insert(server.get().poll()?).iter() {
        if let (false, Event::Disconnected(client, _)) = (world.replicator.on_event(&event), event) {
            world.replicator.remove(client);
        }
    }
    Ok(())
}

type Unsent = (Without<ReplicationId>, Without<Replicated>);

pub(crate) fn copy<T: Kind>(
    mut commands: Commands,
    mut server: If<ResMut<ServerWorld>>,
    new: Query<(Entity, &T), Unsent>,
    changed: Query<(&ReplicationId, &T), Changed<T>>,
) -> Result {
    let spawned = new.iter().map(|(entity, state)| {
        server.world.spawn(state).map(|id| _ = commands.entity(entity).insert(ReplicationId(id)))
    });
    // One entity's bad value must not hold up the others.
    let outcome = spawned.fold(Ok(()), std::result::Result::and);
    Ok(changed
        .iter()
        .map(|(id, state)| server.world.set(id.0, state))
        .fold(outcome, std::result::Result::and)?)
}

pub(crate) fn on_kind_removed<T: Kind>(removed: On<Remove, T>, mut commands: Commands) {
    commands.entity(removed.entity).try_remove::<ReplicationId>();
}

fn on_id_removed(
    removed: On<Remove, ReplicationId>,
    ids: Query<&ReplicationId>,
    mut server: If<ResMut<ServerWorld>>,
) {
    ids.get(removed.entity).into_iter().for_each(|id| _ = server.world.despawn(id.0));
}

/// It runs after `Update`, where an avatar may have been spawned for a client that came and went in one frame.
fn despawn_deserted(
    mut commands: Commands,
    mut server: If<ResMut<TickwireServer>>,
    events: Res<ServerEvents>,
    avatars: Query<(Entity, &AvatarOf)>,
) {
    let gone: Vec<ConnectionId> = events
        .iter()
        .filter(|event| matches!(event, Event::Disconnected(..)))
        .map(|event| event.connection())
        .collect();
    for (entity, client) in &avatars {
        if gone.contains(&client.0) || server.get().peer_address(client.0).is_none() {
            commands.entity(entity).try_despawn();
        }
    }
}

type Reassigned = Or<(Changed<AvatarOf>, Added<ReplicationId>)>;

fn set_avatars(mut world: If<ResMut<ServerWorld>>, avatars: Query<(&AvatarOf, &ReplicationId), Reassigned>) {
    avatars.iter().for_each(|(client, id)| world.replicator.set_avatar(client.0, id.0));
}

fn send(
    mut server: If<ResMut<TickwireServer>>,
    mut world: If<ResMut<ServerWorld>>,
    plugin: Res<TickwirePlugin>,
) -> Result {
    let (ServerWorld { world, replicator }, now) = (&mut **world, server.get().clock());
    // A frame that comes a little early counts, or an app that runs at the tick's own rate would skip many.
    if let Some(due) = server.next_tick.filter(|&due| due <= now + plugin.tick / 4) {
        server.next_tick = Some((due + plugin.tick).max(now + plugin.tick / 2));
        world.commit(now);
        replicator.send(world, &mut **server.get())?;
    }
    server.get().flush();
    Ok(())
}
