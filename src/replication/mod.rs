//! A world of entities, sent to each player within their bandwidth. `docs/replication.md` is the guide.
//!
//! The server changes a [`World`], and a [`Replicator`] sends each client what it may see. The client keeps a
//! [`Replica`]. None of them does any I/O.
//!
//! ```
//! use std::time::Duration;
//! use tickwire::replication::{Entity, Options, Replica, Replicator, Schema, World};
//! use tickwire::{Config, Credentials, Event};
//!
//! #[derive(Clone, Default, Entity)]
//! struct Walker {
//!     #[entity(position, range = -500.0..=500.0, step = 0.01)]
//!     position: [f32; 2],
//!     #[entity(range = 0..=100)]
//!     health: u8,
//! }
//!
//! let schema = Schema::default().with::<Walker>()?;
//! let mut world = World::new(schema.clone(), Options::default())?;
//! let (mut replicator, mut replica) = (Replicator::new(&world), Replica::new(schema));
//! let wolf = world.spawn(&Walker { position: [3.0, 4.0], health: 80 })?;
//! # let (mut sim, address) = (tickwire::sim::Simulator::new(1), "192.0.2.1:7777".parse()?);
//! # let mut server = sim.server(address, Config::default().max_connections(1))?;
//! # let mut client = sim.client("192.0.2.2:1".parse()?, address, &Credentials::trust_anyone(), Config::default())?;
//!
//! for _ in 0..10 {
//!     for event in &server.poll()? {
//!         replicator.on_event(&event);
//!         if let Event::Connected(peer) = event {
//!             replicator.set_avatar(peer.connection(), world.spawn(&Walker::default())?);
//!         }
//!     }
//!     world.commit(server.clock());
//!     replicator.send(&world, &mut *server)?;
//!     server.flush();
//! #   sim.advance(Duration::from_millis(33));
//!
//!     for event in &client.poll()? {
//!         replica.on_event(&event)?;
//!     }
//! }
//! assert_eq!(replica.get::<Walker>(wolf).map(|wolf| wolf.health), Some(80));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod codec;
mod delta;
mod entity;
mod error;
mod layout;
mod options;
mod replica;
mod replicator;
mod schema;
mod span;
mod wire;
mod world;

pub use entity::{Entity, EntityId, Fields};
pub use error::Error;
pub use layout::{Field, FieldType, Layout};
pub use options::{CHANNEL, Options};
pub use replica::{Change, Replica};
pub use replicator::{Outbox, Replicator, Totals};
pub use schema::Schema;
pub use tickwire_derive::Entity;
pub use world::{Visibility, World};
