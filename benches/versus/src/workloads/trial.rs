//! One run of a set of clients against a server, each on a core of its own.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::options::Options;
use crate::affinity::{CLIENT_CORE, SERVER_CORE};
use crate::apps::{App, Behaviour, Outcome, TICK_RATE};
use crate::job::{Job, Role};
use crate::libraries::Library;
use crate::process::{Process, cpu_time};
use crate::veth::{Link, Veth};

#[derive(Clone, Copy)]
pub struct Trial {
    pub library: Library,
    pub link: Link,
    pub app: App,
    pub behaviour: Behaviour,
    pub clients: usize,
    pub duration: Duration,
}

pub struct Sample {
    /// The share of a core that each process used.
    pub server_load: f64,
    pub client_load: f64,
    pub server_bytes: u64,
    pub outcome: Outcome,
}

impl Trial {
    pub fn tick(library: Library, clients: usize, duration: Duration) -> Self {
        Self { library, link: Link::Loopback, app: App::World, behaviour: Behaviour::Tick, clients, duration }
    }

    pub fn echo(library: Library, (clients, behaviour): (usize, Behaviour), duration: Duration) -> Self {
        Self { app: App::Echo, behaviour, ..Self::tick(library, clients, duration) }
    }

    pub fn over_veth(self) -> Self {
        Self { link: Link::Veth(std::process::id()), ..self }
    }

    /// What a share of a core comes to for one client in one tick.
    pub fn micros_per_client_tick(&self, load: f64) -> f64 {
        1e6 * load / (self.clients as f64 * f64::from(TICK_RATE))
    }

    pub fn start_server(&self, connections: usize) -> anyhow::Result<(Process, SocketAddr)> {
        let Self { library, link, duration, .. } = *self;
        let mut server = Process::start(Job {
            library,
            link,
            role: Role::Serve(self.app),
            connections,
            duration,
            core: SERVER_CORE,
        })?;
        let address = server.address()?;
        Ok((server, address))
    }

    /// They print a line once they have connected and warmed up.
    pub fn start_clients(&self, server: SocketAddr) -> anyhow::Result<Process> {
        let Self { library, link, duration, clients: connections, .. } = *self;
        Process::start(Job {
            library,
            link,
            role: Role::Connect(server, self.behaviour),
            connections,
            duration,
            core: CLIENT_CORE,
        })
    }

    pub fn run_against(&self, server: &Process, address: SocketAddr) -> anyhow::Result<Sample> {
        self.run_with(server, address, &[])
    }

    /// `receivers` are the kernel's threads that work for the server and for the clients, if it has any.
    fn run_with(&self, server: &Process, address: SocketAddr, receivers: &[Pid]) -> anyhow::Result<Sample> {
        let mut clients = self.start_clients(address)?;
        clients.line()?;
        let loads = loads(&[&[server.id(), clients.id()], receivers].concat(), self.duration)?;
        let [server_load, client_load] = [0, 1].map(|end| loads[end..].iter().step_by(2).sum());
        Ok(Sample {
            server_load,
            client_load,
            server_bytes: server.resident_bytes()?,
            outcome: clients.outcome()?,
        })
    }

    pub fn run(&self) -> anyhow::Result<Sample> {
        let veth = (self.link != Link::Loopback).then(Veth::up).transpose()?;
        let (server, address) = self.start_server(self.clients)?;
        self.run_with(&server, address, veth.as_ref().map_or(&[], |veth| &veth.receivers))
    }
}

/// The share of a core that each process uses from now on. It stops a tick short of `duration`, so
/// that the clients are still there.
pub fn loads(processes: &[Pid], duration: Duration) -> anyhow::Result<Vec<f64>> {
    let times = || processes.iter().copied().map(cpu_time).collect::<Result<Vec<_>, _>>();
    let (before, start) = (times()?, Instant::now());
    std::thread::sleep(duration - Duration::from_secs(1) / TICK_RATE);
    let (after, elapsed) = (times()?, start.elapsed());
    Ok(after
        .into_iter()
        .zip(before)
        .map(|(after, before)| (after - before).div_duration_f64(elapsed))
        .collect())
}

/// Runs each trial once in every round, so that drift affects all alike.
pub fn interleave(trials: &[Trial], options: &Options) -> anyhow::Result<Vec<Vec<Sample>>> {
    let mut samples: Vec<Vec<Sample>> = trials.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.rounds {
        for (trial, samples) in trials.iter().zip(&mut samples) {
            samples.push(trial.run().map_err(|error| error.context(trial.library.to_string()))?);
        }
    }
    Ok(samples)
}
