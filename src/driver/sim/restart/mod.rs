//! A hot restart in the simulator. It runs the real exchange, with the two processes taking their steps in turn.

mod pipe;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use pipe::Pipe;

use super::Simulator;
use super::node::{Node, VirtualClock};
use crate::base::memory::Preallocator;
use crate::base::{Error, Protocol};
use crate::config::Config;
use crate::driver::restart::{self, Description, Message, NewProcess, OldProcess};
use crate::host::{Restartable, Server, Worker};
use crate::protocol::Role;

const STEP_TIME: Duration = Duration::from_millis(10);

/// A step of a hot restart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RestartStep {
    /// The old process describes itself, and passes its sockets.
    Offer,
    /// The new one checks its settings, and builds its shards.
    Build,
    /// The old one stops its shards, and sends its state.
    Pause,
    /// The new one reads that.
    Receive,
    /// It restores its shards and its game.
    Restore,
    /// It takes the right to send.
    Commit,
    /// The old one learns the outcome, and ends or serves on.
    Conclude,
    /// The new one starts its shards.
    Serve,
}

impl RestartStep {
    /// In order.
    pub const ALL: &'static [Self] = &[
        Self::Offer,
        Self::Build,
        Self::Pause,
        Self::Receive,
        Self::Restore,
        Self::Commit,
        Self::Conclude,
        Self::Serve,
    ];

    fn is_the_old_ones(self) -> bool {
        matches!(self, Self::Offer | Self::Pause | Self::Conclude)
    }
}

/// Something that befalls a hot restart just before one of its steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestartFault {
    /// The old process is killed.
    KillOld(RestartStep),
    /// The new process is killed.
    KillNew(RestartStep),
    /// The new process stands still until the old one has stopped waiting for it, and then goes on.
    StallNew(RestartStep),
}

struct Old<'a, G> {
    /// `None` once it is done with the restart, or dead.
    process: Option<OldProcess<Pipe>>,
    server: &'a mut Server,
    workers: &'a mut [Worker],
    game: &'a mut G,
    sent: Result<(), Error>,
    serves_on: bool,
}

struct New<'a, G> {
    process: NewProcess<Pipe>,
    config: Config,
    game: &'a mut G,
    built: Option<(Node, Server)>,
    state: Option<Message>,
}

impl Simulator {
    /// Has the next [`hot_restart`](Self::hot_restart) meet this fault.
    pub fn set_restart_fault(&mut self, fault: RestartFault) {
        self.restart_fault = Some(fault);
    }

    /// Replaces a server with one that has these settings, as [`HotRestart`](crate::HotRestart) does between two processes.
    /// `workers` are those that have been taken from the old server. Clients meet a pause of 50 ms.
    ///
    /// After an error the old server serves on, unless it has been killed, or the new one was killed after its commit.
    pub fn hot_restart(
        &mut self,
        (server, workers, old_game): (&mut Server, &mut [Worker], &mut impl Restartable),
        config: Config,
        new_game: &mut impl Restartable,
    ) -> Result<Server, Error> {
        let (address, fault, (old_end, new_end)) =
            (server.local_addr(), self.restart_fault.take(), Pipe::pair());
        self.node_at(address)?;
        let process = Some(OldProcess(old_end));
        let mut old = Old { process, server, workers, game: old_game, sent: Ok(()), serves_on: true };
        let mut new =
            Ok(New { process: NewProcess(new_end), config, game: new_game, built: None, state: None });
        let mut steps: Vec<RestartStep> = RestartStep::ALL.to_vec();
        if let Some(RestartFault::StallNew(first)) = fault {
            steps.sort_by_key(|&step| !step.is_the_old_ones() && step >= first);
        }
        for step in steps {
            match fault {
                Some(RestartFault::KillOld(at)) if at == step => {
                    (old.process, old.serves_on) = (None, false);
                    self.freeze(address, true);
                }
                Some(RestartFault::KillNew(at)) if at == step => {
                    new = Err(Error::Restart("the new process has been killed".to_owned()))
                }
                _ => {}
            }
            if step.is_the_old_ones() {
                self.take_old_step(step, &mut old);
            } else {
                new = new.and_then(|mut new| match self.take_new_step(step, address, &mut new) {
                    Ok(()) => Ok(new),
                    Err(error) => Err(new.process.refuse(error)),
                });
            }
            self.advance(STEP_TIME);
        }
        self.finish_restart(address, old.serves_on, new.map(|new| new.built))
    }

