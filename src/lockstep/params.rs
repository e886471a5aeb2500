//! The parameters that all players of a match, and all readers of its files, must agree on.

use super::limits::{MAX_INPUT_BITS, MAX_SEATS, MAX_TICK_RATE};
use super::name::Name;
use crate::base::bytes::{Reader, VecWriter};
use crate::base::time::SECOND;

/// Microseconds on the local clock. They are signed because tick 0 of a resumed match can lie before
/// the clock's start.
pub(super) type SignedMicros = i64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct MatchParams {
    pub game: Name,
    pub tick_rate: u32,
    pub input_bits: usize,
    pub seats: usize,
}

impl MatchParams {
    pub fn new(game: Name, tick_rate: u32, input_bits: usize, seats: usize) -> Option<Self> {
        let allowed = (1..=MAX_TICK_RATE).contains(&tick_rate)
            && input_bits <= MAX_INPUT_BITS
            && (1..=MAX_SEATS).contains(&seats);
        allowed.then_some(Self { game, tick_rate, input_bits, seats })
    }

    /// Whether the two are equal apart from their number of seats.
    pub fn is_same_game(&self, other: &Self) -> bool {
        *self == Self { seats: self.seats, ..*other }
    }

    /// The duration of this many ticks. Callers count from tick 0, so that rounding errors do not add
    /// up.
    pub fn duration_of(&self, ticks: u32) -> SignedMicros {
        SignedMicros::from(ticks) * SECOND as SignedMicros / SignedMicros::from(self.tick_rate)
    }

    pub fn write(&self, out: &mut VecWriter) {
        self.game.write(out);
        out.u8(self.tick_rate as u8).u16(self.input_bits as u16).u8(self.seats as u8);
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        Self::new(Name::read(reader)?, reader.u8()?.into(), reader.u16()?.into(), reader.u8()?.into())
    }
}
