//! Places small messages: each page is cut into blocks of one size for as long as any is in use.

use super::{Id, List, OutOfMemory, PAGE, Preallocator, Slab};

/// Blocks start on cache lines, so the two threads that use a pool never share one.
pub(crate) const SMALLEST_BLOCK: usize = 64;
const CLASSES: usize = (PAGE / SMALLEST_BLOCK).ilog2() as usize + 1;

struct Page {
    /// One bit for each free block.
    free: u64,
}

/// Decides which bytes a block occupies. It never touches them.
pub(super) struct Blocks {
    pages: Slab<Page>,
    /// For each block size, the pages that have a free block.
    open: [List<Page>; CLASSES],
}

/// The block that holds `len` bytes.
#[inline]
pub(crate) fn block_size(len: usize) -> usize {
    len.max(SMALLEST_BLOCK).next_power_of_two()
}

fn class_of(len: usize) -> usize {
    (block_size(len) / SMALLEST_BLOCK).ilog2() as usize
}

fn all_free(class: usize) -> u64 {
    u64::MAX >> (64 - (64 >> class))
}

impl Blocks {
    pub fn new(pages: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self { pages: Slab::new(pages, memory)?, open: Default::default() })
    }

    pub fn free_bytes(&self) -> usize {
        self.pages.vacant() * PAGE
    }

    /// The free blocks of the pages that are in use. It visits each of those.
    pub fn stranded_bytes(&self) -> usize {
        let of_class = |(class, open): (usize, &List<Page>)| {
            let blocks: u32 = open.iter(&self.pages).map(|id| self.pages[id].free.count_ones()).sum();
            blocks as usize * (SMALLEST_BLOCK << class)
        };
        self.open.iter().enumerate().map(of_class).sum()
    }

    /// The offset of a free block of at least `len` bytes, which is at most a page.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let class = class_of(len);
        let id = match self.open[class].front() {
            Some(id) => id,
            None => {
                let id = self.pages.insert(Page { free: all_free(class) }).ok()?;
                self.open[class].push_back(&mut self.pages, id);
                id
            }
        };
        let page = &mut self.pages[id];
        let block = page.free.trailing_zeros() as usize;
        page.free &= page.free - 1;
        if page.free == 0 {
            self.open[class].remove(&mut self.pages, id);
        }
        Some(id.index() * PAGE + ((block * SMALLEST_BLOCK) << class))
    }

    #[inline]
    pub fn give_back(&mut self, offset: usize, len: usize) {
        let class = class_of(len);
        let id: Id<Page> = Id::from_index(offset / PAGE);
        let was_full = self.pages[id].free == 0;
        self.pages[id].free |= 1 << ((offset % PAGE / SMALLEST_BLOCK) >> class);
        if self.pages[id].free == all_free(class) {
            self.open[class].remove(&mut self.pages, id);
            self.pages.remove(id);
        } else if was_full {
            self.open[class].push_back(&mut self.pages, id);
        }
    }
}
