//! Builds a shard from a configuration. All of its allocation happens here.

use std::sync::Arc;

use super::Shard;
use super::event_loop::EventLoop;
use crate::base::memory::Preallocator;
use crate::base::time::{Micros, SECOND};
use crate::base::{Error, Protocol};
use crate::config::{Config, DeliveryRules, WireConfig};
use crate::delivery::Context;
use crate::protocol::{Admission, AnyEndpoint, EndpointState, Instance, Role};
use crate::queues::{self, GameQueues, ShardQueues};
use crate::security::{Entropy, KeyLog, ServerKey};

const DEFAULT_KEEP_ALIVE: Micros = 2 * SECOND;

/// What a server takes from the one that it replaces in a hot restart.
pub(crate) struct Identity {
    pub key: ServerKey,
    pub instance: Option<Instance>,
    pub hash_secret: [u8; 16],
}

/// What the shards of a server share.
pub(crate) fn new_admission(
    config: &Config,
    instance: Instance,
    entropy: &mut Entropy,
    memory: &mut Preallocator,
) -> Result<Arc<Admission>, Error> {
    let key = config.server_key.clone().or_else(|| entropy.bytes().map(ServerKey::from_bytes));
    let (Some(key), Some(cookies), Some(hashes)) = (key, entropy.bytes(), entropy.bytes()) else {
        return Err(Error::no_randomness());
    };
    let instance = config.server_key.is_some().then_some(instance);
    admission_of(config, Identity { key, instance, hash_secret: hashes }, cookies, memory)
}

pub(crate) fn admission_of(
    config: &Config,
    Identity { key, instance, hash_secret }: Identity,
    cookie_secret: [u8; 16],
    memory: &mut Preallocator,
) -> Result<Arc<Admission>, Error> {
    let slots: Vec<usize> = (0..config.shards).map(|shard| config.slots(shard)).collect();
    let (rules, secrets) = (config.admission_rules(), [cookie_secret, hash_secret]);
    Ok(Arc::new(Admission::new(rules, (key, instance), secrets, &slots, memory)?))
}

/// Adds the default keep-alive. A native server has none, because it can count on its clients to ping.
fn wire_config(config: &WireConfig, role: &Role) -> WireConfig {
    let pings = matches!(role, Role::Dial(_)) || config.protocol != Protocol::Native;
    let default = DEFAULT_KEEP_ALIVE.min(WireConfig::keep_alive_for(config.timeout));
    let (keep_alive, timeout) =
        (config.keep_alive.or(pings.then_some(default)), config.timeout.max(WireConfig::MIN_TIMEOUT));
    WireConfig { keep_alive, timeout, ..config.clone() }
}

impl EventLoop {
    /// Shard number `index` of a valid configuration, and each worker's ends of its queues.
    pub fn build(
        config: &Config,
        index: usize,
        role: Role,
        (mut entropy, key_log): (Entropy, Option<Box<dyn KeyLog>>),
        memory: &mut Preallocator,
    ) -> Result<(Self, Vec<GameQueues>), Error> {
        let capacity = config.capacity(index);
        let hash_secret = entropy.u64().ok_or_else(Error::no_randomness)?;
        let (ShardQueues { commands, events, completions, stats }, game_queues) =
            queues::open(capacity, index, config.first_index(index), memory)?;
        let idle_gap =
            WireConfig::keep_alive_for(config.wire.timeout).max(config.wire.keep_alive.unwrap_or(0));
        let rules = DeliveryRules { idle_gap: idle_gap.max(DEFAULT_KEEP_ALIVE), ..config.rules.clone() };
        let cx = Context::new(rules, (events, completions, stats), hash_secret, memory)?;
        let state = EndpointState {
            cx,
            config: wire_config(&config.wire, &role),
            entropy,
            key_log,
            store: (),
            unix_time: 0,
        };
        let endpoint = AnyEndpoint::new(state, index as u8, role, hash_secret, memory)?;
        let shard = Shard { endpoint, commands, commands_left: memory.filled(capacity.slots, || 0)? };
        Ok((Self::new(shard), game_queues))
    }
}
