//! Who each of a shard's connections is, for a thread that has no events to learn that from.

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};

use crate::base::Slot;
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::time::{Micros, SECOND};
use crate::security::to_ipv6;

/// Beyond this many connections, a page of user ids is supplied when one is first set.
const RESIDENT_USERS: usize = 32_768;

#[derive(Default)]
struct Entry {
    ip: [AtomicU32; 4],
    port: AtomicU16,
    is_open: AtomicBool,
    has_user: AtomicBool,
    generation: AtomicU32,
    /// In seconds.
    opened_at: AtomicU32,
}

/// An open connection.
pub(crate) struct Listing {
    pub generation: u32,
    pub address: SocketAddr,
    pub user_id: Option<u64>,
    pub opened_at: Micros,
}

pub(crate) struct Directory {
    entries: Box<[Entry]>,
    users: Box<[AtomicU64]>,
}

impl Directory {
    pub(super) fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            entries: memory.filled(slots, Entry::default)?,
            users: memory.zeroed_with_resident(slots, RESIDENT_USERS)?,
        })
    }

    pub fn open(&self, slot: Slot, generation: u32, address: SocketAddr, now: Micros) {
        let entry = &self.entries[slot as usize];
        self.set_address(slot, address);
        entry.generation.store(generation, Relaxed);
        entry.opened_at.store((now / SECOND) as u32, Relaxed);
        entry.is_open.store(true, Release);
    }

    pub fn set_address(&self, slot: Slot, address: SocketAddr) {
        let (entry, ip) = (&self.entries[slot as usize], to_ipv6(address.ip()).to_bits());
        (0..).zip(&entry.ip).for_each(|(word, cell)| cell.store((ip >> (32 * word)) as u32, Relaxed));
        entry.port.store(address.port(), Relaxed);
    }

    /// The shard sets it before the connection opens, and the game at any time after.
    pub fn set_user(&self, slot: Slot, user_id: Option<u64>) {
        user_id.inspect(|&id| self.users[slot as usize].store(id, Relaxed));
        self.entries[slot as usize].has_user.store(user_id.is_some(), Release);
    }

    pub fn close(&self, slot: Slot) {
        self.entries[slot as usize].is_open.store(false, Release);
    }

    pub fn get(&self, slot: Slot) -> Option<Listing> {
        let entry = self.entries.get(slot as usize).filter(|entry| entry.is_open.load(Acquire))?;
        let ip = entry.ip.iter().rev().fold(0, |ip, cell| ip << 32 | u128::from(cell.load(Relaxed)));
        Some(Listing {
            generation: entry.generation.load(Relaxed),
            address: SocketAddr::new(Ipv6Addr::from_bits(ip).to_canonical(), entry.port.load(Relaxed)),
            user_id: entry.has_user.load(Acquire).then(|| self.users[slot as usize].load(Relaxed)),
            opened_at: Micros::from(entry.opened_at.load(Relaxed)) * SECOND,
        })
    }
}
