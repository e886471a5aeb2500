//! The inputs of one tick, and the bits that carry them.
//!
//! A frame travels as a patch to the frame before it. Where a patch ends follows from the terms
//! alone, so a receiver can skip those that it has.

use super::{Game, MAX_INPUT_BITS, MAX_SEATS, Terms};
use crate::base::bits::{self, Pack, Stream};

const INPUT_BYTES: usize = MAX_INPUT_BITS / 8;
const MAX_PATCH: usize = (1 + MAX_SEATS * (2 + MAX_INPUT_BITS)).div_ceil(8);

/// An input's bits, XORed with those of the default input. All zeros thus means "do nothing",
/// which a server can say without knowing the game.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct PackedInput([u8; INPUT_BYTES]);

impl PackedInput {
    /// `None` if the input does not fit in `width` bits.
    pub fn pack<I: Pack + Default>(mut input: I, width: usize) -> Option<Self> {
        let packed = Self::plain(&mut input)?.against_default::<I>();
        let spare = |(index, byte): (usize, &u8)| u32::from(*byte) >> width.saturating_sub(8 * index).min(8);
        packed.0.iter().enumerate().map(spare).all(|bits| bits == 0).then_some(packed)
    }

    pub fn unpack<I: Pack + Default>(self) -> I {
        let mut input = I::default();
        bits::read_front(&mut input, &self.against_default::<I>().0).map_or_else(|_| I::default(), |_| input)
    }

    fn plain(input: &mut impl Pack) -> Option<Self> {
        let mut packed = Self::default();
        bits::write(input, &mut packed.0).ok().map(|_| packed)
    }

    fn against_default<I: Pack + Default>(self) -> Self {
        let default = Self::plain(&mut I::default()).unwrap_or_default();
        Self(std::array::from_fn(|index| self.0[index] ^ default.0[index]))
    }

    /// One bit for whether it differs from `before`, and its own if it does. Reading leaves
    /// an input that does not differ as it is.
    fn pack_change(&mut self, before: &Self, width: usize, stream: &mut impl Stream) -> bits::Result {
        let mut changed = self != before;
        stream.bool(&mut changed)?;
        for (index, byte) in self.0.iter_mut().enumerate().take(if changed { width.div_ceil(8) } else { 0 }) {
            stream.int(byte, 0..=u8::MAX >> (8 * index + 8).saturating_sub(width))?;
        }
        Ok(())
    }
}

/// A set of seats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Seats(pub(super) u16);

impl Seats {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, seat: usize) -> bool {
        self.0 >> seat & 1 == 1
    }

    pub fn with(self, seat: usize) -> Self {
        Self(self.0 | 1 << seat)
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..MAX_SEATS).filter(move |&seat| self.contains(seat))
    }

    pub fn without(self, other: Self) -> impl Iterator<Item = usize> {
        Self(self.0 & !other.0).iter()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Frame {
    present: Seats,
    inputs: [PackedInput; MAX_SEATS],
}

impl Frame {
    pub fn present(&self) -> Seats {
        self.present
    }

    pub fn input(&self, seat: usize) -> Option<PackedInput> {
        self.present.contains(seat).then(|| self.inputs[seat])
    }

    /// `None` for a seat that is absent.
    pub fn set(&mut self, seat: usize, input: Option<PackedInput>) {
        self.present.0 = self.present.0 & !(1 << seat) | u16::from(input.is_some()) << seat;
        self.inputs[seat] = input.unwrap_or_default();
    }

    /// Appends what turns `before` into this frame.
    pub fn write_patch(&self, before: &Self, terms: &Terms, out: &mut Vec<u8>) {
        let mut buffer = [0; MAX_PATCH];
        let len = bits::write(&mut Patch { terms, before, frame: &mut self.clone() }, &mut buffer);
        debug_assert!(len.is_ok(), "a frame holds only what its terms allow");
        out.extend_from_slice(&buffer[..len.unwrap_or(0)]);
    }

    /// Takes one patch off the front of `bytes`, applies it and returns it.
    pub fn apply<'a>(&mut self, terms: &Terms, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len =
            bits::read_front(&mut Patch { terms, before: &Self::default(), frame: self }, bytes).ok()?;
        bytes.split_off(..len)
    }
}

