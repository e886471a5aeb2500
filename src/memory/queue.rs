//! A bounded, wait-free queue between two threads that moves records in batches.
//!
//! A batch is whatever was pushed between two calls of [`Producer::publish`]. It costs one atomic
//! store and takes only the room of its records, so many small batches fit as well as a few large
//! ones. The consumer either takes records ([`Consumer::pop`]) or borrows them where they lie
//! ([`Consumer::batch`]), in which case the producer gets them back to free what they hold.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Budget, OutOfMemory, Padded};

/// Positions run from 0 to the number of cells and wrap. One cell always stays empty.
/// In ring order: `reclaimed <= released <= published <= written`.
struct Ring<T> {
    cells: Box<[MaybeUninit<UnsafeCell<Option<T>>>]>,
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

    fn cell(&self, position: usize) -> *mut Option<T> {
        UnsafeCell::raw_get(self.cells[position].as_ptr())
    }
}

/// A queue for `capacity` records. Those left in it at the end are forgotten, not dropped.
pub(crate) fn bounded<T>(
    capacity: usize,
    budget: &mut Budget,
) -> Result<(Producer<T>, Consumer<T>), OutOfMemory> {
    const { assert!(!std::mem::needs_drop::<T>()) };
    let cells = budget.uninit(capacity + 1)?;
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
    /// Adds a record to the open batch, or hands it back when the queue is full.
    #[inline]
    pub fn push(&mut self, record: T) -> Result<(), T> {
        let next = self.ring.after(self.written);
        if next == self.reclaimed {
            return Err(record);
        }
        // SAFETY: the cell is outside the published range, so it is the producer's.
        unsafe { self.ring.cell(self.written).write(Some(record)) };
        self.written = next;
        // A ring is far larger than the cache, so each cell is cold by the time that it is used again.
        self.ring.cells.get(next + 4).into_iter().for_each(super::prefetch);
        Ok(())
    }

    /// As [`push`](Self::push), for a queue whose consumer takes its records.
    #[inline]
    pub fn send(&mut self, record: T) -> Result<(), T> {
        if self.has_room(1) { self.push(record) } else { Err(record) }
    }

    /// Whether `records` more fit, in a queue whose consumer takes its records.
    #[inline]
    pub fn has_room(&mut self, records: usize) -> bool {
        self.room() >= records || {
            self.refresh();
            self.reclaimed = self.released;
            self.room() >= records
        }
    }

    fn room(&self) -> usize {
        let wrap = if self.reclaimed > self.written { 0 } else { self.ring.cells.len() };
        self.reclaimed + wrap - self.written - 1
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
        is_open.then(|| unsafe { (*self.ring.cell(position)).as_mut() })?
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

    /// Learns which records the consumer has finished with.
    pub fn refresh(&mut self) {
        self.released = self.ring.released.0.load(Ordering::Acquire);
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
        let record = unsafe { self.ring.cell(self.reclaimed).read() };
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

    /// Takes the next record of the current batch. The end of the batch releases its room.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.read == self.end {
            return None;
        }
        // SAFETY: the cell is published and not yet released, so it is written and the consumer's.
        let record = unsafe { (*self.ring.cell(self.read)).take() };
        self.read = self.ring.after(self.read);
        if self.read == self.end {
            self.ring.released.0.store(self.end, Ordering::Release);
        }
        record
    }

    /// Hands the current batch back to the producer.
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
        let record = unsafe { (*self.ring.cell(self.position)).as_ref() };
        self.position = self.ring.after(self.position);
        record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_show_when_published_and_return_when_released() {
        let (mut producer, mut consumer) = bounded(2, &mut Budget::on_demand()).unwrap();
        for round in 0..5 {
            assert_eq!([1, 2, 3].map(|n| producer.push(round + n)), [Ok(()), Ok(()), Err(round + 3)]);
            assert!(!consumer.fetch());
            producer.publish();
            assert!(consumer.fetch());
            assert!(consumer.batch().eq(&[round + 1, round + 2]));
            producer.refresh();
            assert_eq!(producer.reclaim(), None);
            consumer.release();
            producer.refresh();
            assert!(std::iter::from_fn(|| producer.reclaim()).eq([round + 1, round + 2]));
        }
    }

    #[test]
    fn keeps_order_between_threads() {
        const COUNT: u32 = if cfg!(miri) { 300 } else { 100_000 };
        let (mut producer, mut consumer) = bounded(61, &mut Budget::on_demand()).unwrap();
        let writer = std::thread::spawn(move || {
            for number in 0..COUNT {
                while producer.send(number).is_err() {
                    producer.publish();
                    std::thread::yield_now();
                }
                if number % 7 == 0 {
                    producer.publish();
                }
            }
            producer.publish();
        });
        for expected in 0..COUNT {
            while !consumer.fetch() {
                std::thread::yield_now();
            }
            assert_eq!(consumer.pop(), Some(expected));
        }
        writer.join().unwrap();
    }
}
