//! Tickwire as a Bevy plugin. `docs/bevy.md` is the guide.
//!
//! Insert a [`TickwireClient`] or a [`TickwireServer`]. The plugin polls it before `Update` and flushes it afterwards. A component
//! that is [registered](ReplicateApp::replicate) is replicated from the server's entities to its clients'.

mod client;
mod server;

use std::time::Duration;

use bevy_app::{App, Plugin, PostUpdate, PreUpdate};
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
pub use client::{Avatar, ClientEvents, ClientReplica, Replicated, TickwireClient};
pub use server::{AvatarOf, ReplicationId, ServerEvents, ServerWorld, TickwireServer};
use tickwire::replication::{self, Options, Schema};

/// Runs the client and the server, whichever there are.
#[derive(Debug, Clone, Resource)]
pub struct TickwirePlugin {
    /// How often a server sends its world: 30 times a second by default, or in each frame if those are fewer.
    pub tick: Duration,
    /// The settings of a server's world.
    pub options: Options,
}

impl Default for TickwirePlugin {
    fn default() -> Self {
        Self { tick: Duration::from_micros(33_333), options: Options::default() }
    }
}

/// The plugin's steps, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, SystemSet)]
pub enum TickwireSystems {
    /// In `PreUpdate`: takes the frame's events, and spawns and despawns what has entered and left the client's view.
    Poll,
    /// In `PreUpdate`: gives those entities their interpolated components.
    Interpolate,
    /// In `PostUpdate`: copies the components that have changed to the server's world.
    Copy,
    /// In `PostUpdate`: sends that world if a tick is due, and flushes.
    Send,
}

impl Plugin for TickwirePlugin {
    fn build(&self, app: &mut App) {
        use TickwireSystems::{Copy, Interpolate, Poll, Send};
        app.insert_resource(self.clone())
            .init_resource::<Kinds>()
            .init_resource::<ClientEvents>()
            .init_resource::<ServerEvents>()
            .configure_sets(PreUpdate, (Poll, Interpolate).chain())
            .configure_sets(PostUpdate, (Copy, Send).chain())
            .add_plugins((client::build, server::build));
    }
}

#[derive(Default, Resource)]
struct Kinds(Schema);

/// A component that can be replicated. Derive `Component`, `PartialEq` and Tickwire's `Entity`.
pub trait Kind: Component<Mutability = Mutable> + replication::Entity + PartialEq {}

impl<T: Component<Mutability = Mutable> + replication::Entity + PartialEq> Kind for T {}

/// Registers the kinds of entity.
pub trait ReplicateApp {
    /// Replicates each entity that has this component, which can be an entity's only one of its sort. Both ends register the same
    /// ones in the same order, before the app runs.
    ///
    /// # Panics
    /// If its description is impossible, or it is registered twice.
    fn replicate<T: Kind>(&mut self) -> &mut Self;
}

impl ReplicateApp for App {
    fn replicate<T: Kind>(&mut self) -> &mut Self {
        let kinds = &mut self.world_mut().get_resource_or_init::<Kinds>().into_inner().0;
        *kinds = std::mem::take(kinds).with::<T>().unwrap_or_else(|error| panic!("{error}"));
        self.add_systems(PreUpdate, client::interpolate::<T>.in_set(TickwireSystems::Interpolate))
            .add_systems(PostUpdate, server::copy::<T>.in_set(TickwireSystems::Copy))
            .add_observer(server::on_kind_removed::<T>)
    }
}
