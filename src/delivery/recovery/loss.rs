//! The path's loss, and the repeats that it calls for: how many, and how far apart.

use crate::base::saved::{Restored, StateReader, StateWriter};
use crate::base::time::{MILLISECOND, Micros};
use crate::delivery::Repeats;

/// The estimate averages over about this many packets.
const MEMORY: u16 = 256;
/// A new connection counts as having sent this many without loss, so one early loss is not 100%.
const PRIOR: u16 = 8;
/// The accepted chance of losing every copy. It is this low because a miss on an ordered channel
/// delays every message sent in the round trip after it.
const MISS: f32 = 0.0005;
const MAX_COPIES: u8 = 7;
/// Bursts are judged over about this many losses, and must stand out from chance by this much.
const BURST_MEMORY: u8 = 32;
const BURST_MARGIN: f32 = 0.2;
const MAX_SPACING: f32 = (100 * MILLISECOND) as f32;

pub(super) struct LossRate {
    rate: f32,
    samples: u16,
    losses: u8,
    /// The share of losses that came right after another, and the average time between two such.
    clustering: f32,
    gap: f32,
    /// The low bits of the last lost packet's number and of its time.
    last_lost: (u16, u32),
}

impl Default for LossRate {
    fn default() -> Self {
        Self { rate: 0.0, samples: PRIOR, losses: 2, clustering: 0.0, gap: 0.0, last_lost: (0, 0) }
    }
}

impl LossRate {
    #[inline]
    pub fn record(&mut self, lost: bool) {
        self.samples = MEMORY.min(self.samples + 1);
        if lost || self.rate > MISS / 8.0 {
            self.rate += (f32::from(u8::from(lost)) - self.rate) / f32::from(self.samples);
        } else {
            self.rate = 0.0;
        }
    }

    /// In parts of `u16::MAX`.
    pub fn save(&self, out: &mut StateWriter) {
        out.put((self.rate * f32::from(u16::MAX)).round() as u16);
    }

    pub fn restore(&mut self, input: &mut StateReader) -> Restored {
        self.rate = f32::from(input.get::<u16>()?) / f32::from(u16::MAX);
        self.samples = if self.rate > 0.0 { MEMORY } else { PRIOR };
        Ok(())
    }

    pub fn record_lost(&mut self, number: u64, sent_at: Micros) {
        let (last_number, last_sent_at) =
            std::mem::replace(&mut self.last_lost, (number as u16, sent_at as u32));
        let follows = last_number == (number as u16).wrapping_sub(1);
        self.losses = BURST_MEMORY.min(self.losses + 1);
        self.clustering += (f32::from(u8::from(follows)) - self.clustering) / f32::from(self.losses);
        if follows {
            let gap = (sent_at as u32).wrapping_sub(last_sent_at) as f32;
            self.gap += (gap - self.gap) / if self.gap == 0.0 { 1.0 } else { 8.0 };
        }
        self.record(true);
    }

    #[inline]
    pub fn repeats(&self) -> Repeats {
        if self.rate <= MISS { Repeats::NONE } else { self.plan() }
    }

    /// In a burst, the copy right after a lost one is likely to be lost too. So copies are half a burst
    /// apart, where each has better odds and the same number covers a longer burst.
    fn plan(&self) -> Repeats {
        let (again, spacing) = if self.clustering > 2.0 * self.rate + BURST_MARGIN {
            let packets_apart = (0.5 / (1.0 - self.clustering)).clamp(1.0, 8.0);
            (self.clustering.powf(packets_apart), (packets_apart * self.gap).min(MAX_SPACING))
        } else {
            (self.rate, 0.0)
        };
        let (mut copies, mut miss) = (1, self.rate);
        while miss > MISS && copies < MAX_COPIES {
            (copies, miss) = (copies + 1, miss * again);
        }
        Repeats { copies, spacing: spacing as u32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_follow_the_loss_up_and_down() {
        let mut loss = LossRate::default();
        for (one_in, copies) in [(usize::MAX, 1), (100, 2), (20, 3), (5, 5), (usize::MAX, 1)] {
            (1..4000).for_each(|packet| loss.record(packet % one_in == 0));
            assert_eq!(loss.repeats(), Repeats { copies, spacing: 0 }, "at a loss of one in {one_in}");
        }
        assert_eq!(loss.rate, 0.0);
    }

    #[test]
    fn copies_are_half_a_burst_apart() {
        for burst in [3, 6, 10] {
            let mut loss = LossRate::default();
            for packet in 1..10_000 {
                if packet % 200 < burst {
                    loss.record_lost(packet, packet * 10_000)
                } else {
                    loss.record(false)
                }
            }
            let spacing = Micros::from(loss.repeats().spacing);
            assert!((4000 * burst..6500 * burst).contains(&spacing), "{burst}: {spacing}");
        }
    }
}
