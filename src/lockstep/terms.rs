//! What everybody in a match, and whoever reads its files, must agree on.

use super::{MAX_INPUT_BITS, MAX_SEATS, MAX_TICK_RATE, Moment, Name, Put};
use crate::base::bytes::Reader;
use crate::base::time::SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Terms {
    pub game: Name,
    pub tick_rate: u32,
    pub input_bits: usize,
    pub seats: usize,
}

impl Terms {
    pub fn new(game: Name, tick_rate: u32, input_bits: usize, seats: usize) -> Option<Self> {
        let allowed = (1..=MAX_TICK_RATE).contains(&tick_rate)
            && input_bits <= MAX_INPUT_BITS
            && (1..=MAX_SEATS).contains(&seats);
        allowed.then_some(Self { game, tick_rate, input_bits, seats })
    }

    /// Whether the two differ in nothing but their seats.
    pub fn is_same_game(&self, other: &Self) -> bool {
        *self == Self { seats: self.seats, ..*other }
    }

    /// How long so many ticks take. Counting from tick 0 keeps rounding from adding up.
    pub fn span(&self, ticks: u32) -> Moment {
        Moment::from(ticks) * SECOND as Moment / Moment::from(self.tick_rate)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.game.write(out);
        out.u8(self.tick_rate as u8).u16(self.input_bits as u16).u8(self.seats as u8);
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        Self::new(Name::read(reader)?, reader.u8()?.into(), reader.u16()?.into(), reader.u8()?.into())
    }
}
