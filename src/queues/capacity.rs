//! The sizes of one shard's queues and tables.

use crate::base::memory::PoolSize;

/// Lets one connection have all of a 1 MiB message in flight.
const MIN_PACKETS: usize = 1280;
const MAX_NOTICES: usize = 32_768;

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
    /// Those of the surplus that are there only so that many connections can have one message at the same time.
    pub spread: usize,
}

impl PoolCapacity {
    pub fn surplus_messages(&self, slots: usize) -> usize {
        self.messages - slots * self.reserve.messages
    }

    /// Those that need borrowed records in the other slabs. A connection's first message needs none.
    fn piled_messages(&self, slots: usize) -> usize {
        self.surplus_messages(slots) - self.spread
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
    /// Whether the game is asked about each client, which takes an event and a command.
    pub has_requests: bool,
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
            surplus: self.send.piled_messages(self.slots).max(MIN_PACKETS),
        }
    }

    /// Byte ranges of messages that are in flight or waiting to be resent.
    pub fn pieces(&self) -> SlabCapacity {
        SlabCapacity {
            reserve: (2 * self.send.reserve.messages).max(1),
            surplus: self.workers * self.send.piled_messages(self.slots) + self.packets().surplus,
            slots: self.slots,
        }
    }

    /// Incoming messages that are incomplete or waiting for earlier ones.
    pub fn held(&self) -> SlabCapacity {
        let reserve = self.receive.reserve.messages.div_ceil(8);
        SlabCapacity { slots: self.slots, reserve, surplus: self.receive.piled_messages(self.slots) / 2 }
    }

    /// Messages, and each connection's accept and close. The close of the slot's previous connection may still
    /// be there too, and must not take a reserve's cell.
    pub fn commands(&self) -> usize {
        let per_slot = 1 + usize::from(self.has_requests) + self.send.reserve.messages.min(1);
        self.send.messages + per_slot * self.slots
    }

    /// A connection's connect and disconnect, and its request if it makes one. With
    /// several workers, also its two hand-over events and the event of a drain.
    fn lifecycle_events(&self) -> usize {
        2 + usize::from(self.has_requests) + if self.workers > 1 { 3 } else { 0 }
    }

    /// The changes of address or of quality that can be with the game at a time. Others wait their turn.
    pub(super) fn notices(&self) -> usize {
        self.slots.min(MAX_NOTICES)
    }

    /// Incoming messages, a receipt for each outgoing one, notices, and each connection's lifecycle events.
    pub fn events(&self) -> usize {
        self.receive.messages + self.send.messages + self.notices() + self.lifecycle_events() * self.slots
    }
}
