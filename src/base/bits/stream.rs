//! What a description can say about a field.

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::RangeInclusive;

use super::{Error, Result};

pub(super) mod sealed {
    use super::Result;

    pub trait Cursor {
        const READING: bool;

        /// Writes `value`, which fits in `bits` of at most 32, or reads one. Returns the one on the wire.
        fn word(&mut self, value: u32, bits: u32) -> Result<u32>;

        /// The same for a number from 0 to `most`, in as few bits as that takes.
        #[inline]
        fn up_to(&mut self, value: u64, most: u64) -> Result<u64> {
            let bits = u64::BITS - most.leading_zeros();
            let low = self.word(value as u32, bits.min(32))?;
            let high = if bits > 32 { self.word((value >> 32) as u32, bits - 32)? } else { 0 };
            Some(u64::from(high) << 32 | u64::from(low))
                .filter(|&value| value <= most)
                .ok_or(super::Error::OutOfRange)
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
            #[inline]
            fn pack(&mut self, stream: &mut impl Stream) -> Result {
                stream.int(self, <$type>::MIN..=<$type>::MAX)
            }
        }
    )+};
}

integers!(u8, u16, u32, u64, i8, i16, i32, i64);

#[inline]
fn require(holds: bool, error: Error) -> Result {
    if holds { Ok(()) } else { Err(error) }
}

/// Where a value goes to, or comes from. Writing never changes the value.
pub trait Stream: sealed::Cursor + Sized {
    /// Whether fields are being filled in. Few descriptions need to know.
    fn is_reading(&self) -> bool {
        Self::READING
    }

    /// One bit.
    #[inline]
    fn bool(&mut self, value: &mut bool) -> Result {
        self.word((*value).into(), 1).map(|bit| *value = bit == 1)
    }

    /// An integer in a range, in as many bits as the range needs.
    #[inline]
    fn int<T: Integer>(&mut self, value: &mut T, range: RangeInclusive<T>) -> Result {
        let [least, most, own]: [i128; 3] = [*range.start(), *range.end(), *value].map(Into::into);
        require(least <= most, Error::BadDescription)?;
        require(Self::READING || (least..=most).contains(&own), Error::OutOfRange)?;
        let offset = self.up_to((own - least) as u64, (most - least) as u64)?;
        T::try_from(least + i128::from(offset)).map(|read| *value = read).map_err(|_| Error::OutOfRange)
    }

    /// An integer that is usually near zero: eight bits for each seven that it needs.
    #[inline]
    fn varint<T: Integer>(&mut self, value: &mut T) -> Result {
        let own: i128 = (*value).into();
        let folded = if T::SIGNED { (own << 1) ^ (own >> 127) } else { own };
        let mut read: i128 = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let rest = folded >> shift;
            let group = self.word(rest as u32 & 0x7F | u32::from(rest > 0x7F) << 7, 8)?;
            read |= i128::from(group & 0x7F) << shift;
            if group < 0x80 {
                require(group > 0 || shift == 0, Error::OutOfRange)?;
                let unfolded = if T::SIGNED { (read >> 1) ^ -(read & 1) } else { read };
                return T::try_from(unfolded).map(|read| *value = read).map_err(|_| Error::OutOfRange);
            }
        }
        Err(Error::OutOfRange)
    }

    /// A float in a range, rounded to the nearest of evenly spaced values that are about `step` apart.
    /// Both ends of the range are among them.
    #[inline]
    fn float(&mut self, value: &mut f32, range: RangeInclusive<f32>, step: f32) -> Result {
        let (least, span) = (f64::from(*range.start()), f64::from(*range.end()) - f64::from(*range.start()));
        // Rounding, so that a step such as 0.01, which a float holds only nearly, divides its range.
        let steps = span / f64::from(step) + 0.5;
        require(span > 0.0 && (1.0..f64::from(u32::MAX)).contains(&steps), Error::BadDescription)?;
        require(Self::READING || range.contains(value), Error::OutOfRange)?;
        let steps = steps as u32;
        let own = if Self::READING {
            0
        } else {
            ((f64::from(*value) - least) * (f64::from(steps) / span) + 0.5) as u32
        };
        let index = self.up_to(own.into(), steps.into())? as u32;
        if Self::READING {
            *value = ((least + f64::from(index) * (span / f64::from(steps))) as f32)
                .clamp(*range.start(), *range.end());
        }
        Ok(())
    }

    /// Each component as a [`float`](Self::float).
    #[inline]
    fn vector<const N: usize>(
        &mut self,
        value: &mut [f32; N],
        range: RangeInclusive<f32>,
        step: f32,
    ) -> Result {
        value.iter_mut().try_for_each(|component| self.float(component, range.clone(), step))
    }

    /// A unit quaternion, as its three smallest components in `bits` each, from 4 to 20, and two
    /// bits more. It may come back negated, which is the same rotation.
    #[inline]
    fn quaternion(&mut self, value: &mut [f32; 4], bits: u32) -> Result {
        require((4..=20).contains(&bits), Error::BadDescription)?;
        let square =
            |components: &[f32]| components.iter().map(|component| component * component).sum::<f32>();
        require(Self::READING || (square(value) - 1.0).abs() < 0.01, Error::OutOfRange)?;
        let largest = (1..4).fold(
            0,
            |largest, index| if value[index].abs() > value[largest].abs() { index } else { largest },
        );
        let largest = self.word(largest as u32, 2)? as usize;
        // An even number of steps has zero among its values.
        let half = ((1u32 << (bits - 1)) - 1) as f32;
        let (scale, mut read) = (value[largest].signum() * half / FRAC_1_SQRT_2, [0.0; 4]);
        for index in (1..4).map(|ahead| (largest + ahead) % 4) {
            let own = ((value[index] * scale).clamp(-half, half) + half + 0.5) as u32;
            read[index] = (self.up_to(own.into(), 2 * half as u64)? as f32 - half) * (FRAC_1_SQRT_2 / half);
        }
        if Self::READING {
            require(square(&read) <= 1.0, Error::OutOfRange)?;
            read[largest] = (1.0 - square(&read)).sqrt();
            *value = read;
        }
        Ok(())
    }

    /// Which variant of an enum it is. `variants` has one of each, in an order that both ends
    /// keep; reading takes that one, and its fields are packed after this call.
    #[inline]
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
    #[inline]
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
    #[inline]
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
