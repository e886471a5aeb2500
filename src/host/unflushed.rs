//! What a connection has been sent in this tick, which its shard may not know of yet.

use crate::base::CHANNELS;

#[derive(Default)]
pub(super) struct Unflushed {
    tick: u32,
    /// A bit for each channel whose count is of that tick, so that a new tick has nothing to clear.
    channels: u32,
    bytes: [u32; CHANNELS],
}

impl Unflushed {
    #[inline]
    pub fn add(&mut self, channel: u8, len: usize, tick: u32) {
        let total = self.get(channel, tick).saturating_add(len as u32);
        self.channels = if self.tick == tick { self.channels } else { 0 } | 1 << channel;
        (self.tick, self.bytes[usize::from(channel)]) = (tick, total);
    }

    #[inline]
    pub fn get(&self, channel: u8, tick: u32) -> u32 {
        if self.tick == tick && self.channels >> channel & 1 == 1 {
            self.bytes[usize::from(channel)]
        } else {
            0
        }
    }
}
