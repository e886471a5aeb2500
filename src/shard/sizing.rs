//! Derives the sizes of a shard's tables and pools from the configuration.
//!
//! A shard has a small fixed part, each connection's state and reserve, and a surplus that they share.

use crate::base::memory::{PAGE, PoolSize, SMALLEST_BLOCK};
use crate::config::limits::{LARGE_POOL_RESERVE, RESERVE_PER_MESSAGE, min_large_pool, reassembly_size};
use crate::config::{Config, IoBackend};
use crate::io::{Batching, RECV_BUFFER_SIZE, XDP_CHUNK, XDP_SENDING_FRAMES};
use crate::protocol::AnyEndpoint;
use crate::queues::{Capacity, PoolCapacity, Reserve};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

const DEFAULT_RESERVE: usize = 4 * KIB;
/// An incoming message has only a cell in a queue, and a game reads a tick's worth of them at a time.
const RESERVE_PER_INCOMING_MESSAGE: usize = 128;

/// A default size, for shards of 64, of 1,024 and of 8,192 connections. Between those it grows evenly, and beyond
/// them it stays: many connections do not all peak at once. Small servers are kept lean, since a machine runs many.
struct Scaled {
    server: [usize; 3],
    /// A client has only one connection to fill its link with, and pays only for the pages that it uses.
    client: usize,
}

const SLOTS: [usize; 3] = [64, 1024, 8192];

// The surpluses. The large pools are never too small for the messages that are allowed.
const OUTGOING_MESSAGES: Scaled = Scaled { server: [768, 2560, 49_152], client: 32_768 };
const INCOMING_MESSAGES: Scaled = Scaled { server: [1536, 6144, 32_768], client: 32_768 };
const SMALL_SEND_POOL: Scaled = Scaled { server: [512 * KIB, 1280 * KIB, 16 * MIB], client: 6 * MIB };
const SMALL_RECEIVE_POOL: Scaled = Scaled { server: [448 * KIB, 640 * KIB, 8 * MIB], client: 4 * MIB };
const LARGE_SEND_POOL: Scaled = Scaled { server: [0, 2 * MIB, 24 * MIB], client: 4 * MIB };
const LARGE_RECEIVE_POOL: Scaled = Scaled { server: [0, 2 * MIB, 32 * MIB], client: 4 * MIB };
/// Beyond the smallest shards, a large pool holds a second message of up to this size beside the largest.
const SECOND_MESSAGE: usize = MIB;
/// The buffers that the kernel receives into, and the datagrams of one send: about what a batching window has.
const RECV_BUFFERS: Scaled = Scaled { server: [8, 32, 256], client: 32 };
/// With XDP a datagram waits in a frame, where it would otherwise wait in the socket's buffer.
const XDP_FRAMES: Scaled = Scaled { server: [1024, 4096, 8192], client: 0 };
const BATCH: Scaled = Scaled { server: [64, 256, 256], client: 256 };

// The terms of `memory_needed`. Each adds up the records that one unit has in the various tables, and
// `tests/allocations.rs` compares the sum with what is really allocated.

/// A connection's statistics, timer, ids, admission entries, and one worker's view of it.
const BYTES_PER_SLOT: usize = 2430;
/// Each further worker's table entry, command cells and event cells for a connection.
const BYTES_PER_WORKER_SLOT: usize = 730;
/// An outgoing message's record and lane, and its cells in the three queues.
const BYTES_PER_OUTGOING: usize = 300;
const BYTES_PER_INCOMING: usize = 48;
const BYTES_PER_PACKET: usize = 40;
const BYTES_PER_PIECE: usize = 28;
const BYTES_PER_HELD: usize = 90;
/// What does not grow: the outbox and the block list.
const BYTES_PER_SHARD: usize = 1000 * KIB;
/// A send pool has a four-byte reference count for each 64-byte block.
const SMALL_POOL_BYTES_PER_COUNT_BYTE: usize = 16;

impl Config {
    fn scaled(&self, size: &Scaled, slots: usize) -> usize {
        let (slots, step) = (slots.clamp(SLOTS[0], SLOTS[2]), usize::from(slots > SLOTS[1]));
        let growth = (size.server[step + 1] - size.server[step]) as u64 * (slots - SLOTS[step]) as u64;
        let on_server = size.server[step] + (growth / (SLOTS[step + 1] - SLOTS[step]) as u64) as usize;
        if self.is_client { size.client } else { on_server }
    }

    /// How many buffers the kernel has to receive into: a power of two.
    fn receive_buffers(&self) -> usize {
        self.scaled(&RECV_BUFFERS, self.slots(0)).next_power_of_two()
    }

    /// The interface, if a server is to try XDP on one.
    pub(crate) fn xdp_interface(&self) -> Option<&str> {
        self.interface.as_deref().filter(|_| matches!(self.io, IoBackend::Auto | IoBackend::Xdp))
    }

    /// How many frames a shard has for XDP to receive into: a power of two.
    pub(crate) fn xdp_frames(&self) -> usize {
        self.scaled(&XDP_FRAMES, self.slots(0)).next_power_of_two()
    }

    /// The buffers of a back end that moves up to `datagrams` datagrams at a time.
    pub(crate) fn batching(&self, datagrams: usize) -> Batching {
        Batching {
            datagrams: datagrams.min(self.scaled(&BATCH, self.slots(0))),
            largest_datagram: self.wire.largest_datagram(),
            buffers: self.receive_buffers(),
        }
    }

