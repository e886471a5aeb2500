//! All that the connections of one shard share.

use std::sync::Arc;

use super::Claim;
use super::overload::Overload;
use super::pressure::Pressure;
use super::records::incoming::ReceiveStore;
use super::records::outgoing::SendStore;
use super::records::packet::SentPacket;
use super::records::quota::Quota;
use crate::base::memory::{OutOfMemory, PAGE, Preallocator, Slab, prefetch};
use crate::base::time::Micros;
use crate::base::{Counter, Delivery, MessageInfo, Slot, StreamId};
use crate::config::DeliveryRules;
use crate::queues::{
    BufferClass, CompletionSender, ConnectionStats, Direction, EventSender, RecvBuffer, SharedStats,
};

pub(crate) struct Context {
    pub now: Micros,
    /// When the datagram in hand arrived.
    pub arrived_at: Micros,
    pub rules: DeliveryRules,
    pub events: EventSender,
    pub completions: CompletionSender,
    pub stats: Arc<SharedStats>,
    pub outgoing: SendStore,
    pub incoming: ReceiveStore,
    pub packets: Slab<SentPacket>,
    pub packet_quota: Quota,
    pub pressure: Pressure,
    pub overload: Overload,
    pub slots: usize,
    /// The game's tick that traffic is counted under.
    game_tick: u32,
}

impl Context {
    pub fn new(
        rules: DeliveryRules,
        (events, completions, stats): (EventSender, CompletionSender, Arc<SharedStats>),
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let capacity = stats.capacity;
        Ok(Self {
            now: 0,
            arrived_at: 0,
            outgoing: SendStore::new(&rules, &capacity, memory)?,
            incoming: ReceiveStore::new(&rules, &capacity, hash_secret, memory)?,
            packets: Slab::new(capacity.packets().total(), memory)?,
            packet_quota: Quota::new(capacity.packets()),
            pressure: Pressure::default(),
            overload: Overload::default(),
            slots: capacity.slots,
            game_tick: 0,
            rules,
            events,
            completions,
            stats,
        })
    }

    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.stats.counters.add(counter, amount);
    }

    #[inline]
    pub fn count(&self, counter: Counter) {
        self.add(counter, 1);
    }

    /// Counts each of the game's messages in a payload.
    #[inline]
    pub fn count_each(&self, counter: Counter, delivery: &Delivery) {
        self.add(counter, delivery.messages().into());
    }

    #[inline]
    pub fn count_datagram_sent(&self, len: usize) {
        self.count(Counter::DatagramsSent);
        self.add(Counter::BytesSent, len as u64);
    }

    pub fn count_lost_packet(&self, slot: Slot) {
        self.count(Counter::PacketsLost);
        self.connection_stats(slot).count_lost_packet();
    }

    pub fn count_resend(&self, slot: Slot) {
        self.count(Counter::Resends);
        self.connection_stats(slot).count_resend();
    }

    /// Counts a datagram in its connection's statistics.
    #[inline]
    pub fn count_packet(&self, slot: Slot, direction: Direction, len: usize) {
        self.connection_stats(slot).count_packet(direction, len, self.game_tick);
    }

    #[inline]
    pub fn connection_stats(&self, slot: Slot) -> &ConnectionStats {
        self.stats.connection(slot)
    }

    /// Starts to fetch what a packet with a message on this stream will need.
    #[inline]
    pub fn prefetch_send(&self, slot: Slot, stream: StreamId) {
        prefetch(self.connection_stats(slot));
        if stream.mode.is_reliable() {
            self.outgoing.next_ids.prefetch(slot, stream);
        }
    }

    /// The same for a packet that has arrived.
    #[inline]
    pub fn prefetch_receive(&self, slot: Slot) {
        prefetch(self.connection_stats(slot));
        self.events.prefetch(slot);
    }

    /// Lets `send` know the largest message that a connection's peer takes on each stream.
    pub fn set_peer_limits(&self, slot: Slot, limit: impl Fn(StreamId) -> usize) {
        let lower_limit =
            |stream: StreamId| Some(limit(stream)).filter(|&limit| limit < self.rules.max_size(stream));
        self.stats.peer_limits.set(slot, lower_limit);
    }

    /// Reads the game's tick once for a batch, since the game's thread writes that cache line.
    pub fn refresh_game_tick(&mut self) {
        self.game_tick = self.stats.tick();
    }

    /// Gives the application the first `len` bytes of a buffer.
    #[inline]
    pub fn deliver(&mut self, slot: Slot, info: MessageInfo, buffer: RecvBuffer, len: usize) {
        self.add(Counter::MessagesReceived, info.members.map_or(1, |members| members.get().into()));
        self.events.send_message(slot, info, buffer, len, self.arrived_at);
    }

    /// A buffer for a split message. One of over a page is a transfer, which must be ended.
    pub fn reserve_split(
        &mut self,
        slot: Slot,
        size: usize,
        class: BufferClass,
        claim: Claim,
    ) -> Option<RecvBuffer> {
        if size > PAGE {
            self.reserve_transfer(slot, size, claim)
        } else {
            self.events.pool.allocate(slot, size, class)
        }
    }

    pub fn reserve_transfer(&mut self, slot: Slot, size: usize, claim: Claim) -> Option<RecvBuffer> {
        self.incoming.transfers.set_round_trip(slot, self.connection_stats(slot).rtt());
        self.incoming.transfers.reserve(&mut self.events.pool, (slot, self.now), size, claim)
    }

    /// A split message's buffer is complete, or no longer wanted.
    pub fn end_transfer(&mut self, slot: Slot, buffer: &RecvBuffer) {
        if buffer.len() > PAGE {
            self.incoming.transfers.close(&self.events.pool, (slot, self.now), buffer);
        }
    }

    pub fn cancel_transfer(&mut self, slot: Slot, buffer: RecvBuffer) {
        self.end_transfer(slot, &buffer);
        self.events.pool.free(slot, buffer);
    }

    /// Call it once in each pass.
    pub fn update_pressure(&mut self) {
        let has_refused = self.events.pool.take_refused() | self.incoming.transfers.take_refused();
        self.pressure.update(self.now, &self.stats, has_refused);
    }

    /// Whether the connection holds memory for incoming messages that others have been refused.
    pub fn is_in_the_way(&self, slot: Slot) -> bool {
        self.pressure.is_on(Direction::Received, self.now) && self.events.pool.is_heavy(slot)
    }

    /// The number of records and buffers that messages have in use.
    pub fn records_in_use(&self) -> usize {
        self.outgoing.records_in_use() + self.incoming.records_in_use() + self.events.buffers_in_use()
    }
}
