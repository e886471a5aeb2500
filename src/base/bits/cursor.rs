//! The three streams. Bits fill each byte from its lowest, and a number's lowest bit goes first.

use super::stream::sealed::Cursor;
use super::{Error, Pack, Result, Stream, Zero, require};

/// Writes one value after another, as when a packet is filled with as many as fit.
///
/// ```
/// use tickwire::bits::{Pack, Reader, Stream, Writer};
///
/// let mut packet = [0; 5];
/// let mut writer = Writer::new(&mut packet);
/// let mut scores: [u16; 3] = [10, 20, 30];
/// let sent = scores.iter_mut().map_while(|score| writer.try_pack(score).ok()?.then_some(())).count();
/// let len = writer.finish()?;
///
/// let (mut reader, mut score) = (Reader::new(&packet[..len]), 0_u16);
/// while reader.bits_left() >= 16 {
///     score.pack(&mut reader)?;
/// }
/// assert_eq!((sent, score), (2, 20));
/// reader.finish()?;
/// # Ok::<(), tickwire::bits::Error>(())
/// ```
#[derive(Debug)]
pub struct Writer<'a> {
    /// The part of the buffer that has not been written.
    rest: &'a mut [u8],
    capacity: usize,
    /// The bits that have not made eight bytes yet.
    pending: u64,
    pending_bits: u32,
    zero: Zero,
}

impl<'a> Writer<'a> {
    /// Starts at the front of a buffer.
    #[inline]
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self::with_zero(buffer, Zero::Exact)
    }

    #[inline]
    pub(super) fn with_zero(buffer: &'a mut [u8], zero: Zero) -> Self {
        Self { capacity: buffer.len(), rest: buffer, pending: 0, pending_bits: 0, zero }
    }

    /// Writes a value if all of it fits, and returns whether it did. Otherwise, and after an error, nothing has been written.
    #[inline]
    pub fn try_pack(&mut self, value: &mut impl Pack) -> Result<bool> {
        let mut ruler = BitCounter(0);
        value.pack(&mut ruler)?;
        if ruler.0 > self.bits_left() { Ok(false) } else { value.pack(self).map(|()| true) }
    }

    #[inline(always)]
    fn emit(&mut self, count: usize) -> Result {
        let room = self.rest.split_off_mut(..count).ok_or(Error::Overflow)?;
        room.copy_from_slice(&self.pending.to_le_bytes()[..count]);
        Ok(())
    }

    /// Writes the last bits, and returns how many bytes there are.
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
    fn remaining(&self) -> usize {
        (8 * self.rest.len()).saturating_sub(self.pending_bits as usize)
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

/// Reads one value after another.
#[derive(Debug)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
    zero: Zero,
}

impl<'a> Reader<'a> {
    /// Starts at the front of some bytes.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::with_zero(bytes, Zero::Exact)
    }

    #[inline]
    pub(super) fn with_zero(bytes: &'a [u8], zero: Zero) -> Self {
        Self { bytes, position: 0, zero }
    }

    pub(super) fn bytes_read(&self) -> usize {
        self.position.div_ceil(8)
    }

    /// Checks that only the last byte's padding is left.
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
    fn remaining(&self) -> usize {
        (8 * self.bytes.len()).saturating_sub(self.position)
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

    fn remaining(&self) -> usize {
        usize::MAX - self.0
    }

    #[inline]
    fn word(&mut self, value: u64, bits: u32) -> Result<u64> {
        self.0 += bits as usize;
        Ok(value)
    }
}
