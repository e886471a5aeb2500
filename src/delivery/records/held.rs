//! The records of incoming messages that are incomplete or out of order.

use crate::base::memory::{HashIndex, Id, OutOfMemory, Preallocator, Slab};

/// A record can be on two of its connection's lists at once: that of all its records, and one other.
pub(crate) const ALL: usize = 0;
pub(crate) const SIDE: usize = 1;

/// `T` is a protocol's record, which it finds again by a key of its own making.
pub(crate) struct HeldStore<T> {
    pub records: Slab<T, 2>,
    index: HashIndex,
}

impl<T> HeldStore<T> {
    pub fn new(capacity: usize, hash_secret: u64, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            records: Slab::new(capacity, memory)?,
            index: HashIndex::new(capacity, hash_secret, memory)?,
        })
    }

    /// The records that out-of-order messages may still take. A quarter is reserved for split messages
    /// that are next in order, since finishing those is what frees the others.
    pub fn spare(&self) -> usize {
        self.records.vacant().saturating_sub(self.records.capacity() / 4)
    }

    pub fn find(&self, key: u64) -> Option<Id<T>> {
        self.index.find(key).map(Id::from_index)
    }

    /// Returns the record if the store is full.
    pub fn insert(&mut self, key: Option<u64>, record: T) -> Result<Id<T>, T> {
        let id = self.records.insert(record)?;
        if let Some(key) = key {
            self.index.insert(id.index(), key);
        }
        Ok(id)
    }

    /// The record is on no list.
    pub fn remove(&mut self, id: Id<T>) {
        self.index.remove(id.index());
        self.records.remove(id);
    }
}
