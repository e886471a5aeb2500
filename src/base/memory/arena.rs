//! Places large messages: each gets a run of whole pages, the lowest that fits.

use std::ops::Range;

use super::{OutOfMemory, PAGE, Preallocator};

/// Decides which pages a message occupies. It never touches them.
pub(super) struct Arena {
    /// One bit for each page in use.
    taken: Box<[u64]>,
    pages: usize,
    free_pages: usize,
}

impl Arena {
    pub fn new(pages: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self { taken: memory.filled(pages.div_ceil(64), || 0)?, pages, free_pages: pages })
    }

    pub fn free_bytes(&self) -> usize {
        self.free_pages * PAGE
    }

    /// The offset of `len` free bytes within `place`.
    pub fn take(&mut self, len: usize, place: Range<usize>) -> Option<usize> {
        let wanted = len.div_ceil(PAGE);
        if wanted > self.free_pages {
            return None;
        }
        let (mut end, limit) = (place.start / PAGE, self.pages.min(place.end / PAGE));
        while end < limit {
            let start = self.seek(end..limit, false);
            end = self.seek(start..limit.min(start + wanted), true);
            if end - start == wanted {
                self.flip(start..end);
                self.free_pages -= wanted;
                return Some(start * PAGE);
            }
        }
        None
    }

    pub fn give_back(&mut self, offset: usize, len: usize) {
        let (start, pages) = (offset / PAGE, len.div_ceil(PAGE));
        self.flip(start..start + pages);
        self.free_pages += pages;
    }

    /// The first page in `range` that is taken, or that is free; the range's end if there is none.
    fn seek(&self, range: Range<usize>, taken: bool) -> usize {
        let mut page = range.start;
        while page < range.end {
            let word = self.taken[page / 64];
            match (if taken { word } else { !word }) >> (page % 64) {
                0 => page += 64 - page % 64,
                bits => return range.end.min(page + bits.trailing_zeros() as usize),
            }
        }
        range.end
    }

    fn flip(&mut self, pages: Range<usize>) {
        for page in pages {
            self.taken[page / 64] ^= 1 << (page % 64);
        }
    }
}
