//! Each entity's packed state in each of the last ticks.
//!
//! Entities of one kind lie in blocks, tick by tick. A tick's states fill a page, so sending touches few pages and lines.

use crate::base::memory::prefetch;

/// The bytes of one tick in a block. With a line more than a page, a row's ticks do not fall on the same cache set.
const STRIDE: usize = 4096 + 64;
/// States lie at multiples of this.
const UNIT: usize = 8;

/// Where an entity's states are.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::replication) struct Row(u32);

#[derive(Debug)]
pub(super) struct History {
    bytes: Vec<u8>,
    ticks: usize,
    /// By kind. Each has room for all of its kind's rows.
    free: Vec<Vec<Row>>,
    rows: Vec<usize>,
}

impl History {
    pub fn new(ticks: usize, kinds: usize) -> Self {
        Self { bytes: Vec::new(), ticks, free: vec![Vec::new(); kinds], rows: vec![0; kinds] }
    }

    /// `None` beyond 32 GiB.
    pub fn allocate(&mut self, kind: u8, size: usize) -> Option<Row> {
        let (free, rows) = (&mut self.free[usize::from(kind)], &mut self.rows[usize::from(kind)]);
        if free.is_empty() {
            let (start, len, count) = (self.bytes.len(), self.ticks * STRIDE, STRIDE / size);
            u32::try_from((start + len) / UNIT).ok()?;
            self.bytes.resize(start + len, 0);
            *rows += count;
            free.reserve(*rows);
            free.extend((0..count).rev().map(|row| Row(((start + row * size) / UNIT) as u32)));
        }
        free.pop()
    }

    pub fn free(&mut self, kind: u8, row: Row) {
        self.free[usize::from(kind)].push(row);
    }

    #[inline(always)]
    fn start(&self, row: Row, tick: u64) -> usize {
        row.0 as usize * UNIT + (tick as usize & (self.ticks - 1)) * STRIDE
    }

    /// The tick is not after the one in which the row last changed.
    #[inline(always)]
    pub fn state(&self, (row, size): (Row, usize), tick: u64) -> &[u8] {
        &self.bytes[self.start(row, tick)..][..size]
    }

    #[inline(always)]
    pub fn prefetch(&self, row: Row, tick: u64) {
        self.bytes.get(self.start(row, tick)).into_iter().for_each(prefetch);
    }

    /// Nothing is written while an entity rests, so this first fills in the ticks since it last `changed`.
    #[inline]
    pub fn write(&mut self, (row, size): (Row, usize), (changed, tick): (u64, u64), state: &[u8]) {
        let old = self.start(row, changed);
        for rested in (changed + 1).max((tick + 1).saturating_sub(self.ticks as u64))..tick {
            let start = self.start(row, rested);
            self.bytes.copy_within(old..old + size, start);
        }
        let start = self.start(row, tick);
        self.bytes[start..start + size].copy_from_slice(&state[..size]);
    }
}
