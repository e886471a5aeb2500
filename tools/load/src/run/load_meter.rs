//! Measures how hard the generator itself works during the stages.

use std::time::Duration;

use tickwire::{Counter, DenyReason, DisconnectReason, Metrics, Resource};

use super::network::{LinkUsage, Network};
use super::swarm_runner::SwarmRunner;
use crate::report::GeneratorLoad;

const SOURCE_LIMIT: &str = "the server allows no more connections from its address; raise `max_connections_per_source` there, or add generators";
/// The last quarter of a large pool is only lent for a short time, so this much is as good as full.
const FULL_POOL: f64 = 0.7;

fn shards(runners: &[SwarmRunner]) -> Vec<Metrics> {
    runners.iter().flat_map(|runner| runner.swarm.monitor().shards().collect::<Vec<_>>()).collect()
}

fn links(runners: &[SwarmRunner], network: &dyn Network) -> LinkUsage {
    network.link_usage(&runners.iter().map(|runner| runner.id).collect::<Vec<_>>())
}

/// The readings at the start of the first stage, and the samples since.
#[derive(Default)]
pub struct LoadMeter {
    shards: Vec<Metrics>,
    links: LinkUsage,
    samples: u32,
    full_samples: u32,
}

impl LoadMeter {
    pub fn start(runners: &[SwarmRunner], network: &dyn Network) -> Self {
        Self { shards: shards(runners), links: links(runners, network), ..Self::default() }
    }

    pub fn sample(&mut self, runners: &[SwarmRunner]) {
        let pool = Resource::LargeReceivePool;
        let is_full = |shard: &Metrics| shard.used(pool) as f64 > FULL_POOL * shard.capacity(pool) as f64;
        self.samples += 1;
        self.full_samples += u32::from(shards(runners).iter().any(is_full));
    }

    /// `idle` is how much of the `elapsed` time the bots' thread has waited.
    pub fn finish(
        &self,
        runners: &[SwarmRunner],
        network: &dyn Network,
        elapsed: Duration,
        idle: Duration,
    ) -> GeneratorLoad {
        let (shards, links) = (shards(runners), links(runners, network));
        let growth = |counter: Counter| {
            shards
                .iter()
                .zip(&self.shards)
                .map(move |(now, then)| now.counters().get(counter) - then.counters().get(counter))
        };
        let share =
            |busy: Option<Duration>| busy.unwrap_or_default().as_secs_f64() / elapsed.as_secs_f64().max(1e-3);
        GeneratorLoad {
            busiest_shard: share(growth(Counter::BusyMicroseconds).max().map(Duration::from_micros)),
            kernel_drops: growth(Counter::DroppedByKernel).sum(),
            bot_thread: share(elapsed.checked_sub(idle)),
            busiest_relay: share(
                links.busy.iter().zip(&self.links.busy).map(|(now, then)| *now - *then).max(),
            ),
            pool_full: f64::from(self.full_samples) / f64::from(self.samples.max(1)),
            ..GeneratorLoad::default()
        }
    }
}

/// A limit that the generator has run into at any time.
pub fn limit_reached(runners: &[SwarmRunner], network: &dyn Network) -> Option<String> {
    let denial = DisconnectReason::Denied(DenyReason::SourceLimit);
    let is_denied = runners.iter().any(|runner| runner.drops.contains_key(&denial));
    links(runners, network).failure.or(is_denied.then(|| SOURCE_LIMIT.to_owned()))
}
