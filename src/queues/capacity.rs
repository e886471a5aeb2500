//! The sizes of one shard's queues and tables.

use crate::base::memory::PoolSize;

/// Lets one connection have all of a 1 MiB message in flight.
const MIN_PACKETS: usize = 1280;

/// What each connection can always have, of messages up to a page.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reserve {
    pub bytes: usize,
    pub messages: usize,
}

/// The messages of one direction. The totals include every connection's reserve.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PoolCapacity {
    pub messages: usize,
    pub bytes: PoolSize,
    pub reserve: Reserve,
    /// The buffer of the largest message.
    pub largest: usize,
}

impl PoolCapacity {
    pub fn surplus_messages(&self, slots: usize) -> usize {
        self.messages - slots * self.reserve.messages
    }
}

/// The records of one of the shard's slabs.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SlabCapacity {
    pub slots: usize,
    /// For each connection.
    pub reserve: usize,
    pub surplus: usize,
}

impl SlabCapacity {
    pub fn total(&self) -> usize {
        self.slots * self.reserve + self.surplus
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Capacity {
    pub slots: usize,
    /// The game threads. Each has all of `send` to itself.
    pub workers: usize,
    pub send: PoolCapacity,
    pub receive: PoolCapacity,
}

impl Capacity {
    /// Messages that all the workers together can have on their way out.
    pub fn outgoing(&self) -> usize {
        self.workers * self.send.messages
    }

    /// Packets in flight. An unreliable message is finished with once it has left, but its packet is
    /// followed for a round trip, so a connection has more of these than messages.
    pub fn packets(&self) -> SlabCapacity {
        let reserve = 2 * self.send.reserve.messages.max(1);
        SlabCapacity {
            slots: self.slots,
            reserve,
            surplus: self.send.surplus_messages(self.slots).max(MIN_PACKETS),
        }
    }

    /// Byte ranges of messages that are in flight or waiting to be resent.
    pub fn pieces(&self) -> SlabCapacity {
        SlabCapacity {
            surplus: self.workers * self.send.surplus_messages(self.slots) + self.packets().surplus,
            ..self.packets()
        }
    }

    /// Incoming messages that are incomplete or waiting for earlier ones.
    pub fn held(&self) -> SlabCapacity {
        let reserve = (self.receive.reserve.messages / 8).max(1);
        SlabCapacity { slots: self.slots, reserve, surplus: self.receive.surplus_messages(self.slots) / 2 }
    }

    /// Messages, each connection's accept and close, and the close of the slot's previous connection.
    pub fn commands(&self) -> usize {
        self.send.messages + 3 * self.slots
    }

    /// A connection's request, connect, disconnect and one notice of a change. With several workers, also
    /// its two hand-over events and the event of a drain.
    pub(super) fn lifecycle_events(&self) -> usize {
        if self.workers > 1 { 7 } else { 4 }
    }

    /// Incoming messages, a receipt for each outgoing one, and each connection's lifecycle events.
    pub fn events(&self) -> usize {
        self.receive.messages + self.send.messages + self.lifecycle_events() * self.slots
    }
}
