//! A worker's end of one shard's event queue. The worker borrows events in place, and then releases them.

use super::event::{EventRecord, RecvBuffer};
use super::ring::{Batch, Consumer};
use crate::base::ConnectionId;
use crate::base::memory::{Buffer, PoolReader};

pub(crate) struct EventReceiver {
    queue: Consumer<EventRecord>,
    pool: PoolReader,
    shard: usize,
    /// The index of the shard's first connection.
    first_index: usize,
}

impl EventReceiver {
    pub(super) fn new(
        queue: Consumer<EventRecord>,
        pool: PoolReader,
        shard: usize,
        first_index: usize,
    ) -> Self {
        Self { queue, pool, shard, first_index }
    }

    pub fn shard(&self) -> usize {
        self.shard
    }

    /// Whether events have been published since the last fetch.
    pub fn has_more(&self) -> bool {
        self.queue.has_more()
    }

    /// Returns whether the batch has events.
    pub fn fetch(&mut self) -> bool {
        self.queue.fetch()
    }

    pub fn batch(&self) -> Batch<'_, EventRecord> {
        self.queue.batch()
    }

    pub fn release(&mut self) {
        self.queue.release();
    }

    #[inline]
    pub fn connection(&self, record: &EventRecord) -> ConnectionId {
        ConnectionId::new(self.first_index + record.slot as usize, self.shard, record.generation)
    }

    #[inline]
    pub fn bytes<'a>(&'a self, buffer: &'a Buffer) -> &'a [u8] {
        self.pool.bytes(buffer)
    }

    pub fn peer_info<'a>(&'a self, peer_info: &'a Option<RecvBuffer>) -> &'a [u8] {
        peer_info.as_ref().map_or(&[], |peer_info| self.bytes(&peer_info.buffer))
    }
}
