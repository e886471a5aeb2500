//! The clients that have agreed on an MTU and not yet asked for a connection. They take no slot.

use std::net::SocketAddr;

use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::base::time::Micros;

#[derive(Clone, Copy)]
pub(super) struct HalfOpen {
    pub client: SocketAddr,
    pub guid: u64,
    pub mtu: u16,
    pub expires_at: Micros,
}

/// A ring, in which the newest replaces the oldest.
pub(super) struct HalfOpenTable {
    entries: Box<[Option<HalfOpen>]>,
    next: usize,
    by_address: HashIndex,
    by_guid: HashIndex,
}

impl HalfOpenTable {
    pub fn capacity(slots: usize) -> usize {
        slots.clamp(4096, 65_536)
    }

    pub fn new(slots: usize, hash_secret: u64, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let capacity = Self::capacity(slots);
        Ok(Self {
            entries: memory.filled(capacity, || None)?,
            next: 0,
            by_address: HashIndex::new(capacity, hash_secret, memory)?,
            by_guid: HashIndex::new(capacity, hash_secret, memory)?,
        })
    }

    fn live(&self, index: Option<usize>, now: Micros) -> Option<HalfOpen> {
        self.entries[index?].filter(|half_open| now < half_open.expires_at)
    }

    /// `key` is the address's hash.
    pub fn find(&self, key: u64, client: SocketAddr, now: Micros) -> Option<HalfOpen> {
        self.live(self.by_address.find(key), now).filter(|half_open| half_open.client == client)
    }

    pub fn has_guid(&self, guid: u64, now: Micros) -> bool {
        self.live(self.by_guid.find(guid), now).is_some()
    }

    pub fn insert(&mut self, key: u64, half_open: HalfOpen) {
        // One entry for each key keeps a client that repeats itself from growing a long chain.
        self.remove(key);
        if let Some(index) = self.by_guid.find(half_open.guid) {
            self.clear(index);
        }
        self.entries[self.next] = Some(half_open);
        self.by_address.insert(self.next, key);
        self.by_guid.insert(self.next, half_open.guid);
        self.next = (self.next + 1) % self.entries.len();
    }

    pub fn remove(&mut self, key: u64) {
        if let Some(index) = self.by_address.find(key) {
            self.clear(index);
        }
    }

    fn clear(&mut self, index: usize) {
        self.entries[index] = None;
        self.by_address.remove(index);
        self.by_guid.remove(index);
    }
}