    /// The reserves take at most half of a total that has been set.
    fn reserve_of(&self, slots: usize, bytes: usize, per_message: usize) -> Reserve {
        let share = |total: Option<usize>| total.map_or(usize::MAX, |total| total / 2 / slots);
        let bytes = bytes.min(share(self.small_pool)) / SMALLEST_BLOCK * SMALLEST_BLOCK;
        let messages = (bytes / per_message).max(bytes.min(1)).min(share(self.max_queued_messages));
        Reserve { bytes: if messages == 0 { 0 } else { bytes }, messages }
    }

    /// The totals that have been set, and for the others the reserves and `surplus`.
    fn pool(&self, slots: usize, surplus: PoolCapacity) -> PoolCapacity {
        let PoolCapacity { messages, bytes, reserve, largest, spread } = surplus;
        let small = self.small_pool.unwrap_or((slots * reserve.bytes + bytes.small).next_multiple_of(PAGE));
        let large = self.large_pool.unwrap_or(bytes.large.next_multiple_of(PAGE));
        PoolCapacity {
            messages: self.max_queued_messages.unwrap_or(slots * reserve.messages + messages + spread),
            spread: if self.max_queued_messages.is_some() { 0 } else { spread },
            bytes: PoolSize { small: small / PAGE * PAGE, large: large / PAGE * PAGE },
            reserve,
            largest,
        }
    }

    fn least_large_pool(&self, slots: usize, largest: usize) -> usize {
        let second = if slots > SLOTS[0] { reassembly_size(SECOND_MESSAGE).min(largest) } else { 0 };
        largest.next_multiple_of(PAGE) + second.next_multiple_of(PAGE) + LARGE_POOL_RESERVE
    }

    fn send_pool(&self, slots: usize) -> PoolCapacity {
        let (largest, messages) = (self.rules.largest(), self.scaled(&OUTGOING_MESSAGES, slots));
        let large = self.scaled(&LARGE_SEND_POOL, slots).max(self.least_large_pool(slots, largest));
        self.pool(
            slots,
            PoolCapacity {
                messages,
                // A broadcast borrows a record for every connection, and cannot have the last of the surplus.
                spread: (slots + slots / 10).saturating_sub(messages),
                bytes: PoolSize { small: self.scaled(&SMALL_SEND_POOL, slots), large },
                reserve: self.reserve_of(slots, self.reserve.unwrap_or(DEFAULT_RESERVE), RESERVE_PER_MESSAGE),
                largest,
            },
        )
    }

    fn receive_pool(&self, slots: usize) -> PoolCapacity {
        let largest = reassembly_size(self.rules.largest().min(self.rules.max_received_size));
        let least =
            self.least_large_pool(slots, largest).max(min_large_pool(self.rules.largest_reassembly()));
        let large = self.scaled(&LARGE_RECEIVE_POOL, slots).max(least);
        let messages = self.scaled(&INCOMING_MESSAGES, slots);
        self.pool(
            slots,
            PoolCapacity {
                messages,
                spread: (slots / 2).saturating_sub(messages),
                bytes: PoolSize { small: self.scaled(&SMALL_RECEIVE_POOL, slots), large },
                reserve: self.reserve_of(
                    slots,
                    self.reserve.unwrap_or(DEFAULT_RESERVE) / 2,
                    RESERVE_PER_INCOMING_MESSAGE,
                ),
                largest,
            },
        )
    }

    pub(crate) fn capacity(&self, shard: usize) -> Capacity {
        let slots = self.slots(shard);
        Capacity {
            slots,
            workers: self.workers,
            has_requests: self.admission.needs_approval,
            send: self.send_pool(slots),
            receive: self.receive_pool(slots),
        }
    }

    /// About how many bytes a server or a swarm with these settings allocates when it starts.
    /// It allocates nothing after that. Zero if the settings are not valid.
    pub fn memory_needed(&self) -> usize {
        self.validate().map_or(0, |()| (0..self.shards).map(|shard| self.shard_memory(shard)).sum())
    }

    fn shard_memory(&self, shard: usize) -> usize {
        let capacity @ Capacity { slots, workers, send, receive, .. } = self.capacity(shard);
        let tracks = 2 * self.rules.keyed_tracks_per_connection();
        let per_slot = BYTES_PER_SLOT + tracks * size_of::<u32>() + (workers - 1) * BYTES_PER_WORKER_SLOT;
        let send_pool =
            send.bytes.small + send.bytes.small / SMALL_POOL_BYTES_PER_COUNT_BYTE + send.bytes.large;
        let event_queues = if workers > 1 { workers + 1 } else { 1 };
        slots * per_slot
            + workers * (send.messages * BYTES_PER_OUTGOING + send_pool)
            + event_queues * receive.messages * BYTES_PER_INCOMING
            + (receive.bytes.small + receive.bytes.large)
            + capacity.packets().total() * BYTES_PER_PACKET
            + capacity.pieces().total() * BYTES_PER_PIECE
            + capacity.held().total() * BYTES_PER_HELD
            + AnyEndpoint::memory_needed(self.wire.protocol, &capacity)
            + self.receive_buffers() * RECV_BUFFER_SIZE
            + self.xdp_interface().map_or(0, |_| (self.xdp_frames() + XDP_SENDING_FRAMES) * XDP_CHUNK)
            + BYTES_PER_SHARD
    }
}
