//! Which reliable indexes have been taken.

use crate::protocol::raknet::wire::{FIRST_NUMBER, lead};

/// How far ahead of the first missing index another is taken. No known sender goes half as far.
const SPAN: u32 = 4096;

pub(super) struct IndexWindow {
    first_missing: u32,
    /// A ring of the indexes after it.
    taken: [u64; SPAN as usize / 64],
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum IndexState {
    New,
    Taken,
    TooEarly,
}

fn bit_of(index: u32) -> (usize, u64) {
    ((index % SPAN / 64) as usize, 1 << (index % 64))
}

impl Default for IndexWindow {
    fn default() -> Self {
        Self { first_missing: FIRST_NUMBER as u32, taken: [0; _] }
    }
}

impl IndexWindow {
    #[inline]
    pub fn state_of(&self, index: u32) -> IndexState {
        let (word, bit) = bit_of(index);
        match u32::try_from(lead(index, self.first_missing)) {
            Ok(SPAN..) => IndexState::TooEarly,
            Ok(_) if self.taken[word] & bit == 0 => IndexState::New,
            _ => IndexState::Taken,
        }
    }

    pub fn has_all_before(&self, index: u32) -> bool {
        lead(index, self.first_missing) <= 0
    }

    /// Takes a new index.
    #[inline]
    pub fn take(&mut self, index: u32) {
        let (word, bit) = bit_of(index);
        self.taken[word] |= bit;
        while let (word, bit) = bit_of(self.first_missing)
            && self.taken[word] & bit != 0
        {
            self.taken[word] &= !bit;
            self.first_missing = self.first_missing.wrapping_add(1);
        }
    }
}
