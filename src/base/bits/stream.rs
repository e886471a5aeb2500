//! What a description can say about a field.
//!
//! All of it is inlined, so that the compiler works out a field's width and scale from its constant range.

use std::ops::RangeInclusive;

use super::quantize::{Scale, SmallestThree};
use super::{Error, Result, require};

pub(super) mod sealed {
    use super::Result;

    pub trait Cursor {
        const READING: bool;

        fn has_exact_zero(&self) -> bool {
            true
        }

        fn remaining(&self) -> usize;

        /// Writes `value`, which fits in `bits` of at most [`WORD`](super::WORD), or reads one. Returns the one on the wire.
        fn word(&mut self, value: u64, bits: u32) -> Result<u64>;

        /// As `word`, for a number from 0 to `most`, in as few bits as that takes.
        #[inline(always)]
        fn up_to(&mut self, value: u64, most: u64) -> Result<u64> {
            let bits = super::width(most);
            let read = if bits <= super::WORD {
                self.word(value, bits)?
            } else {
                self.word(value & u64::from(u32::MAX), 32)? | self.word(value >> 32, bits - 32)? << 32
            };
            super::require(!Self::READING || read <= most, super::Error::OutOfRange).map(|()| read)
        }

        /// The same for several numbers, which share a word where they fit in one.
        #[inline(always)]
        fn each_up_to<const N: usize>(&mut self, mut values: [u32; N], most: u32) -> Result<[u32; N]> {
            let bits = super::width(most.into());
            if N * bits as usize > super::WORD as usize {
                for value in &mut values {
                    *value = self.up_to((*value).into(), most.into())? as u32;
                }
                return Ok(values);
            }
            let joined = values.iter().rev().fold(0, |joined, &value| joined << bits | u64::from(value));
            let mut rest = self.word(joined, N as u32 * bits)?;
            if Self::READING {
                for value in &mut values {
                    (*value, rest) = ((rest & ((1 << bits) - 1)) as u32, rest >> bits);
                    super::require(*value <= most, super::Error::OutOfRange)?;
                }
            }
            Ok(values)
        }
    }

    pub trait Widen: Copy + Into<i128> + TryFrom<i128> {
        const SIGNED: bool;
    }
}

/// The integer types of 8 to 64 bits. `usize` is not one, since its size differs between systems.
pub trait Integer: sealed::Widen {}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl sealed::Widen for $type {
            const SIGNED: bool = <$type>::MIN != 0;
        }

        impl Integer for $type {}

        /// At its full width.
        impl super::Pack for $type {
            #[inline(always)]
            fn pack(&mut self, stream: &mut impl Stream) -> Result {
                stream.int(self, <$type>::MIN..=<$type>::MAX)
            }
        }
    )+};
}

integers!(u8, u16, u32, u64, i8, i16, i32, i64);

/// The most bits that move at once: what a 64-bit load holds, wherever in a byte they begin.
const WORD: u32 = 57;

#[inline(always)]
fn width(most: u64) -> u32 {
    u64::BITS - most.leading_zeros()
}

/// Where a value goes to, or comes from. Writing never changes the value.
pub trait Stream: sealed::Cursor + Sized {
    /// Whether fields are being filled in. Few descriptions need to know.
    fn is_reading(&self) -> bool {
        Self::READING
    }

    /// How many more bits there is room for, or are left to read.
    #[inline(always)]
    fn bits_left(&self) -> usize {
        self.remaining()
    }

    /// A number in `count` bits, which is at most 57.
    #[inline(always)]
    fn bits(&mut self, value: &mut u64, count: u32) -> Result {
        require(count <= WORD, Error::BadDescription)?;
        require(Self::READING || *value >> count == 0, Error::OutOfRange)?;
        self.word(*value, count).map(|read| *value = read)
    }

    /// One bit.
    #[inline(always)]
    fn bool(&mut self, value: &mut bool) -> Result {
        self.word((*value).into(), 1).map(|bit| *value = bit == 1)
    }

    /// An integer in a range, in as many bits as the range needs.
    #[inline(always)]
    fn int<T: Integer>(&mut self, value: &mut T, range: RangeInclusive<T>) -> Result {
        let [least, most, own]: [i128; 3] = [*range.start(), *range.end(), *value].map(Into::into);
        require(least <= most, Error::BadDescription)?;
        require(Self::READING || (least..=most).contains(&own), Error::OutOfRange)?;
        let offset = self.up_to((own - least) as u64, (most - least) as u64)?;
        T::try_from(least + i128::from(offset)).map(|read| *value = read).map_err(|_| Error::OutOfRange)
    }

