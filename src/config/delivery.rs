//! The settings that delivery runs by, in the form that the hot path reads.

use super::capabilities::{Capabilities, Splitting};
use super::channel::{Channel, ChannelLimits};
use crate::base::time::Micros;
use crate::base::{CHANNELS, Mode, QualityPolicy, Slot, StreamId};

#[derive(Debug, Clone)]
pub(crate) struct DeliveryRules {
    pub capabilities: Capabilities,
    pub channels: [Channel; CHANNELS],
    /// Where each channel's keyed tracks start among a connection's; the last entry is their number.
    pub track_starts: [usize; CHANNELS + 1],
    pub max_received_size: usize,
    pub receive_window: u32,
    /// It has not been set, and may grow where that limits a transfer.
    pub window_grows: bool,
    pub tick: Micros,
    pub stall_timeout: Micros,
    /// How long an idle peer is expected to keep quiet, until it has shown otherwise. A shard sets it from its timeouts.
    pub idle_gap: Micros,
    pub unreliable_expiry: Micros,
    pub max_send_rate: Option<u64>,
    pub quality: QualityPolicy,
}

impl DeliveryRules {
    /// A track is the set of sequenced messages that replace each other: those of one stream and key.
    pub fn track_starts(channels: &[Channel; CHANNELS]) -> [usize; CHANNELS + 1] {
        let mut starts = [0; CHANNELS + 1];
        for (index, channel) in channels.iter().enumerate() {
            starts[index + 1] = starts[index] + 2 * usize::from(channel.keys);
        }
        starts
    }

    pub fn keyed_tracks_per_connection(&self) -> usize {
        self.track_starts[CHANNELS]
    }

    pub fn keyed_tracks_of(&self, slot: Slot) -> std::ops::Range<usize> {
        let count = self.keyed_tracks_per_connection();
        slot as usize * count..(slot as usize + 1) * count
    }

    /// The track's index in the shard's tables. The key must be one that the channel allows.
    pub fn keyed_track(&self, slot: Slot, stream: StreamId, key: u16) -> usize {
        let within = 2 * usize::from(key) + usize::from(stream.mode.is_reliable());
        self.keyed_tracks_of(slot).start + self.track_starts[usize::from(stream.channel)] + within
    }

    pub fn channel(&self, stream: StreamId) -> &Channel {
        &self.channels[usize::from(stream.channel)]
    }

    #[inline]
    pub fn max_size(&self, stream: StreamId) -> usize {
        self.channel(stream).max_sizes[stream.mode as usize]
            .unwrap_or_else(|| self.capabilities.default_size(stream.mode))
    }

    #[inline]
    pub fn received_limit(&self, stream: StreamId) -> usize {
        self.max_size(stream).min(self.max_received_size)
    }

    pub fn channel_limits(&self) -> [ChannelLimits; CHANNELS] {
        std::array::from_fn(|index| {
            let size =
                |mode: usize| self.received_limit(StreamId { channel: index as u8, mode: Mode::ALL[mode] });
            ChannelLimits {
                keys: self.channels[index].keys,
                sizes: std::array::from_fn(|mode| size(mode) as u32),
            }
        })
    }

    /// The highest of a channel's size limits.
    pub fn largest_on(&self, channel: u8) -> usize {
        StreamId::all_on(channel).map(|stream| self.max_size(stream)).fold(0, usize::max)
    }

    /// The highest of all size limits.
    pub fn largest(&self) -> usize {
        (0..CHANNELS as u8).map(|channel| self.largest_on(channel)).fold(0, usize::max)
    }

    /// The most pool bytes that one incoming message can need at a time.
    pub fn largest_reassembly(&self) -> usize {
        self.capabilities.reassembly_factor * self.largest().min(self.max_received_size)
    }

    /// Whether a message may take more than one datagram.
    #[inline]
    pub fn splits(&self, stream: StreamId) -> bool {
        self.channel(stream).splits
            && match self.capabilities.splitting {
                Splitting::Any => true,
                Splitting::OrderedOrRaised => {
                    stream.mode == Mode::ReliableOrdered
                        || self.max_size(stream) > self.capabilities.small_size
                }
                Splitting::Never => false,
            }
    }

    /// The stream in whose queue a message waits. Messages that share an order must share a queue.
    #[inline]
    pub fn queue_of(&self, stream: StreamId) -> StreamId {
        let joins = self.capabilities.orders_by_channel && stream.mode.is_sequenced();
        if joins { StreamId { mode: Mode::ReliableOrdered, ..stream } } else { stream }
    }

    pub fn allows_key(&self, stream: StreamId, key: Option<u16>) -> bool {
        key.is_none_or(|key| stream.mode.is_sequenced() && key < self.channel(stream).keys)
    }
}
