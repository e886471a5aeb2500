//! Routes a shard's events to the workers that own its connections.
//!
//! A hand-over has three steps. The old owner gets `Left`. The connection's later events are parked.
//! Once the old owner has released `Left`, the new one gets `Arrived` and then the parked events. So
//! two workers never hold events of one connection at the same time.

use std::collections::VecDeque;

use super::permit::Permit;
use super::ring::{Consumer, Producer};
use crate::base::Slot;
use crate::base::memory::{OutOfMemory, Preallocator};

/// The owner of a connection in the middle of a hand-over.
const IN_TRANSIT: u8 = u8::MAX;

/// Every worker's queue has a cell for each of the shard's permits, so a permit is good for any of them.
pub(super) struct Router<T> {
    queues: Vec<Producer<T>>,
    /// By slot. It is empty where there is only one worker.
    owners: Box<[u8]>,
    parked: VecDeque<(Slot, Permit<T>, T)>,
}

impl<T> Router<T> {
    /// `slots` connections can be handed over, with `events` parked among them.
    pub fn new(slots: usize, events: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self { queues: Vec::new(), owners: memory.filled(slots, || 0)?, parked: memory.deque(events)? })
    }

    pub fn add_worker(&mut self, queue: Producer<T>) {
        self.queues.push(queue);
    }

    /// `None` during a hand-over.
    #[inline(always)]
    pub fn owner(&self, slot: Slot) -> Option<usize> {
        Some(self.owners.get(slot as usize).copied().unwrap_or(0))
            .filter(|&owner| owner != IN_TRANSIT)
            .map(Into::into)
    }

    #[inline(always)]
    pub fn send_to_owner(&mut self, slot: Slot, permit: Permit<T>, event: T) {
        match self.owner(slot) {
            Some(owner) => self.send_to(owner, permit, event),
            None => self.parked.push_back((slot, permit, event)),
        }
    }

    #[inline(always)]
    pub fn send_to(&mut self, worker: usize, permit: Permit<T>, event: T) {
        permit.push(&mut self.queues[worker], event);
    }

    /// Gives a new connection its first worker.
    pub fn set_owner(&mut self, slot: Slot, worker: u8) {
        if let Some(owner) = self.owners.get_mut(slot as usize) {
            *owner = worker;
        }
    }

    pub fn begin_hand_over(&mut self, slot: Slot, permit: Permit<T>, left: T) {
        self.send_to_owner(slot, permit, left);
        self.owners[slot as usize] = IN_TRANSIT;
    }

    pub fn finish_hand_over(&mut self, slot: Slot, to: u8, permit: Permit<T>, arrived: T) {
        self.owners[slot as usize] = to;
        self.send_to(to.into(), permit, arrived);
        for _ in 0..self.parked.len() {
            let Some((slot, permit, event)) = self.parked.pop_front() else { break };
            self.send_to_owner(slot, permit, event);
        }
    }

    /// Fetches a worker's commands and learns which events it has released, both as of one moment.
    ///
    /// A command sent before a release must be seen with it, or the slot could be reused, or handed
    /// over, with a command for its old connection still to come. A release made before a command must
    /// be seen with it too, since the command may use the slot or the permit that the release freed.
    /// The loop ends because the worker can release no more than has been published.
    pub fn fetch<C>(&mut self, worker: usize, commands: &mut Consumer<C>) {
        self.queues[worker].refresh();
        loop {
            commands.fetch();
            if !self.queues[worker].refresh() {
                return;
            }
        }
    }

    /// The oldest event that the worker had released by the last [`fetch`](Self::fetch), and its cell's permit.
    #[inline]
    pub fn reclaim(&mut self, worker: usize) -> Option<(Permit<T>, T)> {
        self.queues[worker].reclaim().map(|event| (Permit::for_free_cell(), event))
    }

    /// Returns whether the worker has new events.
    pub fn publish(&mut self, worker: usize) -> bool {
        self.queues[worker].publish()
    }

    /// Whether the worker has events that it has not released, as far as [`reclaim`](Self::reclaim) has seen.
    pub fn has_unreclaimed(&self, worker: usize) -> bool {
        self.queues[worker].has_unreclaimed()
    }

    /// Whether any worker has released events that have not been reclaimed.
    pub fn has_released(&self) -> bool {
        self.queues.iter().any(Producer::has_released)
    }
}
