//! The clients that have agreed on an MTU and not yet asked for a connection. They take no slot.

use std::net::SocketAddr;

use crate::memory::{Budget, HashIndex, OutOfMemory};
use crate::time::Micros;

#[derive(Clone, Copy)]
pub(super) struct Invitation {
    pub client: SocketAddr,
    pub guid: u64,
    pub mtu: u16,
    pub expires_at: Micros,
}

/// A ring, in which the newest takes the place of the oldest.
pub(super) struct Invitations {
    places: Box<[Option<Invitation>]>,
    next: usize,
    by_address: HashIndex,
    by_guid: HashIndex,
}

impl Invitations {
    pub fn capacity(slots: usize) -> usize {
        slots.clamp(4096, 65_536)
    }

    pub fn new(slots: usize, hash_secret: u64, budget: &mut Budget) -> Result<Self, OutOfMemory> {
        let capacity = Self::capacity(slots);
        Ok(Self {
            places: budget.filled(capacity, || None)?,
            next: 0,
            by_address: HashIndex::new(capacity, hash_secret, budget)?,
            by_guid: HashIndex::new(capacity, hash_secret, budget)?,
        })
    }

    fn live(&self, place: Option<usize>, now: Micros) -> Option<Invitation> {
        self.places[place?].filter(|invitation| now < invitation.expires_at)
    }

    /// `key` is the address's hash.
    pub fn find(&self, key: u64, client: SocketAddr, now: Micros) -> Option<Invitation> {
        self.live(self.by_address.find(key), now).filter(|invitation| invitation.client == client)
    }

    pub fn has_guid(&self, guid: u64, now: Micros) -> bool {
        self.live(self.by_guid.find(guid), now).is_some()
    }

    pub fn insert(&mut self, key: u64, invitation: Invitation) {
        // One entry for each key keeps a client that repeats itself from growing a long chain.
        self.remove(key);
        self.by_guid.find(invitation.guid).into_iter().for_each(|place| self.clear(place));
        self.places[self.next] = Some(invitation);
        self.by_address.insert(self.next, key);
        self.by_guid.insert(self.next, invitation.guid);
        self.next = (self.next + 1) % self.places.len();
    }

    pub fn remove(&mut self, key: u64) {
        self.by_address.find(key).into_iter().for_each(|place| self.clear(place));
    }

    fn clear(&mut self, place: usize) {
        self.places[place] = None;
        self.by_address.remove(place);
        self.by_guid.remove(place);
    }
}
