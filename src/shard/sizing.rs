//! Derives the sizes of a shard's tables and pools from the configuration.

use crate::base::memory::PoolSize;
use crate::config::Config;
use crate::config::limits::min_large_pool;
use crate::io::{Batching, RECV_BUFFER_SIZE};
use crate::protocol::AnyEndpoint;
use crate::queues::Capacity;

const MIB: usize = 1 << 20;

/// A default size that grows with a shard's connections, between two bounds. The lower bound lets one
/// connection fill a fast link. The upper one holds because many connections do not all peak at once.
struct Scaled {
    per_slot: usize,
    min: usize,
    max: usize,
}

impl Scaled {
    fn for_slots(&self, slots: usize) -> usize {
        slots.saturating_mul(self.per_slot).clamp(self.min, self.max)
    }
}

/// A second of messages at 30 Hz for each connection.
const MESSAGES: Scaled = Scaled { per_slot: 32, min: 32_768, max: 65_536 };
/// Those messages at 256 bytes each.
const SMALL_POOL: Scaled = Scaled { per_slot: 8192, min: 4 * MIB, max: 12 * MIB };
/// One connection's offer window, for up to four transfers at full speed.
const LARGE_POOL: Scaled = Scaled { per_slot: 4 * MIB, min: 4 * MIB, max: 16 * MIB };
/// What the large pool has beyond the largest message, so that other messages pass while it is in transit.
const LARGE_POOL_SLACK: usize = 2 * MIB;
/// The buffers that the kernel receives into: a message and an ack from each connection, up to one batch.
const RECV_BUFFERS: Scaled = Scaled { per_slot: 2, min: 32, max: 256 };

// The terms of `memory_needed`. Each adds up the records that one unit has in the various tables, and
// `tests/allocations.rs` compares the sum with what is really allocated.

/// A connection's statistics, timer, packets in flight, admission entries, and one worker's view of it.
const BYTES_PER_SLOT: usize = 1030;
/// Each further worker's table entry, command cells and event cells for a connection.
const BYTES_PER_WORKER_SLOT: usize = 730;
/// A message's send record, stream and pieces, and its cells in the three queues.
const BYTES_PER_MESSAGE: usize = 440;
/// What does not grow: the outbox, the handshake queue, the block list and the key cache.
const BYTES_PER_SHARD: usize = 4 * MIB;
/// A small pool has a four-byte reference count for each 64-byte block.
const SMALL_POOL_BYTES_PER_COUNT_BYTE: usize = 16;

impl Config {
    /// How many buffers the kernel has to receive into: a power of two.
    fn receive_buffers(&self) -> usize {
        RECV_BUFFERS.for_slots(self.slots(0)).next_power_of_two()
    }

    /// The buffers of a back end that moves `datagrams` datagrams at a time.
    pub(crate) fn batching(&self, datagrams: usize) -> Batching {
        Batching {
            datagrams,
            largest_datagram: self.wire.largest_datagram(),
            buffers: self.receive_buffers(),
        }
    }

    pub(crate) fn capacity(&self, shard: usize) -> Capacity {
        let slots = self.slots(shard);
        // A broadcast needs a record for every connection, and an eighth more keeps it within its fair share.
        let messages = MESSAGES.for_slots(slots).max(slots + slots / 8);
        let pool_for = |largest: usize| PoolSize {
            small: self.small_pool.unwrap_or(SMALL_POOL.for_slots(slots)),
            large: self
                .large_pool
                .unwrap_or(LARGE_POOL.for_slots(slots).max(min_large_pool(largest) + LARGE_POOL_SLACK)),
        };
        Capacity {
            slots,
            workers: self.workers,
            messages: self.max_queued_messages.unwrap_or(messages),
            send_pool: pool_for(self.rules.largest()),
            receive_pool: pool_for(self.rules.largest_reassembly()),
        }
    }

    /// About how many bytes a server or a swarm with these settings allocates when it starts.
    /// It allocates nothing after that. Zero if the settings are not valid.
    pub fn memory_needed(&self) -> usize {
        self.validate().map_or(0, |()| (0..self.shards).map(|shard| self.shard_memory(shard)).sum())
    }

    fn shard_memory(&self, shard: usize) -> usize {
        let capacity @ Capacity { slots, workers, messages, send_pool, receive_pool } = self.capacity(shard);
        let tracks = self.rules.tracks_per_connection() + self.rules.keyed_tracks_per_connection();
        let per_slot = BYTES_PER_SLOT + tracks * size_of::<u32>() + (workers - 1) * BYTES_PER_WORKER_SLOT;
        let small_pools = workers * send_pool.small + receive_pool.small;
        let large_pools = workers * send_pool.large + receive_pool.large;
        slots * per_slot
            + workers * messages * BYTES_PER_MESSAGE
            + (small_pools + small_pools / SMALL_POOL_BYTES_PER_COUNT_BYTE + large_pools)
            + AnyEndpoint::memory_needed(self.wire.protocol, &capacity)
            + self.receive_buffers() * RECV_BUFFER_SIZE
            + BYTES_PER_SHARD
    }
}
