//! Carries outgoing payloads through a hot restart, from one process's workers to the next's.

use std::collections::HashMap;

use super::command_sender::{CommandSender, QueuedSends};
use super::completion::{CompletionSender, Payload};
use crate::base::memory::Buffer;
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, require};
use crate::base::{ConnectionId, bundle};

/// Writes one shard's payloads. The bytes of a broadcast go only with the first of its recipients.
#[derive(Default)]
pub(crate) struct PayloadWriter {
    /// The number of each shared payload so far, by its place in its pool.
    shared: HashMap<(u32, u32), usize>,
}

impl PayloadWriter {
    pub fn save(&mut self, out: &mut StateWriter, completions: &CompletionSender, payload: &Payload) {
        let known = self.shared.len();
        let number = payload.buffer.shared_place().map(|place| *self.shared.entry(place).or_insert(known));
        out.put((payload.worker, payload.is_borrowed(), number));
        if number.is_none_or(|number| number == known) {
            out.counted(completions.bytes(payload));
        }
    }
}

/// The workers of a server that is being restored.
pub(crate) trait Workers {
    fn count(&self) -> usize;

    /// A worker's queue to a connection's shard, and its account for that connection.
    fn sends_of(&mut self, worker: usize, connection: ConnectionId)
    -> (&mut CommandSender, &mut QueuedSends);
}

/// A connection that a shard has restored, for the game's side to enter.
pub(crate) struct RestoredConnection {
    pub old_id: ConnectionId,
    pub id: ConnectionId,
    pub worker: usize,
    pub address: std::net::SocketAddr,
    pub stage: RestoredStage,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RestoredStage {
    Open,
    Redirecting,
    Redirected,
    Closing,
}

/// Puts one shard's payloads into the workers' pools.
pub(crate) struct PayloadReader<'a> {
    workers: &'a mut dyn Workers,
    /// A reference to each shared payload, with its worker and its first recipient.
    shared: Vec<(usize, ConnectionId, Buffer)>,
}

impl<'a> PayloadReader<'a> {
    pub fn new(workers: &'a mut dyn Workers) -> Self {
        Self { workers, shared: Vec::new() }
    }

    /// What belonged to a worker that this server does not have goes to the first.
    pub fn worker(&self, saved: usize) -> usize {
        if saved < self.workers.count() { saved } else { 0 }
    }

    /// The payload is this many of the game's messages.
    pub fn restore(
        &mut self,
        input: &mut StateReader,
        to: ConnectionId,
        (messages, needs_receipt): (u16, bool),
    ) -> Restored<Payload> {
        let (worker, is_borrowed, number): (usize, bool, Option<usize>) = input.get()?;
        let worker = self.worker(worker);
        let (sender, queued) = self.workers.sends_of(worker, to);
        let buffer = match number {
            Some(number) => {
                if number == self.shared.len() {
                    self.shared.push((worker, to, sender.store_restored(input.counted()?)?));
                }
                let shared = self.shared.get_mut(number).filter(|shared| shared.0 == worker && is_borrowed);
                sender.share(&mut shared.ok_or(RestoreError::Damaged)?.2)
            }
            None => sender.store_restored(input.counted()?)?,
        };
        require(
            messages == 1
                || bundle::inspect(sender.bytes(&buffer)).is_some_and(|it| it.members.get() == messages),
        )?;
        sender.adopt(queued, (buffer, is_borrowed), (messages, needs_receipt))
    }
}

impl Drop for PayloadReader<'_> {
    fn drop(&mut self) {
        for (worker, recipient, buffer) in self.shared.drain(..) {
            self.workers.sends_of(worker, recipient).0.free(buffer);
        }
    }
}
