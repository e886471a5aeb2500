//! An outgoing message's bytes, and their way back to the worker's pool when the shard is done with them.

use super::event::EventRecord;
use super::permit::Permit;
use super::ring::Producer;
use crate::base::Slot;
use crate::base::memory::{Buffer, PoolReader};

/// Bytes in a worker's pool, with the permits for all that the shard will send back about them.
/// The default is empty, and completing it does nothing.
#[derive(Debug, Default)]
pub(crate) struct Payload {
    pub(super) buffer: Buffer,
    pub(super) worker: u8,
    pub(super) completion: Option<Permit<Completion>>,
    /// Only a message that can lead to a receipt has one, until the receipt is sent.
    pub(super) receipt: Option<Permit<EventRecord>>,
}

impl Payload {
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    /// Whether it is beyond its connection's reserve.
    pub fn is_borrowed(&self) -> bool {
        self.buffer.is_borrowed()
    }

    pub fn worker(&self) -> usize {
        self.worker.into()
    }
}

/// A payload that the shard has finished with.
#[derive(Debug)]
pub(super) struct Completion {
    pub slot: Slot,
    pub buffer: Buffer,
    /// How many of the game's messages it held.
    pub messages: u16,
    pub unused_receipt: Option<Permit<EventRecord>>,
}

struct WorkerEnd {
    queue: Producer<Completion>,
    pool: PoolReader,
}

/// A shard's access to the workers' payloads.
#[derive(Default)]
pub(crate) struct CompletionSender {
    workers: Vec<WorkerEnd>,
}

impl CompletionSender {
    pub(super) fn add_worker(&mut self, queue: Producer<Completion>, pool: PoolReader) {
        self.workers.push(WorkerEnd { queue, pool });
    }

    #[inline]
    pub fn bytes<'a>(&'a self, payload: &'a Payload) -> &'a [u8] {
        self.workers[usize::from(payload.worker)].pool.bytes(&payload.buffer)
    }

    /// Returns a payload of `messages` messages to its worker.
    #[inline]
    pub fn complete(&mut self, slot: Slot, payload: Payload, messages: u16) {
        let Payload { buffer, worker, completion, receipt } = payload;
        if let Some(permit) = completion {
            let queue = &mut self.workers[usize::from(worker)].queue;
            // The permit proves that a cell is free, but this side's copy of the read position may be stale.
            if queue.is_full() {
                queue.reclaim_taken();
            }
            permit.push(queue, Completion { slot, buffer, messages, unused_receipt: receipt });
        }
    }

    /// Returns whether the worker has new completions.
    pub fn publish(&mut self, worker: usize) -> bool {
        self.workers[worker].queue.publish()
    }
}