    fn node_at(&mut self, address: SocketAddr) -> Result<&mut Node, Error> {
        let node = self.nodes.iter_mut().find(|node| node.address == address);
        node.ok_or_else(|| Error::Restart(format!("there is no server at {address}")))
    }

    fn take_old_step(&mut self, step: RestartStep, old: &mut Old<impl Restartable>) {
        let (address, unix_time) = (old.server.local_addr(), self.unix_time());
        let node = self.nodes.iter_mut().find(|node| node.address == address);
        let (Some(mut process), Some(node)) = (old.process.take(), node) else { return };
        node.clock.unix_time = unix_time;
        let outcome = match step {
            RestartStep::Offer => {
                let describe =
                    |admission| Description::of(old.server.config(), admission, address, 0).encode();
                process.offer(
                    node.event_loop.admission().as_deref().map(describe).unwrap_or_default(),
                    Vec::new(),
                )
            }
            RestartStep::Pause => process.await_ready().and_then(|()| {
                node.run(&mut self.network);
                node.frozen = true;
                let shards = (std::slice::from_mut(&mut node.event_loop), &node.clock);
                let state = restart::save(shards, (old.server, old.workers), old.game)?;
                old.sent = process.send_state(state, Duration::ZERO);
                Ok(())
            }),
            _ => {
                old.serves_on = process
                    .await_commit(std::mem::replace(&mut old.sent, Ok(())), || Duration::ZERO)
                    .is_err();
                node.frozen = !old.serves_on;
                if !old.serves_on && old.server.protocol() != Protocol::Native {
                    node.shut_down(&mut self.network);
                }
                return;
            }
        };
        match outcome {
            Ok(()) => old.process = Some(process),
            Err(error) => (_, node.frozen) = (process.refuse(error), false),
        }
    }

    fn take_new_step(
        &mut self,
        step: RestartStep,
        address: SocketAddr,
        new: &mut New<impl Restartable>,
    ) -> Result<(), Error> {
        match (step, &mut new.built, new.state.take()) {
            (RestartStep::Build, ..) => {
                let old = Description::decode(&new.process.await_offer()?.body)?;
                let clock = self.node_at(address)?.clock.clone();
                new.built = Some(self.build_successor(&old, new.config.clone(), clock)?);
                new.process.say_ready()
            }
            (RestartStep::Receive, ..) => new.process.await_state().map(|state| new.state = Some(state)),
            (RestartStep::Restore, Some((node, server)), Some(state)) => {
                node.clock.unix_time = self.unix_time();
                let shards = (std::slice::from_mut(&mut node.event_loop), &node.clock);
                restart::restore((&state.body, state.descriptors), shards, server, new.game).map(drop)
            }
            (RestartStep::Commit, ..) => new.process.commit(),
            _ => Ok(()),
        }
    }

    fn build_successor(
        &mut self,
        old: &Description,
        config: Config,
        clock: VirtualClock,
    ) -> Result<(Node, Server), Error> {
        let (config, address) = (Self::check(config)?, old.address);
        old.check(address, &config)?;
        let instance = self.instance(address, &config);
        let admission =
            old.admission((&config, instance), &mut self.entropy(), &mut Preallocator::on_demand())?;
        let public_key = admission.key.public_key();
        let (node, hosts) = self.build((address, 1, clock), Role::Listen(admission), &config)?;
        Ok((node, Server::new(hosts, address, public_key, None)))
    }

    /// The socket, with what waits in it, lasts as long as either process does.
    fn finish_restart(
        &mut self,
        address: SocketAddr,
        old_serves_on: bool,
        new: Result<Option<(Node, Server)>, Error>,
    ) -> Result<Server, Error> {
        match new.and_then(|built| built.ok_or(Error::NotConnected)) {
            Ok(_) if old_serves_on => Err(Error::Restart("both processes have the right to send".to_owned())),
            Ok((node, server)) => {
                let old = self.node_at(address)?;
                *old = Node { arrived: std::mem::take(&mut old.arrived), ..node };
                Ok(server)
            }
            Err(error) => {
                self.nodes.retain(|node| old_serves_on || node.address != address);
                Err(error)
            }
        }
    }
}
