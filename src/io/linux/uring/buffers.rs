//! The ring of buffers that the kernel receives into.

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;

use crate::base::memory::Preallocator;

/// The largest page size of the machines that Linux runs on. The entries must start on a page.
const PAGE: usize = 64 << 10;

pub(super) const GROUP: u16 = 0;

/// One allocation, with the ring's entries and then the buffers. A buffer is the kernel's from when
/// it is provided until a completion names it.
pub(super) struct BufferRing {
    allocation: NonNull<[u8]>,
    /// The first page boundary in it.
    start: NonNull<u8>,
    count: u16,
    size: usize,
    tail: u16,
}

impl BufferRing {
    /// `count` is a power of two. Drop this only once the ring has no receive in flight.
    pub fn register(ring: &IoUring, count: u16, size: usize) -> io::Result<Self> {
        let len = usize::from(count) * (size_of::<BufRingEntry>() + size);
        let allocation = Box::leak(Preallocator::resident().zeroed(len + PAGE)?);
        let padding = allocation.as_ptr().align_offset(PAGE);
        let allocation = NonNull::from(allocation);
        // SAFETY: the padding is less than the page that was added for it.
        let start = unsafe { allocation.cast::<u8>().add(padding) };
        let mut buffers = Self { allocation, start, count, size, tail: 0 };
        // SAFETY: the entries are page-aligned, and stay allocated while the kernel can select from them.
        unsafe { ring.submitter().register_buf_ring_with_flags(start.as_ptr() as u64, count, GROUP, 0) }?;
        (0..count).for_each(|id| buffers.provide(id));
        buffers.publish();
        Ok(buffers)
    }

    fn entries(&self) -> *mut BufRingEntry {
        self.start.as_ptr().cast()
    }

    fn start_of(&self, id: u16) -> *mut u8 {
        let offset =
            usize::from(self.count) * size_of::<BufRingEntry>() + usize::from(id % self.count) * self.size;
        self.start.as_ptr().wrapping_add(offset)
    }

    /// # Safety
    /// A completion must have named the buffer since it was last provided.
    #[inline]
    pub unsafe fn get(&mut self, id: u16, len: usize) -> &mut [u8] {
        // SAFETY: the range is inside the allocation, and the kernel has finished with it.
        unsafe { std::slice::from_raw_parts_mut(self.start_of(id), len.min(self.size)) }
    }

    /// Gives a buffer back, as of the next [`publish`](Self::publish).
    #[inline]
    pub fn provide(&mut self, id: u16) {
        // SAFETY: the index is within the ring. There are as many entries as buffers, so the
        // kernel has already consumed this one.
        let entry = unsafe { &mut *self.entries().add(usize::from(self.tail & (self.count - 1))) };
        entry.set_addr(self.start_of(id) as u64);
        entry.set_len(self.size as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
    }

    pub fn publish(&mut self) {
        // SAFETY: the tail is an aligned field of the first entry, which only this thread writes.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries()).cast_mut()) }
            .store(self.tail, Ordering::Release);
    }
}

impl Drop for BufferRing {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::leak`, and no receive is in flight.
        drop(unsafe { Box::from_raw(self.allocation.as_ptr()) });
    }
}
