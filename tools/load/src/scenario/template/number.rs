//! How a number is laid out in a message.

use std::io::Write;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Decimal,
    Binary { kind: Kind, len: usize, is_big_endian: bool },
}

/// A number from a message, which may hold only the low bits of the one that was meant.
#[derive(Debug, Clone, Copy)]
pub struct Digits {
    value: u64,
    mask: u64,
}

impl Digits {
    pub fn are_of(self, number: u64) -> bool {
        number & self.mask == self.value
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let (is_big_endian, text) = match text.strip_suffix("be") {
            Some(rest) => (true, rest),
            None => (false, text.strip_suffix("le").unwrap_or(&text)),
        };
        let (kind, len) = match text.split_at_checked(1).map(|(kind, bits)| (kind, bits.parse::<usize>())) {
            Some(("u", Ok(bits @ (8 | 16 | 24 | 32 | 64)))) => (Kind::Unsigned, bits / 8),
            Some(("i", Ok(bits @ (8 | 16 | 24 | 32 | 64)))) => (Kind::Signed, bits / 8),
            Some(("f", Ok(bits @ (32 | 64)))) => (Kind::Float, bits / 8),
            _ => {
                return Err(
                    "the formats are u8, u16, u24, u32, u64, the same with i, f32 and f64; add be for big-endian",
                );
            }
        };
        Ok(Self::Binary { kind, len, is_big_endian })
    }
}

impl Format {
    pub fn least_len(self) -> usize {
        if let Self::Binary { len, .. } = self { len } else { 1 }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Binary { kind: Kind::Float, .. })
    }

    pub fn holds(self, number: i128) -> bool {
        match self {
            Self::Binary { kind: Kind::Unsigned, len, .. } => number >> (8 * len) == 0,
            Self::Binary { kind: Kind::Signed, len, .. } => matches!(number >> (8 * len - 1), 0 | -1),
            _ => true,
        }
    }

    /// A number that is too large loses its high bits.
    pub fn write(self, number: i128, buffer: &mut Vec<u8>) {
        match self {
            Self::Decimal => drop(write!(buffer, "{number}")),
            _ if self.is_float() => self.write_float(number as f64, buffer),
            _ => self.write_bits(number as u64, buffer),
        }
    }

    pub fn write_float(self, number: f64, buffer: &mut Vec<u8>) {
        self.write_bits(
            if self.least_len() == 4 { (number as f32).to_bits().into() } else { number.to_bits() },
            buffer,
        );
    }

    fn write_bits(self, bits: u64, buffer: &mut Vec<u8>) {
        let Self::Binary { len, is_big_endian, .. } = self else { return };
        let bytes = if is_big_endian { &bits.to_be_bytes()[8 - len..] } else { &bits.to_le_bytes()[..len] };
        buffer.extend(bytes);
    }

    /// The whole number at the start of `bytes`, and its length.
    pub fn read(self, bytes: &[u8]) -> Option<(Digits, usize)> {
        let Self::Binary { len, is_big_endian, .. } = self else {
            let len = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
            return Some((
                Digits { value: str::from_utf8(&bytes[..len]).ok()?.parse().ok()?, mask: u64::MAX },
                len,
            ));
        };
        let (bytes, append) =
            (bytes.get(..len)?.iter(), |value: u64, &byte: &u8| value << 8 | u64::from(byte));
        let value = if is_big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) };
        Some((Digits { value, mask: u64::MAX >> (64 - 8 * len) }, len))
    }
}
