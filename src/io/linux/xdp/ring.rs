//! The memory and the rings that an AF_XDP socket shares with the kernel.

use std::io;
use std::marker::PhantomData;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::xdp_desc;

pub struct Mapping {
    pub start: *mut u8,
    len: usize,
}

// SAFETY: it owns the mapping, which any thread may use and unmap.
unsafe impl Send for Mapping {}

impl Mapping {
    fn new(len: usize, flags: libc::c_int, fd: RawFd, offset: u64) -> io::Result<Self> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, flags | libc::MAP_POPULATE);
        // SAFETY: the kernel chooses the place, so no other memory is touched.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, fd, offset as _) };
        if start == libc::MAP_FAILED {
            Err(io::Error::last_os_error())
        } else {
            Ok(Self { start: start.cast(), len })
        }
    }

    pub fn anonymous(len: usize) -> io::Result<Self> {
        Self::new(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0)
    }

    /// # Safety
    /// The kernel must have finished with these bytes.
    #[inline]
    pub unsafe fn bytes(&mut self, offset: u64, len: usize) -> Option<&mut [u8]> {
        // SAFETY: the range is inside the mapping, and the rest is the caller's promise.
        Some(unsafe { &mut *self.range(offset, len)? })
    }

    /// A received frame, and the next one or nothing.
    ///
    /// # Safety
    /// As [`bytes`](Self::bytes), and the two must not overlap.
    #[inline]
    pub unsafe fn pair(&mut self, own: xdp_desc, next: Option<xdp_desc>) -> Option<(&mut [u8], &[u8])> {
        let range = |frame: xdp_desc| self.range(frame.addr, frame.len as usize);
        // SAFETY: the ranges are inside the mapping, and the rest is the caller's promise.
        unsafe { Some((&mut *range(own)?, next.and_then(range).map_or(&[], |next| &*next))) }
    }

    #[inline]
    fn range(&self, offset: u64, len: usize) -> Option<*mut [u8]> {
        let offset = usize::try_from(offset).ok().filter(|offset| offset.saturating_add(len) <= self.len)?;
        Some(std::ptr::slice_from_raw_parts_mut(self.start.wrapping_add(offset), len))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is this mapping, and nothing borrows it. The kernel keeps its own hold on the pages.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}

/// This side of a ring: it either produces or consumes, and the kernel does the other.
pub struct Ring<T> {
    mapping: Mapping,
    layout: libc::xdp_ring_offset,
    size: u32,
    /// This side's index, which the kernel sees once it is published.
    next: u32,
    entry: PhantomData<T>,
}

impl<T: Copy> Ring<T> {
    /// The socket has been given this ring, with `size` entries, and has answered with `layout`.
    pub fn map(socket: RawFd, offset: u64, layout: libc::xdp_ring_offset, size: u32) -> io::Result<Self> {
        let len = layout.desc as usize + size as usize * size_of::<T>();
        Ok(Self {
            mapping: Mapping::new(len, libc::MAP_SHARED, socket, offset)?,
            layout,
            size,
            next: 0,
            entry: PhantomData,
        })
    }

    #[inline]
    fn word(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the kernel's layout puts an aligned word there, which both sides use atomically.
        unsafe { AtomicU32::from_ptr(self.mapping.start.add(offset as usize).cast()) }
    }

    #[inline]
    fn entry(&self, index: u32) -> *mut T {
        self.mapping
            .start
            .wrapping_add(self.layout.desc as usize)
            .cast::<T>()
            .wrapping_add((index & (self.size - 1)) as usize)
    }

    /// Whether the kernel has stopped looking at the ring, and waits for a system call.
    pub fn needs_wakeup(&self) -> bool {
        self.word(self.layout.flags).load(Relaxed) & libc::XDP_RING_NEED_WAKEUP != 0
    }

    /// For a producer. The ring has an entry for each frame that can be in it, so it is never full.
    #[inline]
    pub fn push(&mut self, entry: T) {
        // SAFETY: the index is within the ring, and the kernel has consumed what was there.
        unsafe { self.entry(self.next).write(entry) };
        self.next = self.next.wrapping_add(1);
    }

    pub fn publish(&self) {
        self.word(self.layout.producer).store(self.next, Release);
    }

    /// For a producer: the entries that the kernel has not taken.
    pub fn pending(&self) -> u32 {
        self.next.wrapping_sub(self.word(self.layout.consumer).load(Acquire))
    }

    /// For a producer: the entry that the kernel took last.
    pub fn last_taken(&self) -> T {
        self.peek(self.pending().wrapping_add(1).wrapping_neg())
    }

    /// For a consumer: the entries that [`peek`](Self::peek) can give.
    pub fn available(&self) -> u32 {
        self.word(self.layout.producer).load(Acquire).wrapping_sub(self.next)
    }

    /// The entry that many after the next, which must be [available](Self::available).
    #[inline]
    pub fn peek(&self, ahead: u32) -> T {
        // SAFETY: the index is within the ring, and any bytes are a valid descriptor.
        unsafe { self.entry(self.next.wrapping_add(ahead)).read() }
    }

    pub fn consume(&mut self, count: u32) {
        self.next = self.next.wrapping_add(count);
        self.word(self.layout.consumer).store(self.next, Release);
    }
}
