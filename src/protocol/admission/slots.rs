//! Which client has, or last had, each slot of a listening shard.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::shared::{Admission, Source};
use crate::base::Slot;
use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::queues::PackedAddress;

/// It outlasts its connection until the slot is reused, so that a late packet starts no new one.
#[derive(Clone, Copy)]
pub(crate) struct SlotOwner {
    /// What the client joined from, which it counts against wherever it is now.
    source: Source,
    address: PackedAddress,
    pub occupied: bool,
}

pub(crate) struct SlotAllocator {
    admission: Arc<Admission>,
    shard: u8,
    slots: Box<[SlotOwner]>,
    by_address: HashIndex,
    /// Slots whose last event the game has consumed, the longest unused first.
    free: VecDeque<Slot>,
    occupied: usize,
}

impl SlotAllocator {
    pub fn new(
        admission: Arc<Admission>,
        shard: u8,
        slots: usize,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let unspecified = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into();
        let mut free = memory.deque(slots)?;
        free.extend(0..slots as Slot);
        Ok(Self {
            admission,
            shard,
            slots: memory.filled(slots, || SlotOwner {
                source: Source::default(),
                address: unspecified,
                occupied: false,
            })?,
            by_address: HashIndex::new(slots, hash_secret, memory)?,
            free,
            occupied: 0,
        })
    }

    pub fn get(&self, slot: Slot) -> &SlotOwner {
        &self.slots[slot as usize]
    }

    /// The slot that this address had last.
    #[inline]
    pub fn find(&self, address: SocketAddr) -> Option<Slot> {
        let slot = self.by_address.find(self.admission.hash(address))?;
        (self.slots[slot].address == address.into()).then_some(slot as Slot)
    }

    pub fn is_full(&self) -> bool {
        self.occupied == self.slots.len()
    }

    pub fn next_free(&self) -> Option<Slot> {
        self.free.front().copied()
    }

    /// Gives the next free slot to a client that has entered its source's count.
    pub fn occupy(&mut self, address: SocketAddr) {
        if let Some(slot) = self.free.pop_front() {
            self.enter(slot, address);
        }
    }

    /// Gives a slot to a client that an earlier process had, whatever its source's count. After the last, call
    /// [`finish_restoring`](Self::finish_restoring).
    pub fn restore(&mut self, slot: Slot, address: SocketAddr) {
        self.admission.count_source(address);
        self.enter(slot, address);
    }

    pub fn finish_restoring(&mut self) {
        self.free.retain(|&slot| !self.slots[slot as usize].occupied);
    }

    fn enter(&mut self, slot: Slot, address: SocketAddr) {
        self.occupied += 1;
        self.admission.set_free_slots(self.shard, self.slots.len() - self.occupied);
        self.slots[slot as usize] =
            SlotOwner { source: self.admission.source_of(address), address: address.into(), occupied: true };
        self.list(slot, address);
    }

    fn list(&mut self, slot: Slot, address: SocketAddr) {
        let key = self.admission.hash(address);
        // One entry for each address keeps a client that reconnects often from growing a long chain.
        if let Some(earlier) = self.by_address.find(key) {
            self.by_address.remove(earlier);
        }
        self.by_address.insert(slot as usize, key);
        self.admission.set_shard_hint(address, self.shard, true);
    }

    pub fn follow(&mut self, slot: Slot, address: SocketAddr) {
        let owner = &mut self.slots[slot as usize];
        if owner.occupied && owner.address != address.into() {
            let old = std::mem::replace(&mut owner.address, address.into());
            self.admission.set_shard_hint(old.into(), self.shard, false);
            self.list(slot, address);
        }
    }

    /// Saying so twice does no harm.
    pub fn vacate(&mut self, slot: Slot) {
        let owner = &mut self.slots[slot as usize];
        if std::mem::take(&mut owner.occupied) {
            self.admission.leave_source(owner.source);
            self.admission.set_shard_hint(owner.address.into(), self.shard, false);
            self.occupied -= 1;
            self.admission.set_free_slots(self.shard, self.slots.len() - self.occupied);
        }
    }

    pub fn free(&mut self, slot: Slot) {
        self.vacate(slot);
        self.free.push_back(slot);
    }
}
