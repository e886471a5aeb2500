//! The size limits that peers have announced, where they are below this host's own, for `send` to check.
//!
//! A table of every stream's limit is too large to give to each connection. But peers that run one
//! release of a game have the same, so they share one. The shard writes, before the connected event.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::{Slot, StreamId};

/// How many different sets of lower limits a shard's peers can have at a time.
const TABLES: usize = 64;
const NONE: u32 = u32::MAX;

/// By [`StreamId::index`]. A limit that is not below the host's own is `NONE`.
type Sizes = [u32; StreamId::COUNT];

struct Table {
    sizes: [AtomicU32; StreamId::COUNT],
    users: AtomicU32,
}

impl Table {
    fn is_unused(&self) -> bool {
        self.users.load(Relaxed) == 0
    }

    fn holds(&self, sizes: &Sizes) -> bool {
        self.sizes.iter().map(|size| size.load(Relaxed)).eq(sizes.iter().copied())
    }
}

struct Entry {
    /// The lowest of the peer's limits. It stands for them all if no table was free.
    least: AtomicU32,
    table: AtomicU32,
}

pub(crate) struct PeerLimits {
    entries: Box<[Entry]>,
    tables: Box<[Table]>,
}

impl PeerLimits {
    pub(super) fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let table =
            || Table { sizes: std::array::from_fn(|_| AtomicU32::default()), users: AtomicU32::default() };
        Ok(Self {
            entries: memory.filled(slots, || Entry { least: NONE.into(), table: NONE.into() })?,
            tables: memory.filled(slots.min(TABLES), table)?,
        })
    }

    /// `lower_limit` gives the peer's limit for a stream, if it is below the host's own.
    pub fn set(&self, slot: Slot, lower_limit: impl Fn(StreamId) -> Option<usize>) {
        self.clear(slot);
        let mut sizes: Sizes = [NONE; _];
        StreamId::all()
            .for_each(|stream| sizes[stream.index()] = lower_limit(stream).map_or(NONE, |size| size as u32));
        let least = sizes.into_iter().fold(NONE, u32::min);
        if least != NONE {
            let entry = &self.entries[slot as usize];
            entry.table.store(self.share_table(&sizes).map_or(NONE, |index| index as u32), Relaxed);
            entry.least.store(least, Relaxed);
        }
    }

    fn share_table(&self, sizes: &Sizes) -> Option<usize> {
        let same = self.tables.iter().position(|table| table.holds(sizes));
        let index = same.or_else(|| self.tables.iter().position(Table::is_unused))?;
        let table = &self.tables[index];
        if table.users.fetch_add(1, Relaxed) == 0 {
            table.sizes.iter().zip(sizes).for_each(|(cell, &size)| cell.store(size, Relaxed));
        }
        Some(index)
    }

    pub fn clear(&self, slot: Slot) {
        let entry = &self.entries[slot as usize];
        entry.least.store(NONE, Relaxed);
        if let Some(table) = self.tables.get(entry.table.swap(NONE, Relaxed) as usize) {
            table.users.fetch_sub(1, Relaxed);
        }
    }

    /// The streams on which the peer takes less than this host.
    pub fn lower(&self, slot: Slot) -> impl Iterator<Item = (StreamId, usize)> {
        let has_any = self.entries[slot as usize].least.load(Relaxed) != NONE;
        let limits = has_any
            .then(StreamId::all)
            .into_iter()
            .flatten()
            .map(move |stream| (stream, self.get(slot, stream)));
        limits.filter(|&(_, limit)| limit != NONE as usize)
    }

    /// The largest message that the peer takes, or more if the host's own limit is the lower.
    #[inline]
    pub fn get(&self, slot: Slot, stream: StreamId) -> usize {
        let entry = &self.entries[slot as usize];
        let table = self.tables.get(entry.table.load(Relaxed) as usize);
        table.map_or(&entry.least, |table| &table.sizes[stream.index()]).load(Relaxed) as usize
    }
}
