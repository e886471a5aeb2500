//! All that the connections of one shard share.

use super::receive::ReceiveStore;
use super::send::SendStore;
use super::{Capacity, Counter, Delivery, Label, News, Rules, SentPacket, Slot, Uplink};
use crate::memory::{Budget, Buffer, OutOfMemory, Slab};
use crate::time::Micros;

pub(crate) struct Context {
    pub now: Micros,
    pub rules: Rules,
    pub uplink: Uplink,
    pub outgoing: SendStore,
    pub incoming: ReceiveStore,
    pub packets: Slab<SentPacket>,
    pub slots: usize,
}

impl Context {
    pub fn new(
        rules: Rules,
        capacity: &Capacity,
        uplink: Uplink,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            now: 0,
            outgoing: SendStore::new(&rules, capacity, budget)?,
            incoming: ReceiveStore::new(&rules, capacity, hash_secret, budget)?,
            packets: Slab::new(capacity.packets(), budget)?,
            slots: capacity.slots,
            rules,
            uplink,
        })
    }

    #[inline]
    pub fn count(&self, counter: Counter) {
        self.uplink.board.counters.add(counter, 1);
    }

    /// Counts each of the game's messages in a payload.
    #[inline]
    pub fn count_each(&self, counter: Counter, delivery: &Delivery) {
        self.uplink.board.counters.add(counter, delivery.messages().into());
    }

    /// Hands the application the first `len` bytes of a buffer.
    #[inline]
    pub fn deliver(&mut self, slot: Slot, label: Label, buffer: Buffer, len: usize) {
        let messages = label.members.map_or(1, |members| members.get().into());
        self.uplink.board.counters.add(Counter::MessagesReceived, messages);
        self.uplink.post(slot, News::Message { label, len: len as u32, buffer, arrived_at: self.now });
    }

    /// The number of records and buffers that messages have in use.
    pub fn records_in_use(&self) -> usize {
        self.outgoing.records_in_use() + self.incoming.records_in_use() + self.uplink.buffers_in_use()
    }
}
