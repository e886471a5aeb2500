//! Puts a split message together in the buffer that the application will read.
//!
//! The wire gives the number of pieces, but neither their offsets nor the total. So each piece gets
//! a place of the size seen so far, and any gaps are closed at the end. Senders cut evenly, and
//! then no byte is moved.

use crate::delivery::{Need, Uplink};
use crate::memory::Buffer;

/// A message's places take at most twice its size limit, and widening them briefly half as much again.
pub(crate) const REASSEMBLY_FACTOR: usize = 3;
const LENGTH: usize = size_of::<u16>();

/// The places, followed by each piece's length, which is zero until it has come.
pub(super) struct Assembly {
    pub buffer: Buffer,
    pub count: u32,
    missing: u32,
    /// The size of a place.
    pub stride: usize,
    /// The bytes that have come.
    pub len: usize,
}

impl Assembly {
    pub fn reservation(count: u32, stride: usize) -> usize {
        (count as usize).saturating_mul(stride + LENGTH)
    }

    pub fn reserve(uplink: &mut Uplink, count: u32, stride: usize, need: Need) -> Option<Self> {
        let mut assembly = Self {
            buffer: uplink.claim(Self::reservation(count, stride), need)?,
            count,
            missing: count,
            stride,
            len: 0,
        };
        assembly.parts(uplink).1.fill([0; _]);
        Some(assembly)
    }

    fn parts<'a>(&'a mut self, uplink: &'a mut Uplink) -> (&'a mut [u8], &'a mut [[u8; LENGTH]]) {
        let (places, lengths) =
            uplink.pool.bytes_mut(&mut self.buffer).split_at_mut(self.count as usize * self.stride);
        (places, lengths.as_chunks_mut().0)
    }

    pub fn is_complete(&self) -> bool {
        self.missing == 0
    }

    /// Stores a piece that fits a place, unless it has come before.
    pub fn add(&mut self, uplink: &mut Uplink, index: usize, bytes: &[u8]) {
        let offset = index * self.stride;
        let (places, lengths) = self.parts(uplink);
        if lengths[index] == [0; _] {
            lengths[index] = (bytes.len() as u16).to_ne_bytes();
            places[offset..offset + bytes.len()].copy_from_slice(bytes);
            (self.missing, self.len) = (self.missing - 1, self.len + bytes.len());
        }
    }

    /// Moves the pieces to larger places. `None` if there is no room for those.
    pub fn widen(&mut self, uplink: &mut Uplink, stride: usize, need: Need) -> Option<()> {
        let narrow = std::mem::replace(self, Self::reserve(uplink, self.count, stride, need)?);
        let reader = uplink.pool.reader();
        let (places, lengths) = reader.bytes(&narrow.buffer).split_at(narrow.count as usize * narrow.stride);
        for (index, (place, &len)) in places.chunks(narrow.stride).zip(lengths.as_chunks().0).enumerate() {
            if len != [0; LENGTH] {
                self.add(uplink, index, &place[..u16::from_ne_bytes(len).into()]);
            }
        }
        uplink.release(narrow.buffer);
        Some(())
    }

    /// Returns the buffer, and the length of the message at its start.
    pub fn finish(mut self, uplink: &mut Uplink) -> (Buffer, usize) {
        let (stride, mut end) = (self.stride, 0);
        let (places, lengths) = self.parts(uplink);
        for (index, &len) in lengths.iter().enumerate() {
            let (start, len) = (index * stride, usize::from(u16::from_ne_bytes(len)));
            if start != end {
                places.copy_within(start..start + len, end);
            }
            end += len;
        }
        (self.buffer, end)
    }
}
