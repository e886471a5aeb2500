//! One run of a set of clients against a server, each on a core of its own.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::options::Options;
use crate::affinity::{CLIENT_CORE, SERVER_CORE};
use crate::apps::{App, Behaviour, Outcome, TICK_RATE};
use crate::job::{Job, Role};
use crate::libraries::Library;
use crate::process::Process;

#[derive(Clone, Copy)]
pub struct Trial {
    pub library: Library,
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
        Self { library, app: App::World, behaviour: Behaviour::Tick, clients, duration }
    }

    /// What a share of a core comes to for one client in one tick.
    pub fn micros_per_client_tick(&self, load: f64) -> f64 {
        1e6 * load / (self.clients as f64 * f64::from(TICK_RATE))
    }

    pub fn start_server(&self, connections: usize) -> anyhow::Result<(Process, SocketAddr)> {
        let Self { library, duration, .. } = *self;
        let mut server = Process::start(Job {
            library,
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
        let Self { library, duration, clients: connections, .. } = *self;
        Process::start(Job {
            library,
            role: Role::Connect(server, self.behaviour),
            connections,
            duration,
            core: CLIENT_CORE,
        })
    }

    pub fn run_against(&self, server: &Process, address: SocketAddr) -> anyhow::Result<Sample> {
        let mut clients = self.start_clients(address)?;
        clients.line()?;
        let [server_load, client_load] = loads([server, &clients], self.duration)?;
        Ok(Sample {
            server_load,
            client_load,
            server_bytes: server.resident_bytes()?,
            outcome: clients.outcome()?,
        })
    }

    pub fn run(&self) -> anyhow::Result<Sample> {
        let (server, address) = self.start_server(self.clients)?;
        self.run_against(&server, address)
    }
}

/// The share of a core that each process uses from now on. It stops a tick short of `duration`, so
/// that the clients are still there.
pub fn loads<const N: usize>(processes: [&Process; N], duration: Duration) -> anyhow::Result<[f64; N]> {
    let (before, start) = (processes.map(Process::cpu_time), Instant::now());
    std::thread::sleep(duration - Duration::from_secs(1) / TICK_RATE);
    let mut loads = [0.0; N];
    for ((load, process), before) in loads.iter_mut().zip(processes).zip(before) {
        *load = (process.cpu_time()? - before?).div_duration_f64(start.elapsed());
    }
    Ok(loads)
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
