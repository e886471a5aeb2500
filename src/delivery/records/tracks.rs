//! For each track, the packet that brought its newest delivered message.
//!
//! Only the low half of each number is kept. Now and then the oldest are moved up to the start of
//! the era before this one, so the high half can be recovered however long a track has been unused.

use crate::base::memory::{ByChannel, OutOfMemory, Preallocator};
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, require};
use crate::base::{CHANNELS, Slot, StreamId};
use crate::config::DeliveryRules;
use crate::delivery::sequence::expand;

/// An era is 2^29 packets: far more than the largest message has.
const ERA_BITS: u32 = 29;

pub(crate) fn era_of(packet: u64) -> u32 {
    (packet >> ERA_BITS) as u32
}

/// Names a track of one connection. The key must be one that the channel allows.
pub(crate) type Track = (Slot, StreamId, Option<u16>);

pub(crate) struct Tracks {
    /// Those without a key, for a channel's two sequenced modes.
    plain: ByChannel<[u32; 2]>,
    keyed: Box<[u32]>,
}

impl Tracks {
    pub fn new(slots: usize, rules: &DeliveryRules, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            plain: ByChannel::new(slots, memory)?,
            keyed: memory.filled(slots * rules.keyed_tracks_per_connection(), || 0)?,
        })
    }

    pub fn reset(&mut self, rules: &DeliveryRules, slot: Slot) {
        self.plain.reset(slot as usize);
        self.keyed[rules.keyed_tracks_of(slot)].fill(0);
    }

    #[inline]
    pub fn is_stale(&self, rules: &DeliveryRules, (slot, stream, key): Track, packet: u64) -> bool {
        let newest = match key {
            Some(key) => self.keyed[rules.keyed_track(slot, stream, key)],
            None => self.plain.get(slot as usize, stream.channel)[usize::from(stream.mode.is_reliable())],
        };
        packet < expand(newest, u32::BITS, packet)
    }

    #[inline]
    pub fn set(&mut self, rules: &DeliveryRules, (slot, stream, key): Track, packet: u64) {
        let newest = match key {
            Some(key) => &mut self.keyed[rules.keyed_track(slot, stream, key)],
            None => {
                &mut self.plain.get_mut(slot as usize, stream.channel)[usize::from(stream.mode.is_reliable())]
            }
        };
        *newest = packet as u32;
    }

    pub fn save(&self, out: &mut StateWriter, rules: &DeliveryRules, slot: Slot) {
        out.fields(self.plain.in_use(slot as usize).map(|(channel, [a, b])| (channel, a, b)));
        out.fields(
            self.keyed[rules.keyed_tracks_of(slot)]
                .iter()
                .copied()
                .enumerate()
                .filter(|&(_, newest)| newest > 0),
        );
    }

    pub fn restore(&mut self, input: &mut StateReader, rules: &DeliveryRules, slot: Slot) -> Restored {
        while let Some((channel, a, b)) = input.next::<(u8, u32, u32)>()? {
            require(usize::from(channel) < CHANNELS)?;
            *self.plain.get_mut(slot as usize, channel) = [a, b];
        }
        while let Some((place, newest)) = input.next::<(usize, u32)>()? {
            *self.keyed[rules.keyed_tracks_of(slot)].get_mut(place).ok_or(RestoreError::Damaged)? = newest;
        }
        Ok(())
    }

    pub fn enter_era(&mut self, rules: &DeliveryRules, slot: Slot, old: u32, new: u32) {
        let start = |era: u32| u64::from(era) << ERA_BITS;
        let move_up =
            |newest: &mut u32| *newest = expand(*newest, u32::BITS, start(old)).max(start(new - 1)) as u32;
        for channel in 0..CHANNELS as u8 {
            self.plain.get_mut(slot as usize, channel).iter_mut().for_each(move_up);
        }
        self.keyed[rules.keyed_tracks_of(slot)].iter_mut().for_each(move_up);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Mode;
    use crate::config::{Channel, Config};

    #[test]
    fn a_track_is_right_after_any_silence() {
        let rules = Config::default().channel(5, Channel::default().keys(2)).rules;
        let stream = StreamId { channel: 5, mode: Mode::UnreliableSequenced };
        for (key, unused_key) in [(None, Some(0)), (Some(1), None)] {
            let mut tracks = Tracks::new(2, &rules, &mut Preallocator::on_demand()).unwrap();
            let (used, unused, mut packet) = ((1, stream, key), (1, stream, unused_key), 1000);
            for silence in [1, 1 << 28, 1 << 29, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32, 5 << 40] {
                tracks.set(&rules, used, packet);
                assert!(tracks.is_stale(&rules, used, packet - 1));
                if era_of(packet + silence) > era_of(packet) {
                    tracks.enter_era(&rules, 1, era_of(packet), era_of(packet + silence));
                }
                packet += silence;
                assert!(!tracks.is_stale(&rules, used, packet), "{silence}");
                assert!(!tracks.is_stale(&rules, unused, packet - 500), "{silence}");
            }
        }
    }
}
