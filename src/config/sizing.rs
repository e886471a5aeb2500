//! Derives the sizes of a shard's tables, and the defaults that depend on other settings.

use super::Config;
use crate::delivery::{CHANNELS, Capacity, Delivery, Uplink, reservation};
use crate::memory::{PAGE, PoolSize};

use crate::protocol::{AdmissionRules, AnyEndpoint, Protocol, Role, Settings, raknet};
use crate::time::SECOND;

const MIB: usize = 1 << 20;

impl Config {
    /// The same settings for a host with one connection.
    pub(crate) fn for_one_connection(self) -> Self {
        self.max_connections(1).shards(1).workers(1)
    }

    /// The connections are dealt out evenly.
    pub(crate) fn slots(&self, shard: usize) -> usize {
        self.max_connections / self.shards + usize::from(shard < self.max_connections % self.shards)
    }

    /// How many buffers the kernel has to receive into.
    pub(crate) fn receive_buffers(&self) -> usize {
        (2 * self.slots(0)).next_power_of_two().clamp(32, 256)
    }

    /// What one incoming message can need at a time.
    pub(super) fn largest_reassembly(&self) -> usize {
        let largest = self.rules.largest().min(self.rules.max_received_size);
        if self.wire.protocol == Protocol::RakNet { raknet::REASSEMBLY_FACTOR * largest } else { largest }
    }

    /// The least arena that can take in a message of `size` bytes.
    pub(super) fn arena_for(size: usize) -> usize {
        reservation(size).next_multiple_of(PAGE) + Uplink::ARENA_RESERVE
    }

    pub(crate) fn capacity(&self, shard: usize) -> Capacity {
        let slots = self.slots(shard);
        let small = self.small_pool.unwrap_or((slots * 8192).clamp(4 * MIB, 12 * MIB));
        let large = |largest: usize| {
            self.large_pool.unwrap_or((slots * 4 * MIB).min(16 * MIB).max(Self::arena_for(largest) + 2 * MIB))
        };
        Capacity {
            slots,
            workers: self.workers,
            messages: self
                .max_queued_messages
                .unwrap_or((32 * slots).clamp(32_768, 65_536).max(slots + slots / 8)),
            send_pool: PoolSize { small, large: large(self.rules.largest()) },
            receive_pool: PoolSize { small, large: large(self.largest_reassembly()) },
        }
    }

    pub(crate) fn settings_for(&self, role: &Role) -> Settings {
        // Only a native server can count on its clients to ping.
        let pings = matches!(role, Role::Dial(_)) || self.wire.protocol != Protocol::Native;
        let keep_alive = self.wire.keep_alive.or(pings.then_some((2 * SECOND).min(self.wire.timeout / 3)));
        Settings { keep_alive, ..self.wire.clone() }
    }

    pub(crate) fn admission_rules(&self) -> AdmissionRules {
        let spent_tokens = self.spent_tokens.unwrap_or((4 * self.max_connections).max(65_536));
        AdmissionRules { spent_tokens, ..self.admission.clone() }
    }

    /// What [`shards`](Self::shards) is set to.
    pub fn get_shards(&self) -> usize {
        self.shards
    }

    /// What [`max_connections`](Self::max_connections) is set to.
    pub fn get_max_connections(&self) -> usize {
        self.max_connections
    }

    /// What [`socket_buffer`](Self::socket_buffer) is set to.
    pub fn get_socket_buffer(&self) -> usize {
        self.socket_buffer
    }

    /// The largest message that `send` takes in this mode and on this channel.
    pub fn get_max_message_size(&self, delivery: impl Into<Delivery>) -> usize {
        let delivery: Delivery = delivery.into();
        if usize::from(delivery.channel()) < CHANNELS { self.rules.max_size(delivery.stream()) } else { 0 }
    }

    /// About how many bytes a server or a swarm with these settings allocates when it starts.
    /// It allocates nothing after that. Zero if the settings are not valid.
    pub fn memory_needed(&self) -> usize {
        // Sums of the records that each has in the various tables. A test holds them to the truth.
        const PER_SLOT: usize = 750;

        const PER_WORKER_SLOT: usize = 600;
        const PER_MESSAGE: usize = 440;
        const PER_SHARD: usize = 4 * MIB;
        let shard = |shard: usize| {
            let capacity @ Capacity { slots, workers, messages, send_pool, receive_pool } =
                self.capacity(shard);
            let pools = (workers * send_pool.small + receive_pool.small) / 16 * 17
                + workers * send_pool.large
                + receive_pool.large;
            slots
                * (PER_SLOT
                    + 4 * (self.rules.tracks_per_connection() + self.rules.keyed_tracks_per_connection()))
                + workers * messages * PER_MESSAGE
                + (workers - 1) * slots * PER_WORKER_SLOT
                + pools
                + AnyEndpoint::memory_needed(self.wire.protocol, &capacity)
                + self.receive_buffers() * (65 << 10)
                + PER_SHARD
        };
        self.validate().map_or(0, |()| (0..self.shards).map(shard).sum())
    }
}
