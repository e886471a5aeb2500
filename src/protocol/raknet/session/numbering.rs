//! The indexes that outgoing frames get.

use crate::base::{CHANNELS, Mode, StreamId};
use crate::delivery::PartNumbers;
use crate::delivery::sequence::expand;
use crate::protocol::raknet::wire::frame::Position;
use crate::protocol::raknet::wire::{FIRST_NUMBER, NUMBER_BITS, NUMBER_MASK};

/// No frame is begun this far beyond the oldest unacknowledged one. Some peers follow only 2,048.
const WINDOW: u64 = 1024;

pub(super) struct Numbering {
    next_index: u64,
    /// Every index below this is acknowledged.
    floor: u64,
    next_split: u16,
    /// Each channel's next ordering and sequencing index.
    channels: [(u32, u32); CHANNELS],
}

impl Default for Numbering {
    fn default() -> Self {
        Self {
            next_index: FIRST_NUMBER,
            floor: FIRST_NUMBER,
            next_split: 0,
            channels: [(FIRST_NUMBER as u32, FIRST_NUMBER as u32); _],
        }
    }
}

impl Numbering {
    /// Numbers `count` messages that follow each other, and returns the first one's numbers.
    #[inline]
    pub fn begin(&mut self, stream: StreamId, count: u32, is_split: bool) -> PartNumbers {
        let (order, sequence) = &mut self.channels[usize::from(stream.channel)];
        let message = u64::from(self.next_split) << (2 * NUMBER_BITS)
            | u64::from(*sequence & NUMBER_MASK) << NUMBER_BITS
            | u64::from(*order & NUMBER_MASK);
        match stream.mode {
            Mode::ReliableOrdered => (*order, *sequence) = (order.wrapping_add(count), 0),
            mode if mode.is_sequenced() => *sequence = sequence.wrapping_add(count),
            _ => {}
        }
        self.next_split = self.next_split.wrapping_add(is_split.into());
        self.extend(stream.mode, count, PartNumbers { message, piece: 0 })
    }

    /// Numbers `count` more frames of the message that `earlier` belongs to.
    #[inline]
    pub fn extend(&mut self, mode: Mode, count: u32, earlier: PartNumbers) -> PartNumbers {
        let piece = self.next_index as u16;
        self.next_index += u64::from(if mode.is_reliable() { count } else { 0 });
        PartNumbers { piece, ..earlier }
    }

    fn index_of(&self, piece: u16) -> u64 {
        expand(piece.into(), u16::BITS, self.next_index)
    }

    /// Unpacks a part's position, reliable index and split id.
    #[inline]
    pub fn read(&self, stream: StreamId, numbers: PartNumbers) -> (Position, u32, u16) {
        let position = Position {
            stream,
            order: numbers.message as u32,
            sequence: (numbers.message >> NUMBER_BITS) as u32,
        };
        (position, self.index_of(numbers.piece) as u32, (numbers.message >> (2 * NUMBER_BITS)) as u16)
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.next_index - self.floor >= WINDOW
    }

    /// Learns the numbers of all the frames that are unacknowledged.
    pub fn raise_floor(&mut self, open: impl Iterator<Item = u16>) {
        self.floor = open.map(|piece| self.index_of(piece)).fold(self.next_index, u64::min);
    }
}
