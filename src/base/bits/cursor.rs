//! The three streams. Bits fill each byte from its lowest, and a number's lowest bit goes first.

use super::stream::sealed::Cursor;
use super::{Error, Result, Stream};

pub(super) struct Writer<'a> {
    buffer: &'a mut [u8],
    len: usize,
    /// The bits that have not made a whole word yet: fewer than 32.
    pending: u64,
    pending_bits: u32,
}

impl<'a> Writer<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, len: 0, pending: 0, pending_bits: 0 }
    }

    #[inline]
    fn emit(&mut self, count: usize) -> Result {
        let room = self.buffer.get_mut(self.len..self.len + count).ok_or(Error::Overflow)?;
        room.copy_from_slice(&self.pending.to_le_bytes()[..count]);
        self.len += count;
        Ok(())
    }

    pub fn finish(mut self) -> Result<usize> {
        self.emit(self.pending_bits.div_ceil(8) as usize).map(|()| self.len)
    }
}

impl Stream for Writer<'_> {}

impl Cursor for Writer<'_> {
    const READING: bool = false;

    #[inline]
    fn word(&mut self, value: u32, bits: u32) -> Result<u32> {
        self.pending |= u64::from(value) << self.pending_bits;
        self.pending_bits += bits;
        if self.pending_bits >= 32 {
            self.emit(4)?;
            (self.pending, self.pending_bits) = (self.pending >> 32, self.pending_bits - 32);
        }
        Ok(value)
    }
}

pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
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

    #[inline]
    fn word(&mut self, _: u32, bits: u32) -> Result<u32> {
        let (rest, skipped) = (self.bytes.get(self.position / 8..).unwrap_or_default(), self.position % 8);
        let window = match rest.first_chunk() {
            Some(&bytes) => u64::from_le_bytes(bytes),
            None if skipped + bits as usize > 8 * rest.len() => return Err(Error::Overflow),
            None => rest.iter().rev().fold(0, |window, &byte| window << 8 | u64::from(byte)),
        };
        self.position += bits as usize;
        Ok(((window >> skipped) & ((1 << bits) - 1)) as u32)
    }
}

/// Counts bits.
pub(super) struct BitCounter(pub usize);

impl Stream for BitCounter {}

impl Cursor for BitCounter {
    const READING: bool = false;

    #[inline]
    fn word(&mut self, value: u32, bits: u32) -> Result<u32> {
        self.0 += bits as usize;
        Ok(value)
    }
}
