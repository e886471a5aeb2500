//! Finds the slot that a connection id stands for.

use super::wire::{WireId, slot_of};
use crate::base::Slot;

/// An id names its slot. But after a hot restart that has spread the slots over more shards, a connection whose slot
/// no longer exists lies in another.
#[derive(Default)]
pub(super) struct MovedSlots(Vec<(Slot, Slot)>);

impl MovedSlots {
    /// In the order of `named`.
    pub fn add(&mut self, named: Slot, slot: Slot) {
        self.0.push((named, slot));
    }

    #[inline]
    pub fn slot_of(&self, id: WireId) -> Slot {
        let named = slot_of(id);
        self.0.binary_search_by_key(&named, |moved| moved.0).map_or(named, |place| self.0[place].1)
    }
}
