//! The same run, with hot restarts between the ticks. No player may notice them.

use std::error::Error;

use tickwire::sim::{RestartFault, RestartStep};
use tickwire::{Config, Event, GameState, Host, Protocol, Restartable, Server};

use super::{Player, World, choices, on_server_event, run};
use crate::support::seeds::run_seeds;

struct OldGame<'a>(&'a mut [Player]);

impl Restartable for OldGame<'_> {
    fn event(&mut self, host: &mut Host, event: Event) {
        on_server_event(host, self.0, event);
    }

    fn save(&mut self, server: &Server, state: &mut GameState) {
        for (number, player) in self.0.iter().enumerate() {
            let id = player.at_server.filter(|id| server.connections().contains(id));
            id.into_iter().for_each(|id| state.set_connection(id, [number as u8]));
        }
    }

    fn restore(&mut self, _: &mut Server, _: &mut GameState) -> Result<(), Box<dyn Error>> {
        unreachable!()
    }
}

#[derive(Default)]
struct NewGame(GameState);

impl Restartable for NewGame {
    fn event(&mut self, _: &mut Host, _: Event) {
        unreachable!()
    }

    fn save(&mut self, _: &Server, _: &mut GameState) {
        unreachable!()
    }

    fn restore(&mut self, _: &mut Server, state: &mut GameState) -> Result<(), Box<dyn Error>> {
        self.0 = std::mem::take(state);
        Ok(())
    }
}

impl World {
    /// A fault after which one of the two processes still has the state.
    fn restart_fault(&mut self) -> Option<RestartFault> {
        let step = self.rng.choice(RestartStep::ALL).copied()?;
        match self.rng.u8(..6) {
            0 if step > RestartStep::Receive => Some(RestartFault::KillOld(step)),
            1 if step <= RestartStep::Commit => Some(RestartFault::KillNew(step)),
            2 => Some(RestartFault::StallNew(step)),
            _ => None,
        }
    }

    fn restart(&mut self) {
        let fault = self.restart_fault();
        fault.into_iter().for_each(|fault| self.sim.set_restart_fault(fault));
        let size = (fault.is_none() && self.rng.bool()).then(|| choices::MAX_PLAYERS + self.rng.usize(..20));
        let config = size.into_iter().fold(self.config.clone(), Config::max_connections);
        let (mut old, mut new) = (OldGame(&mut self.players), NewGame::default());
        let for_server = config.clone().require_approval(self.requires_approval);
        match self.sim.hot_restart((&mut self.server, &mut [], &mut old), for_server, &mut new) {
            Ok(server) => (self.server, self.config) = (server, config),
            // Each slot has a reserve, so another number of them divides a full pool in another way.
            Err(error) if size.is_some() && error.to_string().contains("too little room") => return,
            Err(error) => return assert!(fault.is_some(), "{error}"),
        }
        for (number, player) in self.players.iter_mut().enumerate() {
            player.at_server = player.at_server.and_then(|id| new.0.new_id(id));
            let own = new.0.connections().find(|&(_, bytes)| bytes == [number as u8]);
            assert_eq!(own.map(|(id, _)| id), player.at_server);
        }
    }
}

#[test]
fn they_hold_through_hot_restarts() {
    let restart_sometimes = |world: &mut World| {
        if world.rng.u8(..15) == 0 {
            world.restart();
        }
    };
    run_seeds("0..200", &[], |seed| run(seed, Protocol::Native, restart_sometimes) as u64);
}
