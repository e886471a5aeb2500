//! Puts a split message together in the buffer that the application will read.
//!
//! The wire gives the number of pieces, but neither their offsets nor the total. So each piece gets
//! a cell of the size seen so far, and any gaps are closed at the end. Senders cut evenly, and
//! then no byte is moved.

use crate::base::time::Micros;
use crate::queues::{ReceivePool, RecvBuffer};

const LENGTH: usize = size_of::<u16>();

/// The cells, followed by each piece's length, which is zero until it has come.
pub(super) struct Assembly {
    pub buffer: RecvBuffer,
    pub count: u32,
    missing: u32,
    /// The size of a cell.
    pub stride: usize,
    /// The bytes that have come.
    pub len: usize,
    pub last_piece_at: Micros,
}

impl Assembly {
    pub fn reservation(count: u32, stride: usize) -> usize {
        (count as usize).saturating_mul(stride + LENGTH)
    }

    /// The buffer has the size of the [`reservation`](Self::reservation).
    pub fn new(pool: &mut ReceivePool, buffer: RecvBuffer, count: u32, stride: usize) -> Self {
        let mut assembly = Self { buffer, count, missing: count, stride, len: 0, last_piece_at: 0 };
        assembly.parts(pool).1.fill([0; _]);
        assembly
    }

    fn parts<'a>(&'a mut self, pool: &'a mut ReceivePool) -> (&'a mut [u8], &'a mut [[u8; LENGTH]]) {
        let (cells, lengths) =
            pool.bytes_mut(&mut self.buffer).split_at_mut(self.count as usize * self.stride);
        (cells, lengths.as_chunks_mut().0)
    }

    pub fn is_complete(&self) -> bool {
        self.missing == 0
    }

    /// Stores a piece that fits a cell, unless it has come before.
    pub fn add(&mut self, pool: &mut ReceivePool, index: usize, bytes: &[u8]) {
        let offset = index * self.stride;
        let (cells, lengths) = self.parts(pool);
        if lengths[index] == [0; _] {
            lengths[index] = (bytes.len() as u16).to_ne_bytes();
            cells[offset..offset + bytes.len()].copy_from_slice(bytes);
            (self.missing, self.len) = (self.missing - 1, self.len + bytes.len());
        }
    }

    /// Moves the pieces to larger cells. Returns the buffer that they were in.
    pub fn widen(&mut self, pool: &mut ReceivePool, buffer: RecvBuffer, stride: usize) -> RecvBuffer {
        let narrow = std::mem::replace(self, Self::new(pool, buffer, self.count, stride));
        let (count, narrow_stride) = (narrow.count as usize, narrow.stride);
        pool.copy_between(&narrow.buffer, &mut self.buffer, |from, to| {
            let ((from, from_lengths), (to, to_lengths)) =
                (from.split_at(count * narrow_stride), to.split_at_mut(count * stride));
            to_lengths.copy_from_slice(from_lengths);
            let lengths = from_lengths.as_chunks().0.iter().map(|&len| usize::from(u16::from_ne_bytes(len)));
            for (index, len) in lengths.enumerate() {
                to[index * stride..][..len].copy_from_slice(&from[index * narrow_stride..][..len]);
            }
        });
        (self.missing, self.len) = (narrow.missing, narrow.len);
        narrow.buffer
    }

    /// Returns the buffer, and the length of the message at its start.
    pub fn finish(mut self, pool: &mut ReceivePool) -> (RecvBuffer, usize) {
        let (stride, mut end) = (self.stride, 0);
        let (cells, lengths) = self.parts(pool);
        for (index, &len) in lengths.iter().enumerate() {
            let (start, len) = (index * stride, usize::from(u16::from_ne_bytes(len)));
            if start != end {
                cells.copy_within(start..start + len, end);
            }
            end += len;
        }
        (self.buffer, end)
    }
}
