//! The records of incoming messages that are incomplete or out of order.

use super::quota::Quota;
use crate::base::memory::{HashIndex, Id, OutOfMemory, Preallocator, Slab};
use crate::queues::SlabCapacity;

/// A record can be on two of its connection's lists at once: that of all its records, and one other.
pub(crate) const ALL: usize = 0;
pub(crate) const SIDE: usize = 1;

/// `T` is a protocol's record, which it finds again by a key of its own making.
pub(crate) struct HeldStore<T> {
    pub records: Slab<T, 2>,
    index: HashIndex,
    quota: Quota,
}

impl<T> HeldStore<T> {
    pub fn new(
        capacity: SlabCapacity,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            records: Slab::new(capacity.total(), memory)?,
            index: HashIndex::new(capacity.total(), hash_secret, memory)?,
            quota: Quota::new(capacity),
        })
    }

    /// Whether a connection that has `held` records may have one more. A split message that is next in
    /// order is urgent, since finishing it is what frees the others.
    pub fn allows(&self, held: u32, is_urgent: bool) -> bool {
        let vacant = self.records.vacant();
        if is_urgent { self.quota.allows_urgent(held, vacant) } else { self.quota.allows(held, vacant) }
    }

    pub fn find(&self, key: u64) -> Option<Id<T>> {
        self.index.find(key).map(Id::from_index)
    }

    /// Returns the record if the store is full.
    pub fn insert(&mut self, held: &mut u32, key: Option<u64>, record: T) -> Result<Id<T>, T> {
        let id = self.records.insert(record)?;
        self.quota.take(held, 1);
        if let Some(key) = key {
            self.index.insert(id.index(), key);
        }
        Ok(id)
    }

    /// The record is on no list.
    pub fn remove(&mut self, held: &mut u32, id: Id<T>) {
        self.quota.give_back(held);
        self.index.remove(id.index());
        self.records.remove(id);
    }
}
