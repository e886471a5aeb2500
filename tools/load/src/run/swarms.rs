//! Opens as few swarms as can run a generator's clients, so that a group or a server costs no pools of its own.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use tickwire::{Config, Pinning, find_server, server_addresses};

use super::network::{Network, Route, SwarmKey};
use super::swarm_runner::SwarmRunner;
use crate::cohort::Cohort;
use crate::error::{Error, invalid};
use crate::group::LARGEST_SMALL_MESSAGE;
use crate::load_test::LoadTest;

const MIB: usize = 1 << 20;

/// Sizes the queues and pools for twice the messages that are known to be in flight, so that the generator
/// is not the bottleneck.
fn size_pools(config: Config, cohorts: &[Cohort]) -> Config {
    let shards = config.shard_count().max(1);
    let total = |cost: fn(usize) -> usize| {
        let of_cohort = |cohort: &Cohort| {
            let each = cohort.group.in_flight().iter().map(|&(count, size)| count.saturating_mul(cost(size)));
            each.fold(0, usize::saturating_add).saturating_mul(2 * cohort.clients.len())
        };
        cohorts.iter().map(of_cohort).fold(0, usize::saturating_add).div_ceil(shards)
    };
    let small = total(|size| if size <= LARGEST_SMALL_MESSAGE { size.max(256) } else { 0 });
    let large = total(|size| if size <= LARGEST_SMALL_MESSAGE { 0 } else { size });
    match total(|_| 1) {
        0 => config,
        messages => config
            .max_queued_messages(messages.clamp(1 << 16, 1 << 20))
            .small_message_pool(small.clamp(4 * MIB, 256 * MIB))
            .large_message_pool(large.clamp(4 * MIB, 256 * MIB)),
    }
}

/// What every swarm of one run has in common.
pub struct SwarmOpener<'a> {
    pub test: &'a LoadTest,
    servers: Vec<SocketAddr>,
    pub seed: u64,
}

impl<'a> SwarmOpener<'a> {
    pub fn new(test: &'a LoadTest, network: &dyn Network) -> Result<Self, Error> {
        let resolve = |name: &String| {
            let found = if network.is_real() {
                find_server(name, &test.config)
            } else {
                server_addresses(name).map(|addresses| addresses[0])
            };
            found.map_err(|problem| invalid(format_args!("{name}: {problem}")))
        };
        let servers = test.servers.iter().map(resolve).collect::<Result<_, _>>()?;
        Ok(Self { test, servers, seed: test.seed.unwrap_or_else(|| network.seed()) })
    }

    fn route(&self, cohort: &Cohort) -> Route {
        Route { server: self.servers[cohort.server], links: cohort.group.links.clone() }
    }

    pub fn open(
        &self,
        cohorts: Vec<Cohort>,
        config: &Config,
        network: &mut dyn Network,
    ) -> Result<Vec<SwarmRunner>, Error> {
        let (mut by_key, mut linked) = (BTreeMap::<SwarmKey, Vec<Cohort>>::new(), 0);
        for mut cohort in cohorts {
            cohort.group.login.get_or_insert_with(|| self.test.login.clone());
            let key = network.swarm_key(&self.route(&cohort), linked % self.test.shards.max(1));
            linked += usize::from(cohort.group.links.is_some());
            by_key.entry(key).or_default().push(cohort);
        }
        // Each swarm would take the same cores.
        let config = if by_key.len() > 1 { config.clone().pinning(Pinning::Off) } else { config.clone() };
        by_key
            .into_iter()
            .map(|(key, cohorts)| self.open_one(key, cohorts, config.clone(), network))
            .collect()
    }

    fn open_one(
        &self,
        key: SwarmKey,
        cohorts: Vec<Cohort>,
        config: Config,
        network: &mut dyn Network,
    ) -> Result<SwarmRunner, Error> {
        let clients: usize = cohorts.iter().map(|cohort| cohort.clients.len()).sum();
        // A relay has one thread, which is busy long before one shard is.
        let is_lone = matches!(key, SwarmKey::Relayed(_)) || !network.is_real();
        let shards = self.test.shards.min(if is_lone { 1 } else { clients });
        let mut config = size_pools(config.max_connections(clients).shards(shards), &cohorts);
        if let Some(bytes) = self.test.large_message_pool {
            config = config.large_message_pool(bytes);
        }
        let routes = cohorts.iter().map(|cohort| self.route(cohort)).collect();
        let (id, swarm) =
            network.open(routes, config, self.seed ^ (cohorts[0].clients[0] as u64).rotate_right(24))?;
        Ok(SwarmRunner::new(id, swarm, cohorts, &self.servers, self.seed))
    }
}
