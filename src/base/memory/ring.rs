//! A bounded, wait-free queue from one thread to one other, which moves records in batches.
//!
//! A batch is whatever was pushed between two calls of [`Producer::publish`], and costs one atomic
//! store. The consumer either takes records ([`Consumer::pop`]) or borrows them in place
//! ([`Consumer::batch`]). Borrowed records return to the producer ([`Producer::reclaim`]), which
//! frees the buffers in them, so no pool is ever written by two threads.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering;

use super::sync::{Arc, AtomicUsize, Cells};
use super::{OutOfMemory, Padded, Preallocator};

/// A ring is far larger than the cache, so the producer prefetches this many cells ahead.
const PREFETCH_DISTANCE: usize = 4;

/// Positions run from 0 to the number of cells and wrap. One cell always stays empty.
/// In ring order: `reclaimed <= released <= published <= written`.
struct Ring<T> {
    cells: Cells<Option<T>>,
    published: Padded<AtomicUsize>,
    released: Padded<AtomicUsize>,
}

// SAFETY: cells from `released` to `published` belong to the consumer and all others to the
// producer. Both hand cells over with release stores and take them with acquire loads.
unsafe impl<T: Send + Sync> Sync for Ring<T> {}

impl<T> Ring<T> {
    fn after(&self, position: usize) -> usize {
        if position + 1 == self.cells.len() { 0 } else { position + 1 }
    }
}

/// A queue for `capacity` records. Those left in it at the end are forgotten, not dropped.
pub(crate) fn bounded<T>(
    capacity: usize,
    memory: &mut Preallocator,
) -> Result<(Producer<T>, Consumer<T>), OutOfMemory> {
    const { assert!(!std::mem::needs_drop::<T>()) };
    let cells = Cells::new(capacity + 1, memory)?;
    let ring = Arc::new(Ring { cells, published: Padded::default(), released: Padded::default() });
    let producer = Producer { ring: Arc::clone(&ring), written: 0, published: 0, released: 0, reclaimed: 0 };
    Ok((producer, Consumer { ring, read: 0, end: 0 }))
}

pub(crate) struct Producer<T> {
    ring: Arc<Ring<T>>,
    written: usize,
    published: usize,
    released: usize,
    reclaimed: usize,
}

impl<T> Producer<T> {
    /// Adds a record to the open batch, or returns it when the queue is full.
    #[inline]
    pub fn push(&mut self, record: T) -> Result<(), T> {
        let next = self.ring.after(self.written);
        if next == self.reclaimed {
            return Err(record);
        }
        // SAFETY: the cell is outside the published range, so it is the producer's.
        unsafe { self.ring.cells.get_mut(self.written).write(Some(record)) };
        self.written = next;
        self.ring.cells.prefetch(next + PREFETCH_DISTANCE);
        Ok(())
    }

    /// Whether every cell is in use, as far as this side has reclaimed them.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.ring.after(self.written) == self.reclaimed
    }

    /// Frees the cells whose records the consumer has taken with `pop`. Returns how many.
    pub fn reclaim_taken(&mut self) -> usize {
        self.refresh();
        let wrap = if self.released < self.reclaimed { self.ring.cells.len() } else { 0 };
        self.released + wrap - std::mem::replace(&mut self.reclaimed, self.released)
    }

    /// Where the next record will go.
    pub fn position(&self) -> usize {
        self.written
    }

    /// The record at a position, while it is in the open batch.
    #[inline]
    pub fn unpublished(&mut self, position: usize) -> Option<&mut T> {
        let (after_start, before_end) = (position >= self.published, position < self.written);
        let is_open = if self.published <= self.written {
            after_start && before_end
        } else {
            after_start || before_end
        };
        // SAFETY: the cell has been written and not yet published, so it is the producer's.
        is_open.then(|| unsafe { (*self.ring.cells.get_mut(position)).as_mut() })?
    }

    /// Shows the open batch to the consumer. Returns whether there was anything in it.
    pub fn publish(&mut self) -> bool {
        if self.published == self.written {
            return false;
        }
        self.published = self.written;
        self.ring.published.0.store(self.written, Ordering::Release);
        true
    }

    /// Learns which records the consumer has released. Returns whether there are new ones.
    pub fn refresh(&mut self) -> bool {
        let released = self.ring.released.0.load(Ordering::Acquire);
        std::mem::replace(&mut self.released, released) != released
    }

    /// Whether the consumer has finished with every record.
    pub fn is_consumed(&self) -> bool {
        self.ring.released.0.load(Ordering::Acquire) == self.written
    }

    /// Whether records have been published and not yet reclaimed.
    pub fn has_unreclaimed(&self) -> bool {
        self.reclaimed != self.published
    }

    /// Whether a [`refresh`](Self::refresh) would give something to reclaim.
    pub fn has_released(&self) -> bool {
        self.ring.released.0.load(Ordering::Acquire) != self.reclaimed
    }

    /// The oldest record that the consumer had borrowed and released by the last refresh.
    #[inline]
    pub fn reclaim(&mut self) -> Option<T> {
        if self.reclaimed == self.released {
            return None;
        }
        // SAFETY: the cell was written by `push`, and the consumer has released it.
        let record = unsafe { self.ring.cells.get_mut(self.reclaimed).read() };
        self.reclaimed = self.ring.after(self.reclaimed);
        record
    }
}

pub(crate) struct Consumer<T> {
    ring: Arc<Ring<T>>,
    read: usize,
    end: usize,
}

impl<T> Consumer<T> {
    /// Extends the current batch by all that has been published. Returns whether it has records.
    pub fn fetch(&mut self) -> bool {
        self.end = self.ring.published.0.load(Ordering::Acquire);
        self.end != self.read
    }

    /// Whether something has been published since the last fetch.
    pub fn has_more(&self) -> bool {
        self.ring.published.0.load(Ordering::Acquire) != self.end
    }

    pub fn batch(&self) -> Batch<'_, T> {
        Batch { ring: &self.ring, position: self.read, end: self.end }
    }

    /// Takes the next record of the current batch. Taking the last one releases the batch.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.read == self.end {
            return None;
        }
        // Writing to the cell moves its cache line here whole, which measures faster than sharing it.
        // SAFETY: the cell is published and not yet released, so it is written and the consumer's.
        let record = unsafe { (*self.ring.cells.get_mut(self.read)).take() };
        self.read = self.ring.after(self.read);
        if self.read == self.end {
            self.ring.released.0.store(self.end, Ordering::Release);
        }
        record
    }

    /// Returns the current batch to the producer.
    pub fn release(&mut self) {
        if self.read != self.end {
            self.read = self.end;
            self.ring.released.0.store(self.end, Ordering::Release);
        }
    }
}

/// The records of a consumer's current batch, borrowed.
pub(crate) struct Batch<'a, T> {
    ring: &'a Ring<T>,
    position: usize,
    end: usize,
}

impl<'a, T> Iterator for Batch<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        if self.position == self.end {
            return None;
        }
        // SAFETY: the cell is published, and releasing it needs the consumer that `'a` borrows.
        let record = unsafe { (*self.ring.cells.get(self.position)).as_ref() };
        self.position = self.ring.after(self.position);
        record
    }
}
