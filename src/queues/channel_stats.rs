//! What each channel of each connection has carried, resent and dropped.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::gauges::bump;
use super::stats::Direction;
use crate::base::Slot;
use crate::base::memory::{ByChannel, OutOfMemory, Preallocator, channels_in, prefetch};

/// The counts of this many channels, of up to this many connections, are resident from the start. All of
/// them would add a twentieth to a server's memory.
const RESIDENT_CHANNELS: usize = 2;
const RESIDENT_SLOTS: usize = 16_384;

/// Something that went wrong with a message.
#[derive(Clone, Copy)]
pub(crate) enum Mishap {
    Resent,
    DroppedOutgoing,
    DroppedIncoming,
}

pub(crate) struct ChannelCounts {
    /// By direction. Every message adds to these, so they lie close together and apart from the rest.
    bytes: ByChannel<[AtomicU64; 2]>,
    mishaps: ByChannel<[AtomicU32; 3]>,
    /// A bit for each channel that any connection has used.
    used: AtomicU32,
}

impl ChannelCounts {
    pub(super) fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let resident = RESIDENT_CHANNELS * slots.min(RESIDENT_SLOTS);
        Ok(Self {
            bytes: ByChannel::with_resident(slots, resident, memory)?,
            mishaps: ByChannel::with_resident(slots, resident, memory)?,
            used: AtomicU32::new(0),
        })
    }

    #[inline]
    fn mark_used(&self, channel: u8) {
        let used = self.used.load(Relaxed);
        if used >> channel & 1 == 0 {
            self.used.store(used | 1 << channel, Relaxed);
        }
    }

    #[inline]
    pub fn add_bytes(&self, slot: Slot, channel: u8, direction: Direction, len: usize) {
        self.mark_used(channel);
        bump(&self.bytes.get(slot as usize, channel)[direction as usize], len as u64);
    }

    pub fn count(&self, slot: Slot, channel: u8, mishap: Mishap, messages: u16) {
        self.mark_used(channel);
        let count = &self.mishaps.get(slot as usize, channel)[mishap as usize];
        count.store(count.load(Relaxed).saturating_add(messages.into()), Relaxed);
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot, channel: u8) {
        prefetch(self.bytes.get(slot as usize, channel));
    }

    /// It writes only what is not zero, so that it makes no page resident.
    pub fn reset(&self, slot: Slot) {
        for channel in channels_in(self.used.load(Relaxed)) {
            let bytes = self.bytes.get(slot as usize, channel).iter();
            bytes.filter(|count| count.load(Relaxed) > 0).for_each(|count| count.store(0, Relaxed));
            let mishaps = self.mishaps.get(slot as usize, channel).iter();
            mishaps.filter(|count| count.load(Relaxed) > 0).for_each(|count| count.store(0, Relaxed));
        }
    }

    pub(super) fn read(&self, slot: Slot, channel: u8, queued_bytes: u32) -> ChannelStats {
        ChannelStats {
            bytes: self.bytes.get(slot as usize, channel).each_ref().map(|count| count.load(Relaxed)),
            mishaps: self.mishaps.get(slot as usize, channel).each_ref().map(|count| count.load(Relaxed)),
            queued_bytes,
        }
    }
}

/// The figures of one channel of a connection. Bytes are those of the game's messages, without any header.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ChannelStats {
    bytes: [u64; 2],
    mishaps: [u32; 3],
    queued_bytes: u32,
}

impl ChannelStats {
    /// The bytes that the game has sent and flushed. Each counts once, whatever became of it.
    pub fn sent_bytes(&self) -> u64 {
        self.bytes[Direction::Sent as usize]
    }

    /// The bytes that have been handed to the game.
    pub fn received_bytes(&self) -> u64 {
        self.bytes[Direction::Received as usize]
    }

    /// How often a message or a fragment was sent again after a loss.
    pub fn resends(&self) -> u64 {
        self.mishaps[Mishap::Resent as usize].into()
    }

    /// The outgoing messages that this host gave up: superseded, expired, or dropped for a silent peer.
    pub fn dropped_outgoing(&self) -> u64 {
        self.mishaps[Mishap::DroppedOutgoing as usize].into()
    }

    /// The incoming messages and fragments that it dropped: stale, incomplete, or without room.
    pub fn dropped_incoming(&self) -> u64 {
        self.mishaps[Mishap::DroppedIncoming as usize].into()
    }

    /// The flushed bytes that have yet to leave for the first time.
    pub fn queued_bytes(&self) -> u64 {
        self.queued_bytes.into()
    }
}
