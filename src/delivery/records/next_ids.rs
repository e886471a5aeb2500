//! The next message id of each reliable stream.
//!
//! These lie apart from the sessions, which are fetched whole for each packet, since a game uses few of its streams.

use crate::base::memory::{ByChannel, OutOfMemory, Preallocator, prefetch};
use crate::base::saved::{Restored, StateReader, StateWriter, require};
use crate::base::{CHANNELS, Mode, Slot, StreamId};
use crate::delivery::FIRST_ID;

/// How many ids each reliable mode of a channel has used.
pub(crate) struct NextIds(ByChannel<[u16; 3]>);

#[inline]
fn index_of(mode: Mode) -> usize {
    mode as usize - Mode::Reliable as usize
}

impl NextIds {
    pub fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        ByChannel::new(slots, memory).map(Self)
    }

    pub fn reset(&mut self, slot: Slot) {
        self.0.reset(slot as usize);
    }

    #[inline]
    pub fn get(&self, slot: Slot, stream: StreamId) -> u16 {
        FIRST_ID.wrapping_add(self.0.get(slot as usize, stream.channel)[index_of(stream.mode)])
    }

    /// Moves a stream on by one, and returns the id that was its next.
    #[inline]
    pub fn take(&mut self, slot: Slot, stream: StreamId) -> u16 {
        let used = &mut self.0.get_mut(slot as usize, stream.channel)[index_of(stream.mode)];
        FIRST_ID.wrapping_add(std::mem::replace(used, used.wrapping_add(1)))
    }

    pub fn save(&self, out: &mut StateWriter, slot: Slot) {
        out.fields(self.0.in_use(slot as usize).map(|(channel, [a, b, c])| (channel, a, b, c)));
    }

    pub fn restore(&mut self, input: &mut StateReader, slot: Slot) -> Restored {
        while let Some((channel, a, b, c)) = input.next::<(u8, u16, u16, u16)>()? {
            require(usize::from(channel) < CHANNELS)?;
            *self.0.get_mut(slot as usize, channel) = [a, b, c];
        }
        Ok(())
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot, stream: StreamId) {
        prefetch(self.0.get(slot as usize, stream.channel));
    }
}
