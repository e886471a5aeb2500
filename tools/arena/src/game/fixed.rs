//! Fixed-point numbers, vectors and angles. Integers give the same bits on every machine.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use tickwire::bits::{self, Stream};

const FRACTION_BITS: u32 = 16;

/// A number with 16 bits after its point.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fixed(i32);

impl Fixed {
    pub const ZERO: Self = Self(0);

    pub const fn whole(value: i32) -> Self {
        Self(value << FRACTION_BITS)
    }

    pub const fn ratio(numerator: i32, denominator: i32) -> Self {
        Self((((numerator as i64) << FRACTION_BITS) / denominator as i64) as i32)
    }

    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    /// For drawing. Nothing in the game may depend on it.
    pub fn to_f32(self) -> f32 {
        self.0 as f32 / (1 << FRACTION_BITS) as f32
    }
}

impl Add for Fixed {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Fixed {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Neg for Fixed {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// It rounds towards zero, so that drag stops a ship whichever way it flies.
impl Mul for Fixed {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self((i64::from(self.0) * i64::from(other.0) / (1 << FRACTION_BITS)) as i32)
    }
}

impl Div for Fixed {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        Self::ratio(self.0, other.0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Vector {
    pub x: Fixed,
    pub y: Fixed,
}

impl Vector {
    pub const fn whole(x: i32, y: i32) -> Self {
        Self { x: Fixed::whole(x), y: Fixed::whole(y) }
    }

    pub fn dot(self, other: Self) -> Fixed {
        self.x * other.x + self.y * other.y
    }

    /// Positive if `other` points clockwise of it, on a screen.
    pub fn cross(self, other: Self) -> Fixed {
        self.x * other.y - self.y * other.x
    }

    pub fn length(self) -> Fixed {
        Fixed((i64::from(self.x.0).pow(2) + i64::from(self.y.0).pow(2)).isqrt() as i32)
    }

    /// Of length 1. A vector of no length points right.
    pub fn direction(self) -> Self {
        match self.length() {
            Fixed::ZERO => Self::whole(1, 0),
            length => Self { x: self.x / length, y: self.y / length },
        }
    }

    pub fn at_most(self, length: Fixed) -> Self {
        if self.length() > length { self.direction() * length } else { self }
    }

    /// The limit keeps a loaded state from overflowing the arithmetic.
    pub fn pack(&mut self, limit: Fixed, stream: &mut impl Stream) -> bits::Result {
        stream.int(&mut self.x.0, -limit.0..=limit.0)?;
        stream.int(&mut self.y.0, -limit.0..=limit.0)
    }
}

impl Add for Vector {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y }
    }
}

impl AddAssign for Vector {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Vector {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { x: self.x - other.x, y: self.y - other.y }
    }
}

impl Mul<Fixed> for Vector {
    type Output = Self;

    fn mul(self, factor: Fixed) -> Self {
        Self { x: self.x * factor, y: self.y * factor }
    }
}

/// The direction of an angle in 256ths of a turn, clockwise from the right.
pub fn heading(angle: u8) -> Vector {
    Vector { x: sine(angle.wrapping_add(64)), y: sine(angle) }
}

/// Bhaskara's approximation.
fn sine(angle: u8) -> Fixed {
    let within_half = i32::from(angle % 128);
    let arch = within_half * (128 - within_half);
    let magnitude = Fixed::ratio(4 * arch, 5 * 64 * 64 - arch);
    if angle < 128 { magnitude } else { -magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_are_within_a_five_hundredth_of_the_truth() {
        for angle in 0..=255 {
            let (sine, cosine) = (f32::from(angle) * std::f32::consts::TAU / 256.0).sin_cos();
            let Vector { x, y } = heading(angle);
            assert!((x.to_f32() - cosine).abs() < 0.002 && (y.to_f32() - sine).abs() < 0.002, "{angle}");
        }
    }
}
