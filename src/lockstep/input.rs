//! One player's input in packed form, and the batch that carries inputs to the server.

use super::limits::MAX_INPUT_BITS;
use super::params::MatchParams;
use crate::base::bits::{self, Pack, Stream, Zero};

const INPUT_BYTES: usize = MAX_INPUT_BITS / 8;

/// An input's bits, XORed with those of the default input. All zeros therefore mean the default input,
/// so the server can substitute it without knowing the game.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct PackedInput([u8; INPUT_BYTES]);

impl PackedInput {
    /// `None` if the input does not fit in `width` bits.
    pub fn pack<I: Pack + Default>(mut input: I, width: usize) -> Option<Self> {
        let packed = Self::raw(&mut input, Zero::Exact)?.xor_default::<I>(Zero::Exact);
        let spare = |(index, byte): (usize, &u8)| u32::from(*byte) >> width.saturating_sub(8 * index).min(8);
        packed.0.iter().enumerate().map(spare).all(|bits| bits == 0).then_some(packed)
    }

    pub fn unpack<I: Pack + Default>(self, zero: Zero) -> I {
        let mut input = I::default();
        bits::read_front(&mut input, &self.xor_default::<I>(zero).0, zero)
            .map_or_else(|_| I::default(), |_| input)
    }

    fn raw(input: &mut impl Pack, zero: Zero) -> Option<Self> {
        let mut packed = Self::default();
        bits::write_as(input, &mut packed.0, zero).ok().map(|_| packed)
    }

    fn xor_default<I: Pack + Default>(self, zero: Zero) -> Self {
        let default = Self::raw(&mut I::default(), zero).unwrap_or_default();
        Self(std::array::from_fn(|index| self.0[index] ^ default.0[index]))
    }

    /// Packs one bit for whether the input differs from `before`, and then the input if it does. When
    /// reading, an unchanged input keeps its current value.
    pub fn pack_change(&mut self, before: &Self, width: usize, stream: &mut impl Stream) -> bits::Result {
        let mut changed = self != before;
        stream.bool(&mut changed)?;
        for (index, byte) in self.0.iter_mut().enumerate().take(if changed { width.div_ceil(8) } else { 0 }) {
            stream.int(byte, 0..=u8::MAX >> (8 * index + 8).saturating_sub(width))?;
        }
        Ok(())
    }
}

/// An input as the client sampled it. The server has no game and cannot call `Game::carry_over`, so the
/// client sends that result too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct InputSample {
    pub input: PackedInput,
    /// What the server substitutes for the following inputs while they are late.
    pub carried: PackedInput,
}

impl InputSample {
    /// An input that does not fit in `width` bits becomes the default one.
    pub fn new<I: Pack + Default>(input: I, carried: I, width: usize) -> Self {
        let carried = PackedInput::pack(carried, width).unwrap_or_default();
        PackedInput::pack(input, width).map_or_else(Self::default, |input| Self { input, carried })
    }

    /// Whether part of the input does not carry over. A newer input cannot replace such a press.
    pub fn has_press(&self) -> bool {
        self.input != self.carried
    }
}

/// One player's inputs for consecutive ticks, each encoded as a change from the one before.
#[derive(Default)]
pub(super) struct InputBatch {
    width: usize,
    pub samples: bits::List<InputSample, { Self::MAX }>,
}

impl InputBatch {
    /// This many inputs of the largest size still fit in one unreliable message.
    pub const MAX: usize = 31;

    pub fn new(params: &MatchParams) -> Self {
        Self { width: params.input_bits, ..Self::default() }
    }
}

impl Pack for InputBatch {
    /// Only the last input's carried part can be needed as a substitute, so the earlier inputs send
    /// just one bit for whether they have a press.
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        let (mut before, nothing) = Default::default();
        stream.list(&mut self.samples, |stream, sample| {
            let mut has_press = sample.has_press();
            if stream.is_reading() {
                sample.input = before;
            }
            sample.input.pack_change(&before, self.width, stream)?;
            stream.bool(&mut has_press)?;
            if stream.is_reading() {
                sample.carried = if has_press { nothing } else { sample.input };
            }
            before = sample.input;
            Ok(())
        })?;
        let Some(last) = self.samples.last_mut() else { return Ok(()) };
        if stream.is_reading() {
            last.carried = nothing;
        }
        last.carried.pack_change(&nothing, self.width, stream)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_must_fit_its_width() {
        assert_eq!(PackedInput::pack(0x1FFu16, 9).map(|packed| packed.unpack(Zero::Exact)), Some(0x1FFu16));
        assert_eq!(PackedInput::pack(0x200u16, 9), None);
    }

    #[test]
    fn zeros_and_invalid_bits_both_unpack_as_the_default() {
        #[derive(Default)]
        struct Steering(i8);
        impl Pack for Steering {
            fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
                stream.int(&mut self.0, -1..=1)
            }
        }
        assert_eq!(PackedInput::pack(Steering(0), 2), Some(PackedInput::default()));
        let unpacked = [0, 1, 2, 3].map(|byte| PackedInput([byte; _]).unpack::<Steering>(Zero::Exact).0);
        assert_eq!(unpacked, [0, -1, 0, 1]);
    }
}
