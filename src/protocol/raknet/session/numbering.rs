//! The indexes that outgoing frames get.

use crate::delivery::sequence::expand;
use crate::delivery::{CHANNELS, Mode, Stamp, Stream};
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
    /// Numbers `count` messages that follow each other, and returns the first one's stamp.
    #[inline]
    pub fn begin(&mut self, stream: Stream, count: u32, is_split: bool) -> Stamp {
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
        self.go_on(stream.mode, count, Stamp { message, piece: 0 })
    }

    /// Numbers `count` more frames under an earlier stamp.
    #[inline]
    pub fn go_on(&mut self, mode: Mode, count: u32, earlier: Stamp) -> Stamp {
        let piece = self.next_index as u16;
        self.next_index += u64::from(if mode.is_reliable() { count } else { 0 });
        Stamp { piece, ..earlier }
    }

    fn index_of(&self, piece: u16) -> u64 {
        expand(piece.into(), u16::BITS, self.next_index)
    }

    /// A stamp's position, reliable index and split id.
    #[inline]
    pub fn read(&self, stream: Stream, stamp: Stamp) -> (Position, u32, u16) {
        let position =
            Position { stream, order: stamp.message as u32, sequence: (stamp.message >> NUMBER_BITS) as u32 };
        (position, self.index_of(stamp.piece) as u32, (stamp.message >> (2 * NUMBER_BITS)) as u16)
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.next_index - self.floor >= WINDOW
    }

    /// Learns the stamps of all the frames that are unacknowledged.
    pub fn raise_floor(&mut self, open: impl Iterator<Item = u16>) {
        self.floor = open.map(|piece| self.index_of(piece)).fold(self.next_index, u64::min);
    }
}
