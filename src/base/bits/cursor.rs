//! The three streams. Bits fill each byte from its lowest, and a number's lowest bit goes first.

use super::stream::sealed::Cursor;
use super::{Error, Result, Stream, Zero, require};

pub(super) struct Writer<'a> {
    /// The part of the buffer that has not been written.
    rest: &'a mut [u8],
    capacity: usize,
    /// The bits that have not made eight bytes yet.
    pending: u64,
    pending_bits: u32,
    zero: Zero,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(buffer: &'a mut [u8], zero: Zero) -> Self {
        Self { capacity: buffer.len(), rest: buffer, pending: 0, pending_bits: 0, zero }
    }

    #[inline(always)]
    fn emit(&mut self, count: usize) -> Result {
        let room = self.rest.split_off_mut(..count).ok_or(Error::Overflow)?;
        room.copy_from_slice(&self.pending.to_le_bytes()[..count]);
        Ok(())
    }

    #[inline]
    pub fn finish(mut self) -> Result<usize> {
        self.emit(self.pending_bits.div_ceil(8) as usize).map(|()| self.capacity - self.rest.len())
    }
}

impl Stream for Writer<'_> {}

impl Cursor for Writer<'_> {
    const READING: bool = false;

    #[inline(always)]
    fn has_exact_zero(&self) -> bool {
        self.zero == Zero::Exact
    }

    #[inline(always)]
    fn word(&mut self, value: u64, bits: u32) -> Result<u64> {
        self.pending |= value << self.pending_bits;
        self.pending_bits += bits;
        if self.pending_bits >= u64::BITS {
            self.pending_bits -= u64::BITS;
            self.emit(8)?;
            self.pending = value >> (bits - self.pending_bits);
        }
        Ok(value)
    }
}

pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
    zero: Zero,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], zero: Zero) -> Self {
        Self { bytes, position: 0, zero }
    }

    pub fn bytes_read(&self) -> usize {
        self.position.div_ceil(8)
    }

    pub fn finish(mut self) -> Result {
        let padding = self.word(0, self.position.wrapping_neg() as u32 % 8)?;
        if padding == 0 && self.position == 8 * self.bytes.len() { Ok(()) } else { Err(Error::Trailing) }
    }
}

impl Stream for Reader<'_> {}

impl Cursor for Reader<'_> {
    const READING: bool = true;

    #[inline(always)]
    fn has_exact_zero(&self) -> bool {
        self.zero == Zero::Exact
    }

    #[inline(always)]
    fn word(&mut self, _: u64, bits: u32) -> Result<u64> {
        let (start, skipped) = (self.position / 8, self.position % 8);
        self.position += bits as usize;
        let window = match self.bytes.get(start..start + 8).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => u64::from_le_bytes(bytes),
            None => {
                std::hint::cold_path();
                require(self.position <= 8 * self.bytes.len(), Error::Overflow)?;
                last_word(self.bytes, start)
            }
        };
        Ok((window >> skipped) & ((1 << bits) - 1))
    }
}

/// The bytes from `start` on, which are fewer than eight.
#[inline(never)]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    bytes[start..].iter().rev().fold(0, |window, &byte| window << 8 | u64::from(byte))
}

/// Counts bits.
pub(super) struct BitCounter(pub usize);

impl Stream for BitCounter {}

impl Cursor for BitCounter {
    const READING: bool = false;

    #[inline]
    fn word(&mut self, value: u64, bits: u32) -> Result<u64> {
        self.0 += bits as usize;
        Ok(value)
    }
}
