//! The permits that let `accept` and `close` succeed however full the command queue is.

use super::CommandSender;
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::{ConnectionId, Slot};
use crate::queues::capacity::Capacity;
use crate::queues::command::Command;
use crate::queues::permit::{Permit, Permits};

const CLOSE: usize = 0;
const ACCEPT: usize = 1;

pub(super) struct SlotPermits {
    /// A connection starts with the first `per_slot`. A missing one means that its command has been sent.
    by_slot: Box<[[Option<Permit<Command>>; 2]]>,
    per_slot: usize,
    /// The slots whose connection has ended, and which need theirs again for the next.
    to_renew: Vec<Slot>,
}

impl SlotPermits {
    pub fn new(
        Capacity { slots, has_requests, .. }: Capacity,
        free: &mut Permits<Command>,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            by_slot: memory.filled(slots, || [free.take(), has_requests.then(|| free.take()).flatten()])?,
            per_slot: 1 + usize::from(has_requests),
            to_renew: memory.vec(slots)?,
        })
    }
}

impl CommandSender {
    /// A second call for one connection does nothing.
    pub fn accept(&mut self, connection: ConnectionId) {
        let slot = self.slot(connection);
        self.send_once(slot, ACCEPT, Command::Accept { slot });
    }

    /// A second call for one connection does nothing.
    pub fn close(&mut self, connection: ConnectionId, code: u32) {
        let slot = self.slot(connection);
        self.send_once(slot, CLOSE, Command::Close { slot, code });
    }

    fn send_once(&mut self, slot: Slot, which: usize, command: Command) {
        if let Some(permit) = self.slot_permits.by_slot[slot as usize][which].take() {
            self.push(permit, command);
        }
    }

    /// The connection is no longer this worker's.
    pub fn on_connection_ended(&mut self, connection: ConnectionId) {
        let slot = self.slot(connection);
        self.slot_permits.to_renew.push(slot);
    }

    /// Gives the freed slots their permits again. Until this returns `true`, the worker must neither
    /// fetch this shard's events nor dial, since a new connection could not be closed. That lasts until
    /// the shard's next pass, and happens only if the command queue is full.
    pub fn renew_slot_permits(&mut self) -> bool {
        while let Some(&slot) = self.slot_permits.to_renew.last() {
            let (slot, count) = (slot as usize, self.slot_permits.per_slot);
            let missing = count - self.slot_permits.by_slot[slot].iter().flatten().count();
            if !self.has_command_permits(missing) {
                return false;
            }
            for permit in &mut self.slot_permits.by_slot[slot][..count] {
                *permit = permit.take().or_else(|| self.command_permits.take());
            }
            self.slot_permits.to_renew.pop();
        }
        true
    }
}
