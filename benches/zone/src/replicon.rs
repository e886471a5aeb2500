//! The same world in bevy_replicon, tick for tick. It has no interest management, so it is given Tickwire's views, and the
//! states already quantized. Neither of those is timed.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Context;
use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy_replicon::prelude::*;
use bevy_replicon::server::visibility::client_visibility::ClientVisibility;
use bevy_replicon::server::visibility::filters_mask::FilterBit;
use bevy_replicon::server::visibility::registry::FilterRegistry;
use bevy_replicon::shared::backend::channels::{ClientChannel, ServerChannel};
use bevy_replicon::shared::replication::registry::ReplicationRegistry;
use serde::{Deserialize, Serialize};
use tickwire_load::zone::{Walker, Zone};

use crate::detached::{Detached, client, round_trip};

/// It visits every entity for every client, so a round is as many ticks as make about this many visits.
const VISITS: usize = 1_000_000;

#[derive(Component, Default, PartialEq, Serialize, Deserialize)]
struct Position([u32; 2]);

#[derive(Component, Default, PartialEq, Serialize, Deserialize)]
struct Heading(u16);

#[derive(Component, Default, PartialEq, Serialize, Deserialize)]
struct Health(u8);

#[derive(Component, Default, PartialEq, Serialize, Deserialize)]
struct Animation(u8);

type Components = (&'static mut Position, &'static mut Heading, &'static mut Health, &'static mut Animation);

struct Mirror {
    app: App,
    bit: FilterBit,
    /// By the index of Tickwire's entity.
    entities: Vec<Entity>,
    clients: Vec<(Entity, HashSet<usize>)>,
    /// By the tick in which they come.
    acks: [Vec<(Entity, [u8; 2])>; 8],
    tick: usize,
    mutations: usize,
}

impl Mirror {
    fn new(entities: usize, players: usize) -> anyhow::Result<Self> {
        let (mut app, shared) = (App::new(), RepliconSharedPlugin { auth_method: AuthMethod::None });
        app.add_plugins((
            MinimalPlugins,
            StatesPlugin,
            RepliconPlugins.set(ServerPlugin::new(PostUpdate)).set(shared),
        ));
        app.replicate::<Position>()
            .replicate::<Heading>()
            .replicate::<Health>()
            .replicate::<Animation>()
            .finish();
        let world = app.world_mut();
        let bit = world.resource_scope(|world, mut filters: Mut<FilterRegistry>| {
            world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
                filters.register_scope::<Entity>(world, &mut registry, ScopeLifetime::WhileVisible)
            })
        });
        world.resource_mut::<NextState<ServerState>>().set(ServerState::Running);
        let clients: Vec<_> = (0..players)
            .map(|_| (world.spawn(ConnectedClient { max_size: 1340 }).id(), HashSet::new()))
            .collect();
        app.update();
        let blank =
            || (Replicated, Position::default(), Heading::default(), Health::default(), Animation::default());
        let entities: Vec<Entity> = (0..entities).map(|_| app.world_mut().spawn(blank()).id()).collect();
        for (client, _) in &clients {
            let mut visibility =
                app.world_mut().get_mut::<ClientVisibility>(*client).context("no visibility")?;
            entities.iter().for_each(|&entity| visibility.set(entity, bit, false));
        }
        Ok(Self { app, bit, entities, clients, acks: Default::default(), tick: 0, mutations: 0 })
    }

    fn copy(&mut self, zone: &Zone) -> anyhow::Result<()> {
        let world = self.app.world_mut();
        let mut query = world.query::<Components>();
        for id in zone.world.entities() {
            let walker: Walker = zone.world.get(id).context("no walker")?;
            let (mut position, mut heading, mut health, mut animation) =
                query.get_mut(world, self.entities[id.index()])?;
            position.set_if_neq(Position(walker.position.map(|metres| (metres * 100.0).round() as u32)));
            heading.set_if_neq(Heading(walker.heading.to_degrees().round() as u16));
            health.set_if_neq(Health(walker.health));
            animation.set_if_neq(Animation(walker.animation));
        }
        for (number, (entity, old)) in self.clients.iter_mut().enumerate() {
            let new: HashSet<usize> = zone.replicator.view(client(number)).map(|id| id.index()).collect();
            let mut visibility = world.get_mut::<ClientVisibility>(*entity).context("no visibility")?;
            old.symmetric_difference(&new)
                .for_each(|index| visibility.set(self.entities[*index], self.bit, new.contains(index)));
            *old = new;
        }
        Ok(())
    }

    /// Returns how long its update took.
    fn tick(&mut self, zone: &Zone) -> anyhow::Result<Duration> {
        self.copy(zone)?;
        self.tick += 1;
        let mut messages = self.app.world_mut().resource_mut::<ServerMessages>();
        for (client, index) in self.acks[self.tick % 8].drain(..) {
            messages.insert_received(client, ClientChannel::MutationAcks, index.to_vec());
        }
        let started = Instant::now();
        self.app.update();
        let (elapsed, mut messages) =
            (started.elapsed(), self.app.world_mut().resource_mut::<ServerMessages>());
        for (client, _, bytes) in
            messages.drain_sent().filter(|sent| sent.1 == usize::from(ServerChannel::Mutations))
        {
            // A message's index follows its byte of flags.
            self.acks[(self.tick + round_trip(client.index_u32() as usize)) % 8]
                .push((client, [bytes[1], bytes[2]]));
            self.mutations += bytes.len();
        }
        Ok(elapsed)
    }
}

/// The nanoseconds for each entity update in Tickwire, and in bevy_replicon.
pub fn compare(players: usize, npcs: usize, side: f32) -> anyhow::Result<[f64; 2]> {
    let (mut own, mut mirror) = (Detached::new(players, npcs, side)?, Mirror::new(players + npcs, players)?);
    let mut round = || {
        let (mut times, mut updates) = ([Duration::ZERO; 2], 0);
        for _ in 0..VISITS.div_ceil(players * (players + npcs)) {
            let cost = own.run(1)?;
            times = [times[0] + cost.setting + cost.sending, times[1] + mirror.tick(&own.zone)?];
            updates += cost.updates;
        }
        let bytes = std::mem::take(&mut mirror.mutations) as u64;
        anyhow::ensure!(
            bytes > 4 * updates || mirror.tick == 1,
            "bevy_replicon has sent only {bytes} bytes for {updates} updates"
        );
        Ok(times.map(|time| time.as_secs_f64() * 1e9 / updates as f64))
    };
    // Until then its clients have acknowledged nothing.
    (0..7).try_for_each(|_| round().map(drop))?;
    crate::median_pair(round)
}