    /// An integer that is usually near zero: eight bits for each seven that it needs.
    #[inline(always)]
    fn varint<T: Integer>(&mut self, value: &mut T) -> Result {
        let own: i128 = (*value).into();
        let mut rest = if T::SIGNED { (own << 1) ^ (own >> 127) } else { own } as u64;
        if !Self::READING {
            while rest > 0x7F {
                self.word(rest & 0x7F | 0x80, 8)?;
                rest >>= 7;
            }
            return self.word(rest, 8).map(drop);
        }
        let (mut group, mut shift) = (self.word(0, 8)?, 0);
        let mut read = group & 0x7F;
        while group > 0x7F {
            (group, shift) = (self.word(0, 8)?, shift + 7);
            // Only the shortest form is valid, and the tenth group has room for one bit.
            require(group > 0 && (shift < 63 || group == 1), Error::OutOfRange)?;
            read |= (group & 0x7F) << shift;
        }
        let read = i128::from(read);
        let unfolded = if T::SIGNED { (read >> 1) ^ -(read & 1) } else { read };
        T::try_from(unfolded).map(|read| *value = read).map_err(|_| Error::OutOfRange)
    }

    /// A float in a range, rounded to the nearest of evenly spaced values that are about `step` apart.
    /// Both ends of the range are among them. If the range holds zero, the value nearest to that is moved onto it.
    #[inline(always)]
    fn float(&mut self, value: &mut f32, range: RangeInclusive<f32>, step: f32) -> Result {
        self.vector(std::array::from_mut(value), range, step)
    }

    /// Each component as a [`float`](Self::float).
    #[inline(always)]
    fn vector<const N: usize>(
        &mut self,
        value: &mut [f32; N],
        range: RangeInclusive<f32>,
        step: f32,
    ) -> Result {
        let scale = Scale::new(range, step, self.has_exact_zero())?;
        let own = if Self::READING { [0; N] } else { scale.indices(value)? };
        let indices = self.each_up_to(own, scale.steps)?;
        if Self::READING {
            value.iter_mut().zip(indices).for_each(|(component, index)| *component = scale.value(index));
        }
        Ok(())
    }

    /// A unit quaternion, as its three smallest components in `bits` each, from 4 to 20, and two
    /// bits more. It may come back negated, which is the same rotation.
    #[inline(always)]
    fn quaternion(&mut self, value: &mut [f32; 4], bits: u32) -> Result {
        let form = SmallestThree::new(bits)?;
        let (largest, others) = if Self::READING { (0, [0; 3]) } else { form.split(value)? };
        let (largest, others) =
            (self.word(largest as u64, 2)? as usize, self.each_up_to(others, form.steps)?);
        if Self::READING { form.join(largest, others, value) } else { Ok(()) }
    }

    /// Which variant of an enum it is. `variants` has one of each, in an order that both ends
    /// keep; reading takes that one, and its fields are packed after this call.
    #[inline(always)]
    fn variant<T: Clone>(&mut self, value: &mut T, variants: &[T]) -> Result {
        let most = variants.len().checked_sub(1).ok_or(Error::BadDescription)?;
        let is_same =
            |other: &T| Self::READING || std::mem::discriminant(other) == std::mem::discriminant(value);
        let own = variants.iter().position(is_same).ok_or(Error::OutOfRange)?;
        let index = self.up_to(own as u64, most as u64)? as usize;
        if Self::READING {
            *value = variants[index].clone();
        }
        Ok(())
    }

    /// One bit, and then what `describe` says of the value if there is one.
    #[inline(always)]
    fn option<T: Default>(
        &mut self,
        value: &mut Option<T>,
        describe: impl FnOnce(&mut Self, &mut T) -> Result,
    ) -> Result {
        if self.word(value.is_some().into(), 1)? == 1 {
            return describe(self, value.get_or_insert_default());
        }
        *value = None;
        Ok(())
    }

    /// A length, and then what `describe` says of each item.
    #[inline(always)]
    fn list<T: Default, const N: usize>(
        &mut self,
        list: &mut super::List<T, N>,
        mut describe: impl FnMut(&mut Self, &mut T) -> Result,
    ) -> Result {
        let len = self.up_to(list.len() as u64, N as u64)? as usize;
        list.resize(len);
        list.iter_mut().try_for_each(|item| describe(self, item))
    }
}
