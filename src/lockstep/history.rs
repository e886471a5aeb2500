//! The frame deltas of consecutive ticks, stored in wire format so that any range of them is one slice.

use std::ops::Range;

use crate::base::bytes::VecWriter;

#[derive(Debug, Clone)]
pub(super) struct FrameHistory {
    first: u32,
    bytes: Vec<u8>,
    /// Where each delta starts, and then where the last one ends.
    bounds: Vec<usize>,
}

impl FrameHistory {
    pub fn starting_at(first: u32) -> Self {
        Self { first, bytes: Vec::new(), bounds: vec![0] }
    }

    pub fn first(&self) -> u32 {
        self.first
    }

    /// The tick after the last one held.
    pub fn end(&self) -> u32 {
        self.first + self.bounds.len() as u32 - 1
    }

    pub fn push(&mut self, write: impl FnOnce(&mut VecWriter)) {
        write(&mut VecWriter::appending(&mut self.bytes));
        self.bounds.push(self.bytes.len());
    }

    /// `None` unless all of these ticks are held.
    pub fn get(&self, ticks: Range<u32>) -> Option<&[u8]> {
        let bound = |tick: u32| self.bounds.get(tick.checked_sub(self.first)? as usize).copied();
        self.bytes.get(bound(ticks.start)?..bound(ticks.end)?)
    }

    pub fn since(&self, tick: u32) -> Option<&[u8]> {
        self.get(tick..self.end())
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn forget_before(&mut self, tick: u32) {
        let count = tick.clamp(self.first, self.end()) - self.first;
        let len = self.bounds[count as usize];
        self.first += count;
        self.bytes.drain(..len);
        self.bounds.drain(..count as usize);
        self.bounds.iter_mut().for_each(|bound| *bound -= len);
    }
}
