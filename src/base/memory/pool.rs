//! Message bytes that one thread writes and another reads, without a copy between them.
//!
//! The thread that owns the [`Pool`] fills a [`Buffer`] and passes it through a queue. The other
//! reads it through a [`PoolReader`] and passes it back to be freed. A buffer cannot be cloned or
//! forged, so holding one proves that its bytes are not being handed out again.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::arena::Arena;
use super::blocks::{Blocks, SMALLEST_BLOCK, block_size};
use super::{OutOfMemory, PAGE, Preallocator};

const SHARED: u32 = 1 << 31;
/// The buffer has the first of [`GROWTH_STEPS`] that holds it, however few of those bytes it uses.
const GROWABLE: u32 = 1 << 30;
const GROWTH_STEPS: [usize; 2] = [512, Pool::GROWTH];
/// A mark for the pool's user.
const BORROWED: u32 = 1 << 29;

/// A reference to contiguous bytes of one pool. The default is empty and belongs to none.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    region: u32,
    /// The offset, in units of the smallest block.
    line: u32,
    /// The length, with `GROWABLE` and `BORROWED`, and with `SHARED` once there has been a second reference to the bytes.
    len: u32,
}

impl Buffer {
    pub fn len(&self) -> usize {
        (self.len & !(SHARED | GROWABLE | BORROWED)) as usize
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        if self.len & GROWABLE != 0 { Pool::growable_capacity(self.len()) } else { self.len() }
    }

    /// Whether its holder has it from the surplus, and not from a reserve.
    #[inline]
    pub fn is_borrowed(&self) -> bool {
        self.len & BORROWED != 0
    }

    #[inline]
    pub fn set_borrowed(&mut self, is_borrowed: bool) {
        self.len = self.len & !BORROWED | if is_borrowed { BORROWED } else { 0 };
    }

    /// What all references to shared bytes have in common.
    pub fn shared_place(&self) -> Option<(u32, u32)> {
        self.is_shared().then_some((self.region, self.line))
    }

    fn offset(&self) -> usize {
        self.line as usize * SMALLEST_BLOCK
    }

    fn is_shared(&self) -> bool {
        self.len & SHARED != 0
    }
}

struct Region {
    id: u32,
    allocation: NonNull<[u8]>,
    /// The first page boundary in the allocation.
    start: NonNull<u8>,
}

