//! The next message id of each reliable stream.
//!
//! These lie apart from the sessions, which are fetched whole for each packet, since a game uses few of its streams.

use crate::base::memory::{OutOfMemory, Preallocator, prefetch};
use crate::base::{Slot, StreamId};
use crate::delivery::FIRST_ID;

pub(crate) struct NextIds(Box<[[u16; StreamId::RELIABLE]]>);

impl NextIds {
    pub fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        memory.filled(slots, || [FIRST_ID; _]).map(Self)
    }

    pub fn reset(&mut self, slot: Slot) {
        if let Some(ids) = self.0.get_mut(slot as usize) {
            ids.fill(FIRST_ID);
        }
    }

    #[inline]
    pub fn get(&self, slot: Slot, stream: StreamId) -> u16 {
        self.0[slot as usize][stream.reliable_index()]
    }

    /// Moves a stream on by one, and returns the id that was its next.
    #[inline]
    pub fn take(&mut self, slot: Slot, stream: StreamId) -> u16 {
        let next = &mut self.0[slot as usize][stream.reliable_index()];
        std::mem::replace(next, next.wrapping_add(1))
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot, stream: StreamId) {
        prefetch(&self.0[slot as usize][stream.reliable_index()]);
    }
}
