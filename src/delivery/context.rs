//! All that the connections of one shard share.

use std::sync::Arc;

use super::Claim;
use super::lag::LagMonitor;
use super::overload::Overload;
use super::pressure::Pressure;
use super::records::incoming::ReceiveStore;
use super::records::outgoing::SendStore;
use super::records::packet::SentPacket;
use super::records::quota::Quota;
use crate::base::memory::{OutOfMemory, PAGE, Preallocator, Slab, prefetch};
use crate::base::time::Micros;
use crate::base::{ConnectionId, Counter, Delivery, MessageInfo, Slot, StreamId};
use crate::config::DeliveryRules;
use crate::queues::{
    BufferClass, CompletionSender, ConnectionStats, Direction, EventSender, Mishap, NO_VALUE, PacketEvent,
    RecvBuffer, SharedStats,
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
    pub lag: LagMonitor,
    pub slots: usize,
    /// Whether any connection has a flight recorder.
    pub is_recording: bool,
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
            lag: LagMonitor::default(),
            slots: capacity.slots,
            is_recording: false,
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

    pub fn count_resend(&self, slot: Slot, channel: u8) {
        self.count(Counter::Resends);
        self.connection_stats(slot).count_resend();
        self.stats.channels.count(slot, channel, Mishap::Resent, 1);
    }

    /// Counts a payload that has been taken from the game.
    #[inline]
    pub fn count_sent_message(&self, slot: Slot, delivery: &Delivery, len: usize) {
        self.count_each(Counter::MessagesSent, delivery);
        let length_bytes = if delivery.is_bundle() { delivery.messages().into() } else { 0 };
        self.stats.channels.add_bytes(slot, delivery.channel(), Direction::Sent, len - length_bytes);
    }

    /// Counts an incoming message or fragment that was dropped.
    pub fn count_dropped(&self, slot: Slot, stream: StreamId, cause: Counter) {
        self.count(cause);
        self.stats.channels.count(slot, stream.channel, Mishap::DroppedIncoming, 1);
    }

    pub fn connection_id(&self, slot: Slot) -> ConnectionId {
        self.stats.connection_id(slot, self.events.generation(slot))
    }

    /// Gives an event to the connection's flight recorder, if it has one.
    #[inline(always)]
    pub fn record(&self, slot: Slot, event: PacketEvent, values: [u64; 3]) {
        if self.is_recording {
            self.record_if_watched(slot, event, values);
        }
    }

    #[cold]
    fn record_if_watched(&self, slot: Slot, event: PacketEvent, values: [u64; 3]) {
        self.stats.recorders.record(self.connection_id(slot), self.now, event, values);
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
        self.stats.channels.prefetch(slot, stream.channel);
        if stream.mode.is_reliable() {
            self.outgoing.next_ids.prefetch(slot, stream);
        }
    }

    /// The same for a packet that has arrived.
    #[inline]
    pub fn prefetch_receive(&self, slot: Slot) {
        prefetch(self.connection_stats(slot));
        self.events.prefetch(slot);
        // The channel is not known before the packet is decrypted, and most games' inputs are on the first.
        self.stats.channels.prefetch(slot, 0);
    }

    /// Lets `send` know the largest message that a connection's peer takes on each stream.
    pub fn set_peer_limits(&self, slot: Slot, limit: impl Fn(StreamId) -> usize) {
        let lower_limit =
            |stream: StreamId| Some(limit(stream)).filter(|&limit| limit < self.rules.max_size(stream));
        self.stats.peer_limits.set(slot, lower_limit);
    }

    /// Reads what other threads have set. That is done once for a batch, since they write those cache lines.
    pub fn refresh(&mut self) {
        (self.game_tick, self.is_recording) = (self.stats.tick(), self.stats.recorders.any_in_use());
    }

    /// Gives the application the first `len` bytes of a buffer.
    #[inline]
    pub fn deliver(&mut self, slot: Slot, info: MessageInfo, buffer: RecvBuffer, len: usize) {
        let (members, channel) =
            (info.members.map_or(0, |members| members.get().into()), info.stream.channel);
        self.add(Counter::MessagesReceived, 1.max(members as u64));
        self.stats.channels.add_bytes(slot, channel, Direction::Received, len - members);
        if !info.stream.mode.is_reliable() {
            self.record(slot, PacketEvent::SnapshotReceived, [channel.into(), len as u64, NO_VALUE]);
        }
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
