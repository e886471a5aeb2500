//! The client, and the entities that it sees.

use bevy_app::{App, PostUpdate, PreStartup, PreUpdate};
use bevy_ecs::prelude::*;
use bevy_platform::cell::SyncCell;
use bevy_platform::collections::HashMap;
use tickwire::replication::{Change, EntityId, Error, Replica};
use tickwire::{Client, Event, Events};

use crate::{Kind, Kinds, TickwireSystems};

/// The code with which a client closes after an update that it cannot take.
const UNREADABLE: u32 = 1;

/// Insert one to connect, and remove it to leave.
#[derive(Resource)]
pub struct TickwireClient(SyncCell<Client>);

impl TickwireClient {
    /// Any kind of client will do, also a simulated one.
    pub fn new(client: Client) -> Self {
        Self(SyncCell::new(client))
    }

    /// For sending, and for its statistics. Leave polling to the plugin.
    pub fn get(&mut self) -> &mut Client {
        self.0.get()
    }
}

/// The client's events of this frame. Read them in `Update`, since `FixedUpdate` does not run once in each frame.
#[derive(Default, Resource)]
pub struct ClientEvents(Option<Events>);

impl ClientEvents {
    /// Their messages are not copied.
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.0.iter().flat_map(Events::iter)
    }
}

/// On each entity in the client's view. The plugin spawns and despawns it.
#[derive(Debug, Clone, Copy, Component)]
pub struct Replicated(pub EntityId);

/// On the one that the client sees from.
#[derive(Debug, Clone, Copy, Component)]
pub struct Avatar;

/// What the client knows of the server's world.
#[derive(Resource)]
pub struct ClientReplica {
    replica: Replica,
    entities: HashMap<EntityId, Entity>,
    error: Option<Error>,
}

impl ClientReplica {
    /// For the newest states, the last input and the render time.
    pub fn get(&self) -> &Replica {
        &self.replica
    }

    /// The entity that stands for one of the server's.
    pub fn entity(&self, id: EntityId) -> Option<Entity> {
        self.entities.get(&id).copied()
    }

    /// Why the plugin has closed the connection, such as another schema.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}

pub(crate) fn build(app: &mut App) {
    let start = |mut commands: Commands, kinds: Res<Kinds>| {
        commands.insert_resource(ClientReplica {
            replica: Replica::new(kinds.0.clone()),
            entities: HashMap::new(),
            error: None,
        });
    };
    app.add_systems(PreStartup, start)
        .add_systems(PreUpdate, (poll, mark_avatar).chain().in_set(TickwireSystems::Poll))
        .add_systems(PostUpdate, flush.in_set(TickwireSystems::Send));
}

fn apply(changes: &[Change], entities: &mut HashMap<EntityId, Entity>, commands: &mut Commands) {
    for change in changes {
        match *change {
            Change::Entered(id) => _ = entities.insert(id, commands.spawn(Replicated(id)).id()),
            Change::Changed(_) => {}
            Change::Left(id) => {
                entities.remove(&id).into_iter().for_each(|entity| commands.entity(entity).try_despawn())
            }
        }
    }
}

fn poll(
    mut commands: Commands,
    client: Option<ResMut<TickwireClient>>,
    mut events: ResMut<ClientEvents>,
    mut view: ResMut<ClientReplica>,
) -> Result {
    let ClientReplica { replica, entities, error } = &mut *view;
    events.0 = None;
    let Some(mut client) = client else {
        apply(replica.clear(), entities, &mut commands);
        return Ok(());
    };
    let client = client.get();
    for event in events.0.insert(client.poll()?).iter() {
        if matches!(event, Event::Connected(_)) {
            *error = None;
            apply(replica.clear(), entities, &mut commands);
        }
        match replica.on_event(&event) {
            Ok(changes) => apply(changes, entities, &mut commands),
            Err(cause) => {
                error.get_or_insert(cause);
                client.close(UNREADABLE);
            }
        }
    }
    client.server_clock().into_iter().for_each(|now| replica.advance(now));
    Ok(())
}

fn mark_avatar(mut commands: Commands, view: Res<ClientReplica>, marked: Query<Entity, With<Avatar>>) {
    let avatar = view.replica.avatar().and_then(|id| view.entity(id));
    for entity in marked.iter().filter(|&entity| Some(entity) != avatar) {
        commands.entity(entity).try_remove::<Avatar>();
    }
    if let Some(entity) = avatar.filter(|&entity| !marked.contains(entity)) {
        commands.entity(entity).try_insert(Avatar);
    }
}

pub(crate) fn interpolate<T: Kind>(
    mut commands: Commands,
    view: Res<ClientReplica>,
    entered: Query<(Entity, &Replicated), Added<Replicated>>,
    mut present: Query<(&Replicated, &mut T)>,
) {
    for (id, mut component) in &mut present {
        view.replica.interpolated(id.0).map(|state| component.set_if_neq(state));
    }
    for (entity, state) in
        entered.iter().filter_map(|(entity, id)| Some((entity, view.replica.interpolated::<T>(id.0)?)))
    {
        commands.entity(entity).try_insert(state);
    }
}

fn flush(mut client: If<ResMut<TickwireClient>>) {
    client.get().flush();
}
