//! Start-up allocation that fails with an error instead of aborting the process.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::hints::make_resident;

/// The allocation of a table was refused.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OutOfMemory {
    /// Bytes asked for so far, the refused table included.
    pub needed: usize,
}

impl From<OutOfMemory> for std::io::Error {
    fn from(_: OutOfMemory) -> Self {
        std::io::ErrorKind::OutOfMemory.into()
    }
}

/// A small request can get a block that another thread allocated and this one freed, and so share a cache line with that
/// thread's data. One of this size comes from the thread's own heap, and stays there when it is shrunk.
const LEAST_REQUEST: usize = 2048;

/// Hands out empty tables and adds up their sizes.
#[derive(Debug)]
pub(crate) struct Preallocator {
    used: usize,
    resident: bool,
}

impl Preallocator {
    /// The system supplies each page when it is first used. Suits clients and simulations.
    pub fn on_demand() -> Self {
        Self { used: 0, resident: false }
    }

    /// Every page is touched at once, so that a shard takes no page fault later.
    pub fn resident() -> Self {
        Self { used: 0, resident: true }
    }

    /// An empty vector that holds `capacity` items without growing.
    pub fn vec<T>(&mut self, capacity: usize) -> Result<Vec<T>, OutOfMemory> {
        self.used = self.used.saturating_add(capacity.saturating_mul(size_of::<T>()));
        let mut table: Vec<T> = Vec::new();
        let least = if self.resident && capacity > 0 { LEAST_REQUEST / size_of::<T>().max(1) } else { 0 };
        if table.try_reserve_exact(capacity.max(least)).is_err() {
            return Err(OutOfMemory { needed: self.used });
        }
        table.shrink_to(capacity);
        if self.resident {
            make_resident(table.spare_capacity_mut());
        }
        Ok(table)
    }

    pub fn deque<T>(&mut self, capacity: usize) -> Result<VecDeque<T>, OutOfMemory> {
        self.vec(capacity).map(VecDeque::from)
    }

    pub fn filled<T>(&mut self, len: usize, item: impl FnMut() -> T) -> Result<Box<[T]>, OutOfMemory> {
        let mut table = self.vec(len)?;
        table.resize_with(len, item);
        Ok(table.into_boxed_slice())
    }

    /// Room for `len` items, none of them written.
    pub(super) fn uninit<T>(&mut self, len: usize) -> Result<Box<[MaybeUninit<T>]>, OutOfMemory> {
        let mut table = self.vec(len)?;
        // SAFETY: the capacity is at least `len`, and `MaybeUninit` needs no initial value.
        unsafe { table.set_len(len) };
        Ok(table.into_boxed_slice())
    }

    /// `len` zero bytes.
    pub fn zeroed(&mut self, len: usize) -> Result<Box<[u8]>, OutOfMemory> {
        self.zeroed_with_resident(len, len)
    }

    /// `len` zeros, of which no more than the first `resident` are touched.
    pub fn zeroed_with_resident<T: Zeroable>(
        &mut self,
        len: usize,
        resident: usize,
    ) -> Result<Box<[T]>, OutOfMemory> {
        self.used = self.used.saturating_add(len.saturating_mul(size_of::<T>()));
        let refused = OutOfMemory { needed: self.used };
        let layout = std::alloc::Layout::array::<T>(len).map_err(|_| refused)?;
        if layout.size() == 0 {
            return Ok(Box::default());
        }
        // SAFETY: the layout is not empty.
        let start = unsafe { std::alloc::alloc_zeroed(layout) }.cast::<T>();
        if start.is_null() {
            return Err(refused);
        }
        if self.resident {
            // SAFETY: `start` is a fresh allocation of `len` items that nothing else refers to.
            make_resident(unsafe {
                std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<T>>(), len.min(resident))
            });
        }
        // SAFETY: the global allocator returned zeroed bytes with the layout of `[T]`, and those are valid items.
        Ok(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(start, len)) })
    }
}

/// # Safety
/// All bytes zero must be a valid value of the type.
pub(crate) unsafe trait Zeroable {}

// SAFETY: every bit pattern is a valid integer.
unsafe impl Zeroable for u8 {}
// SAFETY: as above.
unsafe impl Zeroable for u16 {}
// SAFETY: as above.
unsafe impl Zeroable for u32 {}
// SAFETY: it has the representation of a `u32`.
unsafe impl Zeroable for AtomicU32 {}
// SAFETY: it has the representation of a `u64`.
unsafe impl Zeroable for AtomicU64 {}
// SAFETY: an array is nothing but its items.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}
