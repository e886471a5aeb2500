//! How each field of an entity is quantized and interpolated. The derive of [`Entity`](super::Entity) picks these.

use std::f32::consts::{PI, TAU};
use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::bits::{self, Integer, Pack, Stream, Writer};

/// The widest number that is sent as a difference.
const MAX_NUMBER_BITS: u32 = 32;

/// What a schema knows of a field. It always takes the same number of bits.
#[derive(Debug, Clone, PartialEq)]
pub struct Encoding {
    pub(super) description: String,
    /// How many numbers it is, each of which is sent as a difference. Zero for bits that are sent whole.
    pub(super) numbers: u32,
    pub(super) bits: u32,
}

impl Encoding {
    /// `count` numbers of the same width, in `bits` together. Both ends must have the same description.
    pub fn numbers(description: impl Display, count: usize, bits: u32) -> Self {
        let is_narrow = (1..=4).contains(&count) && bits / count as u32 <= MAX_NUMBER_BITS;
        Self { description: description.to_string(), numbers: if is_narrow { count as u32 } else { 0 }, bits }
    }

    /// Bits that are sent whole when any of them changes.
    pub fn opaque(description: impl Display, bits: u32) -> Self {
        Self::numbers(description, 0, bits)
    }
}

/// A way to send a `T`.
pub trait Codec<T> {
    /// An error if its range or step is impossible.
    fn encoding(&self) -> bits::Result<Encoding>;

    /// Writes or reads exactly the encoding's bits.
    fn pack(&self, value: &mut T, stream: &mut impl Stream) -> bits::Result;

    /// Moves `value` a share of the way to `next`. By default it stays until `next` is reached.
    fn blend(&self, _value: &mut T, _next: &T, _share: f32) {}
}

/// The bits that a codec takes for a value.
fn measure<T>(codec: &impl Codec<T>, mut sample: T) -> bits::Result<u32> {
    let mut buffer = [0; 512];
    let mut writer = Writer::new(&mut buffer);
    let before = writer.bits_left();
    codec.pack(&mut sample, &mut writer).map(|()| (before - writer.bits_left()) as u32)
}

/// A `bool` or an integer, at its full width.
#[derive(Debug, Clone, Copy)]
pub struct Whole;

macro_rules! whole {
    ($($type:ty),+) => {$(
        impl Codec<$type> for Whole {
            fn encoding(&self) -> bits::Result<Encoding> {
                Ok(Encoding::numbers(stringify!($type), 1, measure(self, <$type>::default())?))
            }

            #[inline(always)]
            fn pack(&self, value: &mut $type, stream: &mut impl Stream) -> bits::Result {
                value.pack(stream)
            }
        }
    )+};
}

whole!(bool, u8, u16, u32, u64, i8, i16, i32, i64);

/// An integer in a range.
#[derive(Debug, Clone)]
pub struct Int<T>(pub RangeInclusive<T>);

impl<T: Integer + Display> Codec<T> for Int<T> {
    fn encoding(&self) -> bits::Result<Encoding> {
        let (least, most) = (self.0.start(), self.0.end());
        Ok(Encoding::numbers(format_args!("integer {least}..={most}"), 1, measure(self, *least)?))
    }

    #[inline(always)]
    fn pack(&self, value: &mut T, stream: &mut impl Stream) -> bits::Result {
        stream.int(value, self.0.clone())
    }
}

/// An `f32`, or an array of them, in a range and rounded to a step. It is interpolated in a straight line.
#[derive(Debug, Clone)]
pub struct Float(pub RangeInclusive<f32>, pub f32);

impl Float {
    pub(super) fn encoding_of(&self, count: usize) -> bits::Result<Encoding> {
        let (least, most, step) = (self.0.start(), self.0.end(), self.1);
        let bits = measure(self, [*least])?.saturating_mul(count.try_into().unwrap_or(u32::MAX));
        Ok(Encoding::numbers(format_args!("{count} of {least}..={most} by {step}"), count, bits))
    }
}

impl<const N: usize> Codec<[f32; N]> for Float {
    fn encoding(&self) -> bits::Result<Encoding> {
        self.encoding_of(N)
    }

