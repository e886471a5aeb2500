//! Reserved cells in a queue.
//!
//! A queue never has more permits than cells. A push uses its permit up, and the permit is issued
//! again only once the cell is free. So whoever holds a permit can push.

use std::marker::PhantomData;

use super::ring::Producer;

/// The right to push one `T`. It has no size, cannot be cloned, and only `queues` can make one.
#[must_use = "a permit that is dropped takes its cell out of use"]
pub(crate) struct Permit<T>(PhantomData<fn(T)>);

impl<T> Permit<T> {
    /// The caller has a free cell that no other permit stands for.
    pub(super) fn for_free_cell() -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    pub(super) fn push(self, queue: &mut Producer<T>, record: T) {
        if queue.push(record).is_err() {
            unreachable!("a queue has a free cell for each permit");
        }
    }
}

impl<T> std::fmt::Debug for Permit<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Permit")
    }
}

/// The permits that nobody holds.
pub(super) struct Permits<T> {
    count: usize,
    queue: PhantomData<fn(T)>,
}

impl<T> Permits<T> {
    pub fn for_free_cells(count: usize) -> Self {
        Self { count, queue: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn take(&mut self) -> Option<Permit<T>> {
        self.count = self.count.checked_sub(1)?;
        Some(Permit::for_free_cell())
    }

    #[inline]
    pub fn put(&mut self, _: Permit<T>) {
        self.count += 1;
    }

    /// Issues permits for cells that have become free.
    #[inline]
    pub fn add_free_cells(&mut self, count: usize) {
        self.count += count;
    }
}