// SAFETY: the region is plain bytes, and every access goes through a `Buffer`: writing takes an
// unshared one by `&mut`, reading takes one by `&`, and unshared buffers never overlap.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    fn new(len: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let bytes = Box::leak(memory.zeroed(len + PAGE)?);
        let padding = bytes.as_ptr().addr().wrapping_neg() % PAGE;
        let allocation = NonNull::from(bytes);
        // SAFETY: the padding is less than the page that was added for it.
        let start = unsafe { allocation.cast::<u8>().add(padding) };
        Ok(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), allocation, start })
    }

    /// Where the buffer's bytes are. A buffer of another pool has none here.
    #[inline]
    fn locate(&self, buffer: &Buffer) -> NonNull<[u8]> {
        if buffer.region != self.id {
            return NonNull::slice_from_raw_parts(self.start, 0);
        }
        // SAFETY: this region's pool made the buffer, so it lies inside the allocation.
        NonNull::slice_from_raw_parts(unsafe { self.start.add(buffer.offset()) }, buffer.len())
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::leak`, and every slice of it borrowed the region.
        drop(unsafe { Box::from_raw(self.allocation.as_ptr()) });
    }
}

/// Reads a pool's buffers from any thread.
pub(crate) struct PoolReader(Arc<Region>);

impl PoolReader {
    #[inline]
    pub fn bytes<'a>(&'a self, buffer: &'a Buffer) -> &'a [u8] {
        // SAFETY: the bytes are initialised. They can be neither written nor freed while `buffer`
        // is borrowed, and the region lives as long as `self`.
        unsafe { self.0.locate(buffer).as_ref() }
    }
}

/// Bytes of a pool, for messages up to a page and for larger ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct PoolSize {
    pub small: usize,
    pub large: usize,
}

/// Blocks for small messages and an arena for large ones, apart so that neither fragments the other.
pub(crate) struct Pool {
    reader: PoolReader,
    blocks: Blocks,
    arena: Arena,
    arena_start: usize,
    /// How many references there are to each shared buffer, by where it starts. Empty if it shares none.
    ref_counts: Box<[u32]>,
}

impl Pool {
    /// What a growable buffer can hold.
    pub const GROWTH: usize = 2048;

    pub fn new(size: PoolSize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let [small, large] = [size.small, size.large].map(|bytes| bytes / PAGE);
        Ok(Self {
            reader: PoolReader(Arc::new(Region::new((small + large) * PAGE, memory)?)),
            blocks: Blocks::new(small, memory)?,
            arena: Arena::new(large, memory)?,
            arena_start: small * PAGE,
            ref_counts: Box::default(),
        })
    }

    /// A pool whose buffers can be [shared](Self::share).
    pub fn with_sharing(size: PoolSize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let ref_counts = memory.filled(size.small / SMALLEST_BLOCK + size.large / PAGE, || 0)?;
        Ok(Self { ref_counts, ..Self::new(size, memory)? })
    }

    /// What a growable buffer of `len` bytes has room for.
    #[inline]
    pub fn growable_capacity(len: usize) -> usize {
        GROWTH_STEPS[usize::from(len > GROWTH_STEPS[0])]
    }

    pub fn reader(&self) -> PoolReader {
        PoolReader(Arc::clone(&self.reader.0))
    }

    pub fn free_bytes(&self) -> PoolSize {
        PoolSize { small: self.blocks.free_bytes(), large: self.arena.free_bytes() }
    }

    /// What [`free_bytes`](Self::free_bytes) leaves out, because it serves only messages of certain sizes.
    pub fn stranded_bytes(&self) -> usize {
        self.blocks.stranded_bytes()
    }

    /// `len` bytes, holding whatever was there before.
    #[inline]
    pub fn allocate(&mut self, len: usize) -> Option<Buffer> {
        if len > PAGE {
            return self.allocate_within(len, 0..usize::MAX);
        }
        self.blocks.take(len).map(|offset| self.buffer_at(offset, len))
    }

    pub fn allocate_copy(&mut self, bytes: &[u8]) -> Option<Buffer> {
        let mut buffer = self.allocate(bytes.len())?;
        self.bytes_mut(&mut buffer).copy_from_slice(bytes);
        Some(buffer)
    }

    /// More than a page, between two offsets of the arena.
    pub fn allocate_within(&mut self, len: usize, place: Range<usize>) -> Option<Buffer> {
        let offset = (len < BORROWED as usize).then(|| self.arena.take(len, place))??;
        Some(self.buffer_at(self.arena_start + offset, len))
    }

    #[inline]
    fn buffer_at(&self, offset: usize, len: usize) -> Buffer {
        Buffer { region: self.reader.0.id, line: (offset / SMALLEST_BLOCK) as u32, len: len as u32 }
    }

    /// Where in the arena a buffer lies, if it does.
    pub fn place_of(&self, buffer: &Buffer) -> Option<Range<usize>> {
        buffer.offset().checked_sub(self.arena_start).map(|start| start..start + buffer.len())
    }

    /// An empty buffer to [`append`](Self::append) to.
    pub fn allocate_growable(&mut self) -> Option<Buffer> {
        self.allocate(GROWTH_STEPS[0]).map(|buffer| Buffer { len: GROWABLE, ..buffer })
    }

    /// Makes a buffer longer by `len` bytes, and returns those.
    #[inline(always)]
    pub fn append<'a>(&'a mut self, buffer: &'a mut Buffer, len: usize) -> Option<&'a mut [u8]> {
        let start = buffer.len();
        if buffer.is_shared() {
            return None;
        } else if len > buffer.capacity() - start {
            self.move_to_grow(buffer, start + len)?;
        }
        buffer.len += len as u32;
        self.bytes_mut(buffer).get_mut(start..)
    }

    /// Moves a growable buffer to the larger block. Its length must then be raised to `wanted`,
    /// which is what tells the size of its block.
    #[inline(never)]
    fn move_to_grow(&mut self, buffer: &mut Buffer, wanted: usize) -> Option<()> {
        let may_grow =
            buffer.len & GROWABLE != 0 && buffer.region == self.reader.0.id && wanted <= Self::GROWTH;
        let mut larger = may_grow.then(|| self.allocate(Self::GROWTH))??;
        let mut bytes = [0; GROWTH_STEPS[0]];
        bytes[..buffer.len()].copy_from_slice(self.bytes(buffer));
        self.bytes_mut(&mut larger)[..bytes.len()].copy_from_slice(&bytes);
        let smaller = std::mem::replace(buffer, Buffer { len: buffer.len, ..larger });
        self.free(smaller);
        Some(())
    }

    /// Keeps the first `len` bytes, in place if they need the same size of block and otherwise in a new buffer.
    pub fn shrink(&mut self, mut buffer: Buffer, len: usize) -> Option<Buffer> {
        let room = |len: usize| {
            if len > PAGE { len.next_multiple_of(PAGE) } else { block_size(len) }
        };
        let len = len.min(buffer.len());
        if room(len) == room(buffer.capacity()) && buffer.len & (SHARED | GROWABLE) == 0 {
            buffer.len -= (buffer.len() - len) as u32;
            return Some(buffer);
        }
        let mut smaller = self.allocate(len);
        if let Some(smaller) = &mut smaller {
            let reader = self.reader();
            if let Some(bytes) = reader.bytes(&buffer).get(..len) {
                self.bytes_mut(smaller).copy_from_slice(bytes);
            }
        }
        self.free(buffer);
        smaller
    }

    pub fn bytes<'a>(&'a self, buffer: &'a Buffer) -> &'a [u8] {
        self.reader.bytes(buffer)
    }

    /// The bytes to write. A shared buffer has none.
    #[inline]
    pub fn bytes_mut<'a>(&'a mut self, buffer: &'a mut Buffer) -> &'a mut [u8] {
        if buffer.is_shared() {
            return &mut [];
        }
        // SAFETY: this is the only reference to the bytes and it is borrowed mutably.
        unsafe { self.reader.0.locate(buffer).as_mut() }
    }

    /// A second reference to the same bytes, which are read-only from now on.
    pub fn share(&mut self, buffer: &mut Buffer) -> Buffer {
        if buffer.region != self.reader.0.id {
            return Buffer::default();
        }
        let count = self.ref_count(buffer);
        *count = if buffer.is_shared() { *count + 1 } else { 2 };
        buffer.len |= SHARED;
        Buffer { ..*buffer }
    }

    #[inline]
    pub fn free(&mut self, buffer: Buffer) {
        if buffer.region != self.reader.0.id {
            return;
        }
        if buffer.is_shared() {
            let count = self.ref_count(&buffer);
            *count -= 1;
            if *count > 0 {
                return;
            }
        }
        match buffer.offset().checked_sub(self.arena_start) {
            Some(offset) => self.arena.give_back(offset, buffer.len()),
            None => self.blocks.give_back(buffer.offset(), buffer.capacity()),
        }
    }

    fn ref_count(&mut self, buffer: &Buffer) -> &mut u32 {
        let in_arena = buffer.offset().saturating_sub(self.arena_start);
        &mut self.ref_counts[(buffer.offset() - in_arena) / SMALLEST_BLOCK + in_arena / PAGE]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: PoolSize = PoolSize { small: 16 * PAGE, large: 150 * PAGE };

    fn pool() -> Pool {
        Pool::with_sharing(SIZE, &mut Preallocator::on_demand()).unwrap()
    }

    #[test]
    fn buffers_never_overlap_and_all_come_back() {
        let (mut pool, mut rng) = (pool(), fastrand::Rng::with_seed(4));
        let reader = pool.reader();
        let mut held: Vec<(Buffer, u8)> = Vec::new();
        for _ in 0..10_000 {
            let longest = 1 << rng.u8(4..18);
            if let Some(mut buffer) = pool.allocate(rng.usize(..=longest)) {
                let fill = rng.u8(..);
                pool.bytes_mut(&mut buffer).fill(fill);
                if rng.u8(..4) == 0 {
                    held.push((pool.share(&mut buffer), fill));
                }
                held.push((buffer, fill));
            }
            while held.len() > rng.usize(..200) {
                let (buffer, fill) = held.swap_remove(rng.usize(..held.len()));
                assert!(reader.bytes(&buffer).iter().all(|&byte| byte == fill));
                pool.free(buffer);
            }
        }
        held.into_iter().for_each(|(buffer, _)| pool.free(buffer));
        assert_eq!(pool.free_bytes(), SIZE);
    }

    #[test]
    fn a_growable_buffer_keeps_its_bytes_up_to_its_limit() {
        let mut pool = pool();
        let mut buffer = pool.allocate_growable().unwrap();
        (0..16).for_each(|step| pool.append(&mut buffer, 128).unwrap().fill(step));
        assert!(pool.append(&mut buffer, 1).is_none());
        assert!(
            pool.bytes(&buffer).iter().enumerate().all(|(index, &byte)| usize::from(byte) == index / 128)
        );
        pool.free(buffer);
        assert_eq!(pool.free_bytes(), SIZE);
    }

    #[test]
    fn a_buffer_lies_where_it_was_asked_for() {
        let mut pool = pool();
        let places: Vec<_> = std::iter::from_fn(|| {
            pool.allocate_within(3 * PAGE - 1, 100 * PAGE..107 * PAGE)
                .and_then(|buffer| pool.place_of(&buffer))
        })
        .collect();
        assert_eq!(places, [100 * PAGE..103 * PAGE - 1, 103 * PAGE..106 * PAGE - 1]);
    }

    #[test]
    fn a_buffer_of_another_pool_gives_no_access() {
        let (mut ours, mut theirs) = (pool(), pool());
        let mut buffer = theirs.allocate(10).unwrap();
        assert!(ours.bytes_mut(&mut buffer).is_empty());
        assert!(ours.reader().bytes(&buffer).is_empty());
    }
}
