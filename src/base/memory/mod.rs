//! Fixed-capacity containers. Each takes all its memory from a [`Preallocator`] when it is built.

mod arena;
mod blocks;
mod by_channel;
mod hints;
mod index;
mod list;
mod offset;
mod pool;
mod preallocator;
pub(crate) mod ring;
#[cfg(test)]
mod ring_tests;
mod slab;
mod sparse;
mod sync;
mod wheel;

pub(crate) use blocks::{SMALLEST_BLOCK, block_size};
pub(crate) use by_channel::{ByChannel, CHANNELS, channels_in};
pub(crate) use hints::{prefetch, prefetch_bytes};
pub(crate) use index::HashIndex;
pub(crate) use list::List;
pub(crate) use offset::Offset;
pub(crate) use pool::{Buffer, Pool, PoolReader, PoolSize};
pub(crate) use preallocator::{OutOfMemory, Preallocator};
pub(crate) use slab::{Id, Slab};
pub(crate) use sparse::SparseMap;
pub(crate) use wheel::TimerWheel;

/// The unit in which pools are divided. Messages up to this size live in blocks.
pub(crate) const PAGE: usize = 4096;

/// Keeps a value on cache lines of its own. Two lines, because CPUs prefetch them in pairs.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);
