//! Puts a split message together in the buffer that the application will read.

use crate::base::memory::PAGE;
use crate::config::limits::FRAGMENT_UNIT;
use crate::queues::{ReceivePool, RecvBuffer};

/// The message's bytes, followed by one bit for each unit of them that has arrived.
pub(crate) struct Assembly {
    pub buffer: RecvBuffer,
    missing_units: u32,
}

/// Whether a fragment lies inside its message, on unit boundaries except at the end.
pub(crate) fn is_well_cut(offset: usize, len: usize, total: usize) -> bool {
    // The peer chooses the offset, and on a 32-bit system the sum can overflow.
    let end = offset.saturating_add(len);
    len > 0
        && offset.is_multiple_of(FRAGMENT_UNIT)
        && (end == total || (end < total && end.is_multiple_of(FRAGMENT_UNIT)))
}

impl Assembly {
    /// The buffer has the message's [`reassembly_size`](crate::config::limits::reassembly_size).
    pub fn new(pool: &mut ReceivePool, mut buffer: RecvBuffer, total: usize) -> Self {
        pool.bytes_mut(&mut buffer)[total..].fill(0);
        Self { buffer, missing_units: total.div_ceil(FRAGMENT_UNIT) as u32 }
    }

    /// A buffer of that size with bytes and bits in it. `None` if nothing is missing.
    pub fn resume(pool: &ReceivePool, buffer: RecvBuffer, total: usize) -> Option<Self> {
        let arrived = pool.bytes(&buffer).get(total..)?;
        let is_missing = |unit: &usize| arrived[unit / 8] >> (unit % 8) & 1 == 0;
        let missing_units = (0..total.div_ceil(FRAGMENT_UNIT)).filter(is_missing).count() as u32;
        (missing_units > 0).then_some(Self { buffer, missing_units })
    }

    /// Whether its buffer is in the arena.
    pub fn is_transfer(&self) -> bool {
        self.buffer.len() > PAGE
    }

    /// Whether a fragment of this length could be the last that is missing.
    pub fn may_complete_with(&self, len: usize) -> bool {
        self.missing_units as usize <= len.div_ceil(FRAGMENT_UNIT)
    }

    pub fn is_complete(&self) -> bool {
        self.missing_units == 0
    }

    /// Stores a well-cut fragment, and returns about how many of its bytes were new.
    pub fn add(&mut self, pool: &mut ReceivePool, total: usize, offset: usize, bytes: &[u8]) -> usize {
        let (message, arrived) = pool.bytes_mut(&mut self.buffer).split_at_mut(total);
        message[offset..offset + bytes.len()].copy_from_slice(bytes);
        let (mut unit, end) = (offset / FRAGMENT_UNIT, (offset + bytes.len()).div_ceil(FRAGMENT_UNIT));
        let mut new_units = 0;
        while unit < end {
            let count = (8 - unit % 8).min(end - unit);
            let mask = (u8::MAX >> (8 - count)) << (unit % 8);
            new_units += (mask & !arrived[unit / 8]).count_ones();
            arrived[unit / 8] |= mask;
            unit += count;
        }
        self.missing_units -= new_units;
        new_units as usize * FRAGMENT_UNIT
    }
}
