//! Floats and rotations as whole numbers. Replays depend on every bit of these results.
//!
//! A cast to an integer saturates, which costs more than the rest of a field, so checked values are cast without it.
#![allow(unsafe_code)]

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::RangeInclusive;

use super::{Error, Result, require};

/// What becomes of zero in a range whose evenly spaced values miss it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Zero {
    #[default]
    Exact,
    /// It is rounded like any other value, as the inputs in a replay of version 1 were.
    Nearest,
}

/// Evenly spaced values, from one end of a range to the other.
pub(super) struct Scale {
    least: f32,
    most: f32,
    span: f64,
    pub steps: u32,
    /// The index that stands for zero, if its own place is not quite there.
    moved: Option<u32>,
}

impl Scale {
    #[inline(always)]
    pub fn new(range: RangeInclusive<f32>, step: f32, has_exact_zero: bool) -> Result<Self> {
        let (least, most) = range.into_inner();
        let span = f64::from(most) - f64::from(least);
        // Rounding, so that a step such as 0.01, which a float holds only nearly, divides its range.
        let steps = span / f64::from(step) + 0.5;
        require(span > 0.0 && (1.0..f64::from(u32::MAX)).contains(&steps), Error::BadDescription)?;
        let even = Self { least, most, span, steps: steps as u32, moved: None };
        let moved = even.nearest(0.0).ok().filter(|&index| even.value(index) != 0.0 && has_exact_zero);
        Ok(Self { moved, ..even })
    }

    #[inline(always)]
    fn nearest(&self, value: f32) -> Result<u32> {
        require(self.least <= value && value <= self.most, Error::OutOfRange)?;
        let position = (f64::from(value) - f64::from(self.least)) * (f64::from(self.steps) / self.span) + 0.5;
        // SAFETY: the value is within a finite range, so this is from 0 to just above `steps`.
        Ok(unsafe { position.to_int_unchecked() })
    }

    /// Corrects the nearest index for the value that has been moved to zero.
    #[inline(always)]
    fn around_zero(&self, value: f32, nearest: u32, zero: u32) -> u32 {
        let (below, above) = (zero.saturating_sub(1), self.steps.min(zero + 1));
        if value < self.value(below) / 2.0 {
            nearest.min(below)
        } else if value > self.value(above) / 2.0 {
            nearest.max(above)
        } else {
            zero
        }
    }

    #[inline(always)]
    pub fn indices<const N: usize>(&self, values: &[f32; N]) -> Result<[u32; N]> {
        let mut indices = [0; N];
        for (index, &value) in indices.iter_mut().zip(values) {
            let nearest = self.nearest(value)?;
            *index = self.moved.map_or(nearest, |zero| self.around_zero(value, nearest, zero));
        }
        Ok(indices)
    }

    #[inline(always)]
    pub fn value(&self, index: u32) -> f32 {
        let value = (f64::from(self.least) + f64::from(index) * (self.span / f64::from(self.steps))) as f32;
        if self.moved == Some(index) { 0.0 } else { value.clamp(self.least, self.most) }
    }
}

/// A unit quaternion as the place of its largest component, and the three that follow that one.
pub(super) struct SmallestThree {
    /// An even number, so that zero is among the values.
    pub steps: u32,
}

#[inline(always)]
fn squared_length(value: &[f32; 4]) -> f32 {
    value[0] * value[0] + value[1] * value[1] + value[2] * value[2] + value[3] * value[3]
}

impl SmallestThree {
    #[inline(always)]
    pub fn new(bits: u32) -> Result<Self> {
        require((4..=20).contains(&bits), Error::BadDescription).map(|()| Self { steps: (1 << bits) - 2 })
    }

    #[inline(always)]
    pub fn split(&self, value: &[f32; 4]) -> Result<(usize, [u32; 3])> {
        require((squared_length(value) - 1.0).abs() < 0.01, Error::OutOfRange)?;
        // Without their signs, the bits of floats are in the order of their sizes.
        let size = |index: usize| value[index].to_bits() << 1;
        let largest = if size(2).max(size(3)) > size(0).max(size(1)) {
            2 + usize::from(size(3) > size(2))
        } else {
            usize::from(size(1) > size(0))
        };
        let half = (self.steps / 2) as f32;
        let scale = (half / FRAC_1_SQRT_2).copysign(value[largest]);
        // All four are rounded, which is one vector operation.
        let positions = value.map(|component| (component * scale).clamp(-half, half) + half + 0.5);
        // SAFETY: a length near 1 has no NaN in it, and the positions are clamped to below 2^20.
        let indices: [i32; 4] = positions.map(|position| unsafe { position.to_int_unchecked() });
        Ok((largest, [1, 2, 3].map(|ahead| indices[(largest + ahead) % 4] as u32)))
    }

    #[inline(always)]
    pub fn join(&self, largest: usize, others: [u32; 3], value: &mut [f32; 4]) -> Result {
        let half = (self.steps / 2) as f32;
        let others = others.map(|index| (index as f32 - half) * (FRAC_1_SQRT_2 / half));
        let [a, b, c] = others.map(|component| component * component);
        // Summed in the order of their places, on which the rounding depends.
        let sum = [a + b + c, c + a + b, b + c + a][largest % 3];
        require(sum <= 1.0, Error::OutOfRange)?;
        for (ahead, component) in
            [(1.0 - sum).sqrt(), others[0], others[1], others[2]].into_iter().enumerate()
        {
            value[(largest + ahead) % 4] = component;
        }
        Ok(())
    }
}
