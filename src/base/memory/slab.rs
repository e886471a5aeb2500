//! A fixed number of records, addressed by small ids and threaded on intrusive lists.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use super::{OutOfMemory, Preallocator};

/// Names a record of a [`Slab`] until it is removed.
pub(crate) struct Id<T>(NonZeroU32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    /// In a record's first `prev` link, this marks the record as free. No slab has that many records.
    const FREE: Self = Self(NonZeroU32::MAX, PhantomData);

    pub fn from_index(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32), PhantomData)
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// A record's neighbours on one list. Both are `None` while it is on none.
pub(super) struct Links<T> {
    pub prev: Option<Id<T>>,
    pub next: Option<Id<T>>,
}

struct Entry<T, const LISTS: usize> {
    links: [Links<T>; LISTS],
    value: T,
}

/// Holds records that can each be on `LISTS` lists at a time.
///
/// The record freed last is reused first, while it is still in the cache.
pub(crate) struct Slab<T, const LISTS: usize = 1> {
    entries: Vec<Entry<T, LISTS>>,
    free: Option<Id<T>>,
    vacant: usize,
    capacity: usize,
}

impl<T, const LISTS: usize> Slab<T, LISTS> {
    pub fn new(capacity: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self { entries: memory.vec(capacity)?, free: None, vacant: capacity, capacity })
    }

    pub fn vacant(&self) -> usize {
        self.vacant
    }

    pub fn len(&self) -> usize {
        self.capacity - self.vacant
    }

    /// Stores the value, or returns it when the slab is full.
    #[inline]
    pub fn insert(&mut self, value: T) -> Result<Id<T>, T> {
        if self.vacant == 0 {
            return Err(value);
        }
        self.vacant -= 1;
        if let Some(id) = self.free {
            let entry = &mut self.entries[id.index()];
            self.free = entry.links[0].next.take();
            (entry.links[0].prev, entry.value) = (None, value);
            if let Some(next) = self.free {
                self.prefetch(next);
            }
            return Ok(id);
        }
        let links = std::array::from_fn(|_| Links { prev: None, next: None });
        self.entries.push(Entry { links, value });
        Ok(Id::from_index(self.entries.len() - 1))
    }

    /// Frees a record that is on no list. Its value stays in place until it is overwritten.
    ///
    /// A record that is already free is refused, since the free list would then give it to two owners.
    #[inline]
    pub fn remove(&mut self, id: Id<T>) {
        let links = &mut self.entries[id.index()].links;
        let is_free = links[0].prev == Some(Id::FREE);
        debug_assert!(!is_free, "a record was freed twice");
        if !is_free {
            debug_assert!(links.iter().all(|links| links.prev.is_none()), "still on a list");
            links[0] = Links { prev: Some(Id::FREE), next: self.free.replace(id) };
            self.vacant += 1;
        }
    }

    #[inline]
    pub fn prefetch(&self, id: Id<T>) {
        if let Some(entry) = self.entries.get(id.index()) {
            super::prefetch(entry);
        }
    }

    pub(super) fn links(&self, id: Id<T>, list: usize) -> &Links<T> {
        &self.entries[id.index()].links[list]
    }

    pub(super) fn links_mut(&mut self, id: Id<T>, list: usize) -> &mut Links<T> {
        &mut self.entries[id.index()].links[list]
    }
}

impl<T, const LISTS: usize> Index<Id<T>> for Slab<T, LISTS> {
    type Output = T;

    fn index(&self, id: Id<T>) -> &T {
        &self.entries[id.index()].value
    }
}

impl<T, const LISTS: usize> IndexMut<Id<T>> for Slab<T, LISTS> {
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.entries[id.index()].value
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn a_double_free_is_refused() {
        let mut slab = Slab::<u8>::new(2, &mut Preallocator::on_demand()).unwrap();
        let id = slab.insert(1).ok().unwrap();
        slab.remove(id);
        let has_panicked = catch_unwind(AssertUnwindSafe(|| slab.remove(id))).is_err();
        assert_eq!((has_panicked, slab.vacant()), (cfg!(debug_assertions), 2));
        let ids = [2, 3].map(|value| slab.insert(value).ok().unwrap());
        assert_eq!((ids.map(|id| slab[id]), slab.insert(4).is_err()), ([2, 3], true));
    }
}
