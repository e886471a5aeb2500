//! Puts a split message together in the buffer that the application will read.

use crate::config::limits::{FRAGMENT_UNIT, reassembly_size};
use crate::queues::{BufferClass, EventSender, RecvBuffer};

/// The message's bytes, followed by one bit for each unit of them that has arrived.
pub(crate) struct Assembly {
    pub buffer: RecvBuffer,
    missing_units: u32,
}

/// Whether a fragment lies inside its message, on unit boundaries except at the end.
pub(crate) fn is_well_cut(offset: usize, len: usize, total: usize) -> bool {
    let end = offset + len;
    len > 0
        && offset.is_multiple_of(FRAGMENT_UNIT)
        && (end == total || (end < total && end.is_multiple_of(FRAGMENT_UNIT)))
}

impl Assembly {
    pub fn reserve(events: &mut EventSender, total: usize, class: BufferClass) -> Option<Self> {
        let mut buffer = events.allocate(reassembly_size(total), class)?;
        events.bytes_mut(&mut buffer)[total..].fill(0);
        Some(Self { buffer, missing_units: total.div_ceil(FRAGMENT_UNIT) as u32 })
    }

    pub fn is_complete(&self) -> bool {
        self.missing_units == 0
    }

    /// Stores a well-cut fragment, and returns about how many of its bytes were new.
    pub fn add(&mut self, events: &mut EventSender, total: usize, offset: usize, bytes: &[u8]) -> usize {
        let (message, arrived) = events.bytes_mut(&mut self.buffer).split_at_mut(total);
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