    #[inline(always)]
    fn pack(&self, value: &mut [f32; N], stream: &mut impl Stream) -> bits::Result {
        stream.vector(value, self.0.clone(), self.1)
    }

    fn blend(&self, value: &mut [f32; N], next: &[f32; N], share: f32) {
        value.iter_mut().zip(next).for_each(|(value, next)| *value += (next - *value) * share);
    }
}

impl Codec<f32> for Float {
    fn encoding(&self) -> bits::Result<Encoding> {
        self.encoding_of(1)
    }

    #[inline(always)]
    fn pack(&self, value: &mut f32, stream: &mut impl Stream) -> bits::Result {
        self.pack(std::array::from_mut(value), stream)
    }

    fn blend(&self, value: &mut f32, next: &f32, share: f32) {
        self.blend(std::array::from_mut(value), &[*next], share);
    }
}

/// Any finite angle in radians, rounded to this many steps in a turn. It reads back from 0 up to 2π, and is interpolated
/// the short way round.
#[derive(Debug, Clone, Copy)]
pub struct Angle(pub u16);

impl Codec<f32> for Angle {
    fn encoding(&self) -> bits::Result<Encoding> {
        Ok(Encoding::numbers(format_args!("angle in {} steps", self.0), 1, measure(self, 0.0)?))
    }

    #[inline(always)]
    fn pack(&self, value: &mut f32, stream: &mut impl Stream) -> bits::Result {
        let (steps, last) = (f32::from(self.0), self.0.checked_sub(1).ok_or(bits::Error::BadDescription)?);
        if !value.is_finite() {
            return Err(bits::Error::OutOfRange);
        }
        let nearest = (*value * (steps / TAU) + 0.5_f32.copysign(*value)) as i64;
        let mut step = nearest.rem_euclid(self.0.into()) as u16;
        stream.int(&mut step, 0..=last)?;
        if stream.is_reading() {
            *value = f32::from(step) * (TAU / steps);
        }
        Ok(())
    }

    fn blend(&self, value: &mut f32, next: &f32, share: f32) {
        *value = (*value + ((next - *value + PI).rem_euclid(TAU) - PI) * share).rem_euclid(TAU);
    }
}

/// A unit quaternion, as [`Stream::quaternion`] packs it in this many bits for each component.
#[derive(Debug, Clone, Copy)]
pub struct Rotation(pub u32);

impl Codec<[f32; 4]> for Rotation {
    fn encoding(&self) -> bits::Result<Encoding> {
        Ok(Encoding::opaque(
            format_args!("rotation in {} bits", self.0),
            measure(self, [0.0, 0.0, 0.0, 1.0])?,
        ))
    }

    #[inline(always)]
    fn pack(&self, value: &mut [f32; 4], stream: &mut impl Stream) -> bits::Result {
        stream.quaternion(value, self.0)
    }

    fn blend(&self, value: &mut [f32; 4], next: &[f32; 4], share: f32) {
        let dot = |a: &[f32; 4], b: &[f32; 4]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        // A quaternion and its negation are the same rotation, and one of them is the short way.
        let signed = share.copysign(dot(value, next));
        let mixed: [f32; 4] =
            std::array::from_fn(|index| value[index] * (1.0 - share) + next[index] * signed);
        *value = mixed.map(|component| component / dot(&mixed, &mixed).sqrt());
    }
}

/// Any type that implements [`Pack`] and never takes more than this many bits, such as an enum or a text.
#[derive(Debug, Clone, Copy)]
pub struct Packed(pub u32);

impl<T: Pack> Codec<T> for Packed {
    fn encoding(&self) -> bits::Result<Encoding> {
        Ok(Encoding::opaque(format_args!("packed in {} bits", self.0), self.0))
    }

    #[inline(always)]
    fn pack(&self, value: &mut T, stream: &mut impl Stream) -> bits::Result {
        let before = stream.bits_left();
        value.pack(stream)?;
        let padding =
            (self.0 as usize).checked_sub(before - stream.bits_left()).ok_or(bits::Error::Overflow)?;
        (0..padding).step_by(32).try_for_each(|done| stream.bits(&mut 0, (padding - done).min(32) as u32))
    }
}
