//! Hot restarts between the ticks, some of which meet a fault. No client may notice them.

use std::collections::BTreeMap;
use std::error::Error;

use fastrand::Rng;
use tickwire::replication::{Options, Replicator, World};
use tickwire::sim::{RestartFault, RestartStep};
use tickwire::{Config, ConnectionId, Event, GameState, Host, Restartable, Server};

use super::scene::schema;
use super::zone::{Game, Guest};
use super::{Clients, Cluster};

struct OldGame<'a>(&'a mut Game, &'a mut Clients);

impl Restartable for OldGame<'_> {
    fn event(&mut self, _: &mut Host, event: Event) {
        self.0.on_event(event, self.1);
    }

    fn save(&mut self, _: &Server, state: &mut GameState) {
        state.set_server(self.0.scene.world.save());
        for (&id, guest) in &self.0.guests {
            let view = self.0.scene.replicator.save_client(id).unwrap_or_default();
            state.set_connection(id, [&guest.to_bytes()[..], &view].concat());
        }
    }

    fn restore(&mut self, _: &mut Server, _: &mut GameState) -> Result<(), Box<dyn Error>> {
        unreachable!()
    }
}

struct NewGame {
    options: Options,
    restored: Option<(World, Replicator)>,
    guests: BTreeMap<ConnectionId, Guest>,
}

impl Restartable for NewGame {
    fn event(&mut self, _: &mut Host, _: Event) {
        unreachable!()
    }

    fn save(&mut self, _: &Server, _: &mut GameState) {
        unreachable!()
    }

    fn restore(&mut self, _: &mut Server, state: &mut GameState) -> Result<(), Box<dyn Error>> {
        let world = World::restore(schema(), self.options.clone(), state.server()).unwrap();
        let mut replicator = Replicator::new(&world);
        for (id, bytes) in state.connections() {
            let (guest, view) = bytes.split_first_chunk().unwrap();
            self.guests.insert(id, Guest::from_bytes(*guest));
            if !view.is_empty() {
                replicator.restore_client(&world, id, view).unwrap();
            }
        }
        self.restored = Some((world, replicator));
        Ok(())
    }
}

/// A fault after which one of the two processes still has the state.
fn draw_fault(rng: &mut Rng) -> Option<RestartFault> {
    let step = rng.choice(RestartStep::ALL).copied()?;
    match rng.u8(..6) {
        0 if step > RestartStep::Receive => Some(RestartFault::KillOld(step)),
        1 if step <= RestartStep::Commit => Some(RestartFault::KillNew(step)),
        2 => Some(RestartFault::StallNew(step)),
        _ => None,
    }
}

impl Cluster {
    pub(super) fn restart(&mut self, number: usize) {
        let (zone, fault, started) = (&mut self.zones[number], draw_fault(&mut self.rng), self.sim.now());
        fault.into_iter().for_each(|fault| self.sim.set_restart_fault(fault));
        // More slots would cut into the witness's reserve.
        let resizes = fault.is_none() && self.clients.witness.is_none() && self.rng.bool();
        let size = resizes.then(|| 2 * crate::choices::MAX_PLAYERS + self.rng.usize(..20));
        let config = size.into_iter().fold(zone.config.clone(), Config::max_connections);
        let mut new =
            NewGame { options: zone.game.scene.options.clone(), restored: None, guests: BTreeMap::new() };
        let old = &mut OldGame(&mut zone.game, &mut self.clients);
        match self.sim.hot_restart((&mut zone.server, &mut [], old), config.clone(), &mut new) {
            Ok(server) => {
                assert_eq!(new.guests.len(), zone.game.guests.len(), "a connection was not carried");
                (zone.game.scene.world, zone.game.scene.replicator) = new.restored.unwrap();
                (zone.server, zone.config, zone.game.guests) = (server, config, new.guests);
            }
            // Each slot has a reserve, so another number of them divides a full pool in another way.
            Err(error) if error.to_string().contains("too little room") => assert!(resizes, "{error}"),
            Err(error) => assert!(fault.is_some(), "{error}"),
        }
        if let Some(witness) = &mut self.clients.witness {
            witness.on_time_passed(self.sim.now() - started, true);
        }
    }
}