struct Patch<'a> {
    terms: &'a Terms,
    /// Only writing looks at it.
    before: &'a Frame,
    frame: &'a mut Frame,
}

impl Pack for Patch<'_> {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        let mut seats_changed = self.frame.present != self.before.present;
        stream.bool(&mut seats_changed)?;
        if seats_changed {
            stream.int(&mut self.frame.present.0, 0..=u16::MAX >> (MAX_SEATS - self.terms.seats))?;
        }
        let mut inputs = self.frame.inputs.iter_mut().zip(&self.before.inputs).take(self.terms.seats);
        inputs.try_for_each(|(input, before)| input.pack_change(before, self.terms.input_bits, stream))
    }
}

/// An input as its player gave it. The server has no game, so the player says what carries over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sample {
    pub input: PackedInput,
    /// What stands in for the inputs after it, while those are late.
    pub carried: PackedInput,
}

impl Sample {
    pub fn of<G: Game>(input: G::Input) -> Self {
        let carried = PackedInput::pack(G::carry_over(&input), G::INPUT_BITS).unwrap_or_default();
        PackedInput::pack(input, G::INPUT_BITS).map_or_else(Self::default, |input| Self { input, carried })
    }

    /// Whether some of it happens once, and so is not made good by a newer input.
    pub fn has_press(&self) -> bool {
        self.input != self.carried
    }
}

/// One player's inputs for consecutive ticks, each as a change from the one before.
#[derive(Default)]
pub(super) struct InputRun {
    width: usize,
    pub samples: bits::List<Sample, { Self::MAX }>,
}

impl InputRun {
    /// So many of the widest inputs still make one unreliable message.
    pub const MAX: usize = 31;

    pub fn new(terms: &Terms) -> Self {
        Self { width: terms.input_bits, ..Self::default() }
    }
}

impl Pack for InputRun {
    /// Only the last input can need a stand-in after it, so the others just say whether they have a press.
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
        let last = self.samples.last_mut();
        last.map_or(Ok(()), |last| {
            if stream.is_reading() {
                last.carried = nothing;
            }
            last.carried.pack_change(&nothing, self.width, stream)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lockstep::Name;

    fn random_input(rng: &mut fastrand::Rng, width: usize) -> PackedInput {
        let mut input = PackedInput::default();
        (0..width).for_each(|bit| input.0[bit / 8] |= u8::from(rng.bool()) << (bit % 8));
        input
    }

    #[test]
    fn patches_of_every_shape_rebuild_their_frames() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for (width, seats) in (0..=MAX_INPUT_BITS).zip((1..=MAX_SEATS).cycle().skip(15)) {
            let terms = Terms::new(Name::new("game").unwrap(), 30, width, seats).unwrap();
            let (mut frames, mut bytes) = (vec![Frame::default()], Vec::new());
            for changes in (0..20).chain([200]) {
                let before = frames.last().unwrap();
                let mut frame = before.clone();
                for _ in 0..changes {
                    frame.set(rng.usize(..seats), (rng.u8(..20) > 0).then(|| random_input(rng, width)));
                }
                frame.write_patch(before, &terms, &mut bytes);
                frames.push(frame);
            }
            let (mut rebuilt, mut rest) = (Frame::default(), &bytes[..]);
            for frame in &frames[1..] {
                rebuilt.apply(&terms, &mut rest).unwrap();
                assert_eq!(&rebuilt, frame, "{terms:?}");
            }
            assert!(rest.is_empty());
        }
    }

    #[test]
    fn an_input_must_fit_its_width() {
        assert_eq!(PackedInput::pack(0x1FFu16, 9).map(PackedInput::unpack), Some(0x1FFu16));
        assert_eq!(PackedInput::pack(0x200u16, 9), None);
    }

    #[test]
    fn zeros_and_nonsense_both_unpack_as_the_default() {
        #[derive(Default)]
        struct Steering(i8);
        impl Pack for Steering {
            fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
                stream.int(&mut self.0, -1..=1)
            }
        }
        assert_eq!(PackedInput::pack(Steering(0), 2), Some(PackedInput::default()));
        let unpacked = [0, 1, 2, 3].map(|byte| PackedInput([byte; _]).unpack::<Steering>().0);
        assert_eq!(unpacked, [0, -1, 0, 1]);
    }
}
