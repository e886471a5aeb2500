//! For each track, the packet that brought its newest delivered message.
//!
//! Only the low half of each number is kept. Now and then the oldest are moved up to the start of
//! the era before this one, so the high half can be recovered however long a track has been unused.

use crate::base::memory::{OutOfMemory, Preallocator, prefetch};
use crate::delivery::sequence::expand;

/// An era is 2^29 packets: far more than the largest message has.
const ERA_BITS: u32 = 29;

pub(crate) fn era_of(packet: u64) -> u32 {
    (packet >> ERA_BITS) as u32
}

pub(crate) struct Tracks(Box<[u32]>);

impl Tracks {
    pub fn new(count: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        memory.filled(count, || 0).map(Self)
    }

    pub fn reset(&mut self, tracks: std::ops::Range<usize>) {
        self.0[tracks].fill(0);
    }

    #[inline]
    pub fn prefetch(&self, track: usize) {
        if let Some(newest) = self.0.get(track) {
            prefetch(newest);
        }
    }

    #[inline]
    pub fn is_stale(&self, track: usize, packet: u64) -> bool {
        packet < expand(self.0[track], u32::BITS, packet)
    }

    #[inline]
    pub fn set(&mut self, track: usize, packet: u64) {
        self.0[track] = packet as u32;
    }

    pub fn enter_era(&mut self, tracks: std::ops::Range<usize>, old: u32, new: u32) {
        let start = |era: u32| u64::from(era) << ERA_BITS;
        for newest in &mut self.0[tracks] {
            *newest = expand(*newest, u32::BITS, start(old)).max(start(new - 1)) as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_track_is_right_after_any_silence() {
        let mut tracks = Tracks::new(2, &mut Preallocator::on_demand()).unwrap();
        let mut packet = 1000;
        for silence in [1, 1 << 28, 1 << 29, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32, 5 << 40] {
            tracks.set(0, packet);
            assert!(tracks.is_stale(0, packet - 1));
            if era_of(packet + silence) > era_of(packet) {
                tracks.enter_era(0..2, era_of(packet), era_of(packet + silence));
            }
            packet += silence;
            assert!(!tracks.is_stale(0, packet) && !tracks.is_stale(1, packet - 500), "{silence}");
        }
    }
}
