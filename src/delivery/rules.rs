//! The settings that delivery runs by, in the form that the hot path reads.

use super::{Abilities, CHANNELS, Channel, Mode, QualityPolicy, Slot, Splitting, Stream};
use crate::memory::PoolSize;
use crate::time::Micros;

#[derive(Debug, Clone)]
pub(crate) struct Rules {
    pub abilities: Abilities,
    pub channels: [Channel; CHANNELS],
    /// Where each channel's tracks start among a connection's; the last entry is their number.
    pub track_starts: [usize; CHANNELS + 1],
    pub max_received_size: usize,
    pub receive_window: u32,
    pub tick: Micros,
    pub stall_timeout: Micros,
    pub unreliable_expiry: Micros,
    pub max_send_rate: Option<u64>,
    pub quality: QualityPolicy,
}

impl Rules {
    /// A track is what a sequenced message competes on: its stream, narrowed by its key.
    pub fn track_starts(channels: &[Channel; CHANNELS]) -> [usize; CHANNELS + 1] {
        let mut starts = [0; CHANNELS + 1];
        for (index, channel) in channels.iter().enumerate() {
            starts[index + 1] = starts[index] + 2 * (1 + usize::from(channel.keys));
        }
        starts
    }

    pub fn tracks_per_connection(&self) -> usize {
        self.track_starts[CHANNELS]
    }

    pub fn tracks_of(&self, slot: Slot) -> std::ops::Range<usize> {
        slot as usize * self.tracks_per_connection()..(slot as usize + 1) * self.tracks_per_connection()
    }

    /// The track's place in the shard's tables. The key must be one that the channel allows.
    pub fn track(&self, slot: Slot, stream: Stream, key: Option<u16>) -> usize {
        let pair = key.map_or(0, |key| usize::from(key) + 1);
        let within = 2 * pair + usize::from(stream.mode == Mode::ReliableSequenced);
        slot as usize * self.tracks_per_connection() + self.track_starts[usize::from(stream.channel)] + within
    }

    pub fn keyed_tracks_per_connection(&self) -> usize {
        self.tracks_per_connection() - 2 * CHANNELS
    }

    /// As [`track`](Self::track), in a table that leaves out those without a key.
    pub fn keyed_track(&self, slot: Slot, stream: Stream, key: u16) -> usize {
        self.track(slot, stream, Some(key)) - 2 * (slot as usize * CHANNELS + usize::from(stream.channel) + 1)
    }

    pub fn channel(&self, stream: Stream) -> &Channel {
        &self.channels[usize::from(stream.channel)]
    }

    #[inline]
    pub fn max_size(&self, stream: Stream) -> usize {
        self.channel(stream).max_sizes[stream.mode as usize]
            .unwrap_or_else(|| self.abilities.default_size(stream.mode))
    }

    #[inline]
    pub fn received_limit(&self, stream: Stream) -> usize {
        self.max_size(stream).min(self.max_received_size)
    }

    /// The highest of a channel's size limits.
    pub fn largest_on(&self, channel: u8) -> usize {
        Mode::ALL.iter().map(|&mode| self.max_size(Stream { channel, mode })).fold(0, usize::max)
    }

    /// The highest of all size limits.
    pub fn largest(&self) -> usize {
        (0..CHANNELS as u8).map(|channel| self.largest_on(channel)).fold(0, usize::max)
    }

    /// Whether a message may take more than one datagram.
    #[inline]
    pub fn splits(&self, stream: Stream) -> bool {
        self.channel(stream).splits
            && match self.abilities.splitting {
                Splitting::Any => true,
                Splitting::OrderedOrRaised => {
                    stream.mode == Mode::ReliableOrdered || self.max_size(stream) > self.abilities.small_size
                }
                Splitting::Never => false,
            }
    }

    /// The stream in whose queue a message waits. Messages that share an order must share a queue.
    #[inline]
    pub fn queue_of(&self, stream: Stream) -> Stream {
        let joins = self.abilities.orders_by_channel && stream.mode.is_sequenced();
        if joins { Stream { mode: Mode::ReliableOrdered, ..stream } } else { stream }
    }

    pub fn allows_key(&self, stream: Stream, key: Option<u16>) -> bool {
        key.is_none_or(|key| stream.mode.is_sequenced() && key < self.channel(stream).keys)
    }
}

/// The sizes of one shard's tables.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capacity {
    pub slots: usize,
    /// The game threads. Each has this much for sending.
    pub workers: usize,
    /// Messages that can be on their way out, and as many on their way in.
    pub messages: usize,
    pub send_pool: PoolSize,
    pub receive_pool: PoolSize,
}

impl Capacity {
    pub fn outgoing(&self) -> usize {
        self.workers * self.messages
    }

    /// Packets in flight: two for every connection, and a share for the busy ones.
    pub fn packets(&self) -> usize {
        2 * self.slots + self.messages / 2
    }

    /// Stretches of messages that are in flight or waiting to be resent.
    pub fn pieces(&self) -> usize {
        self.outgoing() + self.packets()
    }

    /// Messages that are incomplete or waiting for earlier ones.
    pub fn held(&self) -> usize {
        self.messages / 2
    }

    /// Incoming messages, receipts, and each connection's request, connect, disconnect and change of hands.
    pub fn notices(&self) -> usize {
        2 * self.messages + if self.workers > 1 { 5 } else { 3 } * self.slots
    }
}
