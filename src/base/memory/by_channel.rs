//! A value for each channel of each connection.

use super::preallocator::Zeroable;
use super::{OutOfMemory, Preallocator};

/// The channels that a connection has.
pub(crate) const CHANNELS: usize = 32;
/// This many values are resident from the start. That is all of them for up to 32,768 connections, and
/// the first channel's for any number. The system supplies the rest when a channel is first used.
const RESIDENT: usize = 1 << 20;

/// A game uses few of its channels, so the values lie channel by channel. Neighbouring connections then
/// share cache lines, and the pages of an unused channel are never touched. Every value starts as zero.
pub(crate) struct ByChannel<T> {
    values: Box<[T]>,
    slots: usize,
    /// A bit for each channel that has been borrowed mutably.
    written: u32,
}

impl<T: Zeroable> ByChannel<T> {
    pub fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Self::with_resident(slots, RESIDENT, memory)
    }

    /// With only this many values resident from the start.
    pub fn with_resident(
        slots: usize,
        resident: usize,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self { values: memory.zeroed_with_resident(CHANNELS * slots, resident)?, slots, written: 0 })
    }

    #[inline]
    pub fn get(&self, slot: usize, channel: u8) -> &T {
        &self.values[usize::from(channel) * self.slots + slot]
    }

    #[inline]
    pub fn get_mut(&mut self, slot: usize, channel: u8) -> &mut T {
        self.written |= 1 << channel;
        &mut self.values[usize::from(channel) * self.slots + slot]
    }

    /// A connection's values that are not zero.
    pub fn in_use(&self, slot: usize) -> impl Iterator<Item = (u8, T)>
    where
        T: Copy + Default + PartialEq,
    {
        let values = channels_in(self.written).map(move |channel| (channel, *self.get(slot, channel)));
        values.filter(|(_, value)| *value != T::default())
    }

    /// Zeroes a connection's values.
    pub fn reset(&mut self, slot: usize)
    where
        T: Default,
    {
        channels_in(self.written).for_each(|channel| *self.get_mut(slot, channel) = T::default());
    }
}

/// The channels whose bits are set.
#[inline]
pub(crate) fn channels_in(mut bits: u32) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let channel = (bits != 0).then(|| bits.trailing_zeros() as u8)?;
        bits &= bits - 1;
        Some(channel)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_zeroes_one_connection_on_every_channel() {
        let mut table = ByChannel::<u32>::new(3, &mut Preallocator::resident()).unwrap();
        for (slot, channel) in [(0, 31), (1, 0), (1, 7), (1, 31), (2, 0)] {
            *table.get_mut(slot, channel) = 9;
        }
        table.reset(1);
        let sums = [0, 1, 2].map(|slot| (0..32).map(|channel| table.get(slot, channel)).sum::<u32>());
        assert_eq!(sums, [9, 0, 9]);
    }
}
