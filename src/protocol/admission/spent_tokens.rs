//! The tokens that a server's shards have admitted, each until it expires.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use siphasher::sip::SipHasher13;

use crate::base::DenyReason;
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter};

const BUCKET: usize = 32;

pub(crate) struct SpentTokens {
    hasher: SipHasher13,
    /// The high half of a token's hash in the high half of each entry, and its expiry in the low.
    entries: Box<[AtomicU64]>,
    /// The low halves, which chose the buckets. A table of another size needs them after a hot restart.
    low_halves: Box<[AtomicU32]>,
}

impl SpentTokens {
    pub fn new(tokens: usize, secret: [u8; 16], memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let len = (2 * tokens).next_multiple_of(BUCKET);
        Ok(Self {
            hasher: SipHasher13::new_with_key(&secret),
            entries: memory.filled(len, AtomicU64::default)?,
            low_halves: memory.filled(len, AtomicU32::default)?,
        })
    }

    fn bucket(&self, hash: u64) -> Range<usize> {
        let bucket = (hash as u32 as usize).checked_rem(self.entries.len() / BUCKET);
        bucket.map_or(0..0, |bucket| bucket * BUCKET..(bucket + 1) * BUCKET)
    }

    /// Marks a token as used. If the table is full, it is refused. Times are in seconds since 1970.
    pub fn spend(&self, nonce: [u8; 12], expires_at: u64, now: u64) -> Result<(), DenyReason> {
        self.insert(self.hasher.hash(&nonce), expires_at, now)
    }

    fn insert(&self, hash: u64, expires_at: u64, now: u64) -> Result<(), DenyReason> {
        let entry = hash >> 32 << 32 | expires_at.min(u32::MAX.into());
        let copies =
            || self.entries[self.bucket(hash)].iter().filter(|other| other.load(SeqCst) == entry).count();
        if copies() > 0 {
            return Err(DenyReason::TokenReused);
        }
        let claim = |&place: &usize| {
            self.entries[place]
                .fetch_update(SeqCst, SeqCst, |old| (u64::from(old as u32) < now).then_some(entry))
                .is_ok()
        };
        self.low_halves[self.bucket(hash).find(claim).ok_or(DenyReason::Full)?].store(hash as u32, Relaxed);
        // Two shards that spend one token at the same moment cannot both see only their own entry.
        if copies() > 1 { Err(DenyReason::TokenReused) } else { Ok(()) }
    }

    pub fn remove(&self, nonce: [u8; 12]) {
        let hash = self.hasher.hash(&nonce);
        let own =
            self.entries[self.bucket(hash)].iter().filter(|entry| entry.load(SeqCst) >> 32 == hash >> 32);
        own.for_each(|entry| entry.store(0, SeqCst));
    }

    pub fn save(&self, out: &mut StateWriter, now: u64) {
        let all = self
            .entries
            .iter()
            .zip(&self.low_halves)
            .map(|(entry, low)| (entry.load(SeqCst), low.load(Relaxed)));
        let spent = all.map(|(entry, low)| (entry >> 32 << 32 | u64::from(low), entry as u32));
        out.fields(spent.filter(|&(_, expires_at)| u64::from(expires_at) >= now.max(1)));
    }

    /// The table has the secret of the one that was saved. A server that takes no tokens needs none of them.
    pub fn restore(&self, input: &mut StateReader, now: u64) -> Restored {
        while let Some((hash, expires_at)) = input.next()? {
            if !self.entries.is_empty() && self.insert(hash, expires_at, now) == Err(DenyReason::Full) {
                return Err(RestoreError::NoRoom("max_spent_tokens"));
            }
        }
        Ok(())
    }
}
