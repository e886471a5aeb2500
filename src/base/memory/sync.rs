//! The shared memory under the [ring](super::ring). The Loom tests compile the ring against their own
//! version of this module.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
pub(super) use std::sync::Arc;
pub(super) use std::sync::atomic::AtomicUsize;

use super::hints::prefetch;
use super::preallocator::{OutOfMemory, Preallocator};

/// Uninitialised cells, so that a client's pages stay unmapped until its queue first reaches them.
pub(super) struct Cells<T>(Box<[MaybeUninit<UnsafeCell<T>>]>);

impl<T> Cells<T> {
    pub fn new(len: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        memory.uninit(len).map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> *const T {
        self.get_mut(index)
    }

    #[inline]
    pub fn get_mut(&self, index: usize) -> *mut T {
        UnsafeCell::raw_get(self.0[index].as_ptr())
    }

    #[inline]
    pub fn prefetch(&self, index: usize) {
        if let Some(cell) = self.0.get(index) {
            prefetch(cell);
        }
    }
}
