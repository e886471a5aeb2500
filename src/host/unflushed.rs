//! What each connection has been sent in this tick, which its shard may not know of yet.

use crate::base::memory::{ByChannel, OutOfMemory, Preallocator};

#[derive(Clone, Copy, Default)]
struct Fresh {
    tick: u32,
    /// A bit for each channel whose count is of that tick, so that a new tick has nothing to clear.
    channels: u32,
}

pub(super) struct Unflushed {
    /// The index of the host's first connection.
    first: usize,
    fresh: Box<[Fresh]>,
    bytes: ByChannel<u32>,
}

impl Unflushed {
    pub fn new(first: usize, count: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            first,
            fresh: memory.filled(count, Fresh::default)?,
            bytes: ByChannel::new(count, memory)?,
        })
    }

    #[inline]
    pub fn add(&mut self, index: usize, channel: u8, len: usize, tick: u32) {
        let slot = index - self.first;
        let (fresh, bytes) = (&mut self.fresh[slot], self.bytes.get_mut(slot, channel));
        let channels = if fresh.tick == tick { fresh.channels } else { 0 };
        *bytes = if channels >> channel & 1 == 1 { *bytes } else { 0 }.saturating_add(len as u32);
        *fresh = Fresh { tick, channels: channels | 1 << channel };
    }

    pub fn get(&self, index: usize, channel: u8, tick: u32) -> u32 {
        let slot = index - self.first;
        let is_fresh = self.fresh[slot].tick == tick && self.fresh[slot].channels >> channel & 1 == 1;
        if is_fresh { *self.bytes.get(slot, channel) } else { 0 }
    }
}
