//! Takes on the payloads that an earlier process had accepted. They are held to what the pool has, and not to their shares of it.

use super::{CommandSender, QueuedSends};
use crate::base::memory::Buffer;
use crate::base::saved::{RestoreError, Restored};
use crate::queues::completion::Payload;
use crate::queues::ledger::PoolPart;

impl CommandSender {
    /// Unlike [`store`](Self::store) it leaves no gaps in the arena, so what fitted before fits in any order.
    pub(in crate::queues) fn store_restored(&mut self, bytes: &[u8]) -> Restored<Buffer> {
        self.pool.allocate_copy(bytes).ok_or(PoolPart::for_size(bytes.len()).no_room())
    }

    pub(in crate::queues) fn share(&mut self, buffer: &mut Buffer) -> Buffer {
        self.pool.share(buffer)
    }

    pub(in crate::queues) fn adopt(
        &mut self,
        queued: &mut QueuedSends,
        (mut buffer, was_borrowed): (Buffer, bool),
        (messages, needs_receipt): (u16, bool),
    ) -> Restored<Payload> {
        self.ledger.charge_restored((&self.pool, &mut queued.account), &mut buffer, was_borrowed)?;
        queued.add_payload(buffer.len(), messages);
        let no_room: RestoreError = PoolPart::Records.no_room();
        let completion = Some(self.completion_permits.take().ok_or(no_room)?);
        let receipt = needs_receipt.then(|| self.receipt_permits.take().ok_or(no_room)).transpose()?;
        Ok(Payload { buffer, worker: self.worker as u8, completion, receipt })
    }
}
