//! Derives the sizes of a shard's tables, and the defaults that depend on other settings.

use super::Config;
use crate::delivery::{Capacity, Delivery, Uplink, reservation};
use crate::memory::{PAGE, PoolSize};
use crate::protocol::native::KeyCache;
use crate::protocol::{AdmissionRules, AnyEndpoint, Settings};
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

    pub(super) fn largest_message(&self) -> usize {
        self.rules.channels.iter().flat_map(|channel| channel.max_sizes).max().unwrap_or(0)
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
            send_pool: PoolSize { small, large: large(self.largest_message()) },
            receive_pool: PoolSize {
                small,
                large: large(self.largest_message().min(self.rules.max_received_size)),
            },
        }
    }

    pub(crate) fn dialling_settings(&self) -> Settings {
        let keep_alive = self.wire.keep_alive.unwrap_or((2 * SECOND).min(self.wire.timeout / 3));
        Settings { keep_alive: Some(keep_alive), ..self.wire.clone() }
    }

    pub(crate) fn admission_rules(&self) -> AdmissionRules {
        let spent_tokens = self.spent_tokens.unwrap_or((4 * self.max_connections).max(65_536));
        AdmissionRules { spent_tokens, ..self.admission.clone() }
    }

    /// What [`shards`](Self::shards) is set to.
    pub fn shard_count(&self) -> usize {
        self.shards
    }

    /// What [`max_connections`](Self::max_connections) is set to.
    pub fn connection_limit(&self) -> usize {
        self.max_connections
    }

    /// What [`socket_buffer`](Self::socket_buffer) is set to.
    pub fn socket_buffer_size(&self) -> usize {
        self.socket_buffer
    }

    /// The largest message that `send` takes in this mode and on this channel.
    pub fn max_message_size(&self, delivery: Delivery) -> usize {
        let channel = self.rules.channels.get(usize::from(delivery.channel()));
        channel.map_or(0, |channel| channel.max_sizes[delivery.mode() as usize])
    }

    /// About how many bytes a server or a swarm with these settings allocates when it starts.
    /// It allocates nothing after that. Zero if the settings are not valid.
    pub fn memory_needed(&self) -> usize {
        // Sums of the records that each has in the various tables. A test holds them to the truth.
        const PER_SLOT: usize = AnyEndpoint::SLOT_SIZE + 850;

        const PER_WORKER_SLOT: usize = 600;
        const PER_MESSAGE: usize = 440;
        const PER_SHARD: usize = 4 * MIB;
        let shard = |shard: usize| {
            let Capacity { slots, workers, messages, send_pool, receive_pool } = self.capacity(shard);
            let pools = (workers * send_pool.small + receive_pool.small) / 16 * 17
                + workers * send_pool.large
                + receive_pool.large;
            slots
                * (PER_SLOT
                    + 4 * (self.rules.tracks_per_connection() + self.rules.keyed_tracks_per_connection()))
                + workers * messages * PER_MESSAGE
                + (workers - 1) * slots * PER_WORKER_SLOT
                + pools
                + KeyCache::memory_needed(slots)
                + self.receive_buffers() * (65 << 10)
                + PER_SHARD
        };
        self.validate().map_or(0, |()| (0..self.shards).map(shard).sum())
    }
}
