//! Finds a record's position by a 64-bit key that a peer may have chosen.

use super::{OutOfMemory, Preallocator};

const NONE: u32 = u32::MAX;
const ABSENT: u32 = NONE - 1;

/// A chained hash table over positions `0..capacity`, each of which has at most one key.
///
/// It hashes by multiply-shift with a secret multiplier, so a peer cannot aim at one chain.
pub(crate) struct HashIndex {
    buckets: Box<[u32]>,
    entries: Box<[Entry]>,
    multiplier: u64,
    shift: u32,
}

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Entry {
    key: u64,
    /// `ABSENT` if the position has no key.
    next: u32,
}

impl HashIndex {
    pub fn new(capacity: usize, secret: u64, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let buckets = capacity.next_power_of_two().max(2);
        Ok(Self {
            buckets: memory.filled(buckets, || NONE)?,
            entries: memory.filled(capacity, || Entry { key: 0, next: ABSENT })?,
            multiplier: secret | 1,
            shift: u64::BITS - buckets.ilog2(),
        })
    }

    fn bucket(&self, key: u64) -> usize {
        (key.wrapping_mul(self.multiplier) >> self.shift) as usize
    }

    /// The position that was given this key most recently.
    pub fn find(&self, key: u64) -> Option<usize> {
        let mut position = self.buckets[self.bucket(key)] as usize;
        loop {
            let entry = self.entries.get(position)?;
            if entry.key == key {
                return Some(position);
            }
            position = entry.next as usize;
        }
    }

    /// Gives the position a key, in place of any that it had.
    pub fn insert(&mut self, position: usize, key: u64) {
        self.remove(position);
        let bucket = self.bucket(key);
        let next = std::mem::replace(&mut self.buckets[bucket], position as u32);
        self.entries[position] = Entry { key, next };
    }

    pub fn remove(&mut self, position: usize) {
        let Entry { key, next } = self.entries[position];
        if next == ABSENT {
            return;
        }
        self.entries[position].next = ABSENT;
        let mut link = &mut self.buckets[self.bucket(key)];
        while *link as usize != position {
            let current = *link as usize;
            link = &mut self.entries[current].next;
        }
        *link = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_linear_search() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut index = HashIndex::new(16, rng.u64(..), &mut Preallocator::on_demand()).unwrap();
        let mut keys = [None; 16];
        for _ in 0..5_000 {
            let (position, key) = (rng.usize(..16), rng.u64(..40));
            assert_eq!(index.find(key), keys.iter().position(|&k| k == Some(key)));
            if keys.contains(&Some(key)) {
                index.remove(position);
                keys[position] = None;
            } else {
                index.insert(position, key);
                keys[position] = Some(key);
            }
        }
    }
}
