//! The sizes of one shard's queues and tables.

use crate::base::memory::PoolSize;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Capacity {
    pub slots: usize,
    /// The game threads. Each has `messages` and `send_pool` to itself for sending.
    pub workers: usize,
    /// Messages that can be on their way out, and as many on their way in.
    pub messages: usize,
    pub send_pool: PoolSize,
    pub receive_pool: PoolSize,
}

impl Capacity {
    /// Messages that all the workers together can have on their way out.
    pub fn outgoing(&self) -> usize {
        self.workers * self.messages
    }

    /// Packets in flight: two for every connection, and a share for the busy ones.
    pub fn packets(&self) -> usize {
        2 * self.slots + self.messages / 2
    }

    /// Byte ranges of messages that are in flight or waiting to be resent.
    pub fn pieces(&self) -> usize {
        self.outgoing() + self.packets()
    }

    /// Incoming messages that are incomplete or waiting for earlier ones.
    pub fn held(&self) -> usize {
        self.messages / 2
    }

    /// Messages, each connection's accept and close, and the close of the slot's previous connection.
    pub(super) fn commands(&self) -> usize {
        self.messages + 3 * self.slots
    }

    /// A connection's request, connect and disconnect. With several workers, also its two hand-over
    /// events and the event of a drain.
    pub(super) fn lifecycle_events(&self) -> usize {
        if self.workers > 1 { 6 } else { 3 }
    }

    /// Incoming messages, as many receipts, and each connection's lifecycle events.
    pub(super) fn events(&self) -> usize {
        2 * self.messages + self.lifecycle_events() * self.slots
    }
}
