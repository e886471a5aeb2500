//! The inputs of all players for one tick, and their delta encoding.
//!
//! A frame is sent as a delta against the frame before it. A delta's length follows from its own bits
//! and the match parameters, so a receiver can skip the deltas that it already has.

use super::input::PackedInput;
use super::limits::{MAX_INPUT_BITS, MAX_SEATS};
use super::params::MatchParams;
use crate::base::bits::{self, Pack, Stream};
use crate::base::bytes::VecWriter;

/// One flag for the set of seats, and for each seat a presence bit, a change bit and an input.
const MAX_DELTA: usize = (1 + MAX_SEATS * (2 + MAX_INPUT_BITS)).div_ceil(8);

/// A set of seats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct SeatSet(pub(super) u16);

impl SeatSet {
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

/// Which seats are present in a tick, and the input of each.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct InputFrame {
    present: SeatSet,
    inputs: [PackedInput; MAX_SEATS],
}

impl InputFrame {
    pub fn present(&self) -> SeatSet {
        self.present
    }

    pub fn input(&self, seat: usize) -> Option<PackedInput> {
        self.present.contains(seat).then(|| self.inputs[seat])
    }

    /// Sets a seat's input. `None` marks the seat as absent.
    pub fn set(&mut self, seat: usize, input: Option<PackedInput>) {
        self.present.0 = self.present.0 & !(1 << seat) | u16::from(input.is_some()) << seat;
        self.inputs[seat] = input.unwrap_or_default();
    }

    /// Appends the delta that turns `before` into this frame.
    pub fn write_delta(&self, before: &Self, params: &MatchParams, out: &mut VecWriter) {
        let mut buffer = [0; MAX_DELTA];
        let len = bits::write(&mut Delta { params, before, frame: &mut self.clone() }, &mut buffer);
        debug_assert!(len.is_ok(), "a frame holds only what the match parameters allow");
        out.bytes(&buffer[..len.unwrap_or(0)]);
    }

    /// Takes one delta off the front of `bytes`, applies it and returns it.
    pub fn apply<'a>(&mut self, params: &MatchParams, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = bits::read_front(
            &mut Delta { params, before: &Self::default(), frame: self },
            bytes,
            bits::Zero::Exact,
        )
        .ok()?;
        bytes.split_off(..len)
    }
}

struct Delta<'a> {
    params: &'a MatchParams,
    /// Used only when writing.
    before: &'a InputFrame,
    frame: &'a mut InputFrame,
}

impl Pack for Delta<'_> {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        let mut seats_changed = self.frame.present != self.before.present;
        stream.bool(&mut seats_changed)?;
        if seats_changed {
            let SeatSet(present) = &mut self.frame.present;
            stream.int(present, 0..=u16::MAX >> (MAX_SEATS - self.params.seats))?;
        }
        let mut inputs = self.frame.inputs.iter_mut().zip(&self.before.inputs).take(self.params.seats);
        inputs.try_for_each(|(input, before)| input.pack_change(before, self.params.input_bits, stream))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lockstep::name::Name;

    fn random_input(rng: &mut fastrand::Rng, width: usize) -> PackedInput {
        let mut words = [0u64; MAX_INPUT_BITS / 64];
        (0..width).for_each(|bit| words[bit / 64] |= u64::from(rng.bool()) << (bit % 64));
        PackedInput::pack(words, width).unwrap()
    }

    #[test]
    fn deltas_of_every_shape_rebuild_their_frames() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for (width, seats) in (0..=MAX_INPUT_BITS).zip((1..=MAX_SEATS).cycle().skip(15)) {
            let params = MatchParams::new(Name::new("game").unwrap(), 30, width, seats).unwrap();
            let (mut frames, mut bytes) = (vec![InputFrame::default()], Vec::new());
            for changes in (0..20).chain([200]) {
                let before = frames.last().unwrap();
                let mut frame = before.clone();
                for _ in 0..changes {
                    frame.set(rng.usize(..seats), (rng.u8(..20) > 0).then(|| random_input(rng, width)));
                }
                frame.write_delta(before, &params, &mut VecWriter::appending(&mut bytes));
                frames.push(frame);
            }
            let (mut rebuilt, mut rest) = (InputFrame::default(), &bytes[..]);
            for frame in &frames[1..] {
                rebuilt.apply(&params, &mut rest).unwrap();
                assert_eq!(&rebuilt, frame, "{params:?}");
            }
            assert!(rest.is_empty());
        }
    }
}
