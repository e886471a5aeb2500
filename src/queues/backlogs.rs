//! By connection and channel, the bytes that the shard has and has not yet sent for the first time.
//!
//! They lie apart from the other figures, because a connection that keeps up never touches them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::base::memory::{ByChannel, OutOfMemory, Preallocator, channels_in};
use crate::base::{CHANNELS, Slot};

pub(crate) struct Backlogs {
    /// For each connection, a bit for each channel that has any. The others' bytes are out of date.
    channels: Box<[AtomicU32]>,
    bytes: ByChannel<AtomicU32>,
}

impl Backlogs {
    pub(super) fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            channels: memory.filled(slots, AtomicU32::default)?,
            bytes: ByChannel::new(slots, memory)?,
        })
    }

    /// `lanes` has a channel and the bytes of each of the connection's streams.
    pub fn set(&self, slot: Slot, lanes: impl Iterator<Item = (u8, u32)>) {
        let (mut channels, mut sums) = (0, [0; CHANNELS]);
        for (channel, bytes) in lanes.filter(|&(_, bytes)| bytes > 0) {
            channels |= 1 << channel;
            sums[usize::from(channel)] += bytes;
        }
        for channel in channels_in(channels) {
            self.bytes.get(slot as usize, channel).store(sums[usize::from(channel)], Relaxed);
        }
        self.channels[slot as usize].store(channels, Relaxed);
    }

    pub fn has_any(&self, slot: Slot) -> bool {
        self.channels[slot as usize].load(Relaxed) != 0
    }

    pub fn get(&self, slot: Slot) -> [u32; CHANNELS] {
        let mut bytes = [0; CHANNELS];
        for channel in channels_in(self.channels[slot as usize].load(Relaxed)) {
            bytes[usize::from(channel)] = self.bytes.get(slot as usize, channel).load(Relaxed);
        }
        bytes
    }
}
