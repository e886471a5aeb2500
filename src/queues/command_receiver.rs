//! A shard's end of one worker's command queue.

use super::command::Command;
use super::event_sender::EventSender;
use super::ring::Consumer;

pub(crate) struct CommandReceiver {
    worker: usize,
    queue: Consumer<Command>,
}

impl CommandReceiver {
    pub(super) fn new(worker: usize, queue: Consumer<Command>) -> Self {
        Self { worker, queue }
    }

    pub fn worker(&self) -> usize {
        self.worker
    }

    /// Fetches a batch of commands, and notes in `events` what the worker has released. Reclaim those
    /// events before acting on the commands, and act on all the commands before receiving a datagram.
    pub fn fetch(&mut self, events: &mut EventSender) {
        events.fetch_with(self.worker, &mut self.queue);
    }

    /// Whether commands have been published since the last fetch.
    pub fn has_more(&self) -> bool {
        self.queue.has_more()
    }

    /// What is left of the batch.
    pub fn remaining(&self) -> impl Iterator<Item = &Command> {
        self.queue.batch()
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Command> {
        self.queue.pop()
    }
}
