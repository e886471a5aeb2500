//! The settings of one channel.

use crate::base::Mode;
use crate::base::bytes::varint_len;

/// When a channel sends a reliable message again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resend {
    /// Only once it is known to be lost, which costs more than a round trip.
    OnLoss,
    /// On loss, and in every tick until it is acknowledged.
    EveryTick {
        /// The most payload bytes repeated in one tick.
        max_bytes: u32,
    },
    /// On loss, and ahead of time as often as the path's loss calls for: never on a clean path.
    /// Only messages of up to 256 bytes are repeated.
    Adaptive,
}

/// The settings of a channel, for [`Config::channel`](crate::Config::channel).
///
/// Each end learns the other's size limits, and `send` keeps to the lower. Both need the same number of keys.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Channel {
    /// `None` is the protocol's default.
    pub(crate) max_sizes: [Option<usize>; Mode::ALL.len()],
    pub(crate) splits: bool,
    pub(crate) resend: Resend,
    pub(crate) priority: i8,
    pub(crate) weight: u8,
    pub(crate) keys: u16,
}

impl Default for Channel {
    fn default() -> Self {
        Self { max_sizes: [None; _], splits: true, resend: Resend::Adaptive, priority: 0, weight: 1, keys: 0 }
    }
}

impl Channel {
    /// The highest that a size limit can be: 64 MiB.
    pub const MAX_MESSAGE_SIZE: usize = 64 << 20;

    /// The largest message in one mode. Default: 1 MiB for `ReliableOrdered`, otherwise 1,340 bytes.
    pub fn max_message_size(mut self, mode: Mode, bytes: usize) -> Self {
        self.max_sizes[mode as usize] = Some(bytes);
        self
    }

    /// With `false`, `send` refuses a message that does not fit one datagram on the current path.
    pub fn split(self, splits: bool) -> Self {
        Self { splits, ..self }
    }

    /// The resend policy. Default: [`Resend::Adaptive`].
    pub fn resend(self, resend: Resend) -> Self {
        Self { resend, ..self }
    }

    /// When the link is full, a channel is served only after those with a higher priority. Default: 0.
    pub fn priority(self, priority: i8) -> Self {
        Self { priority, ..self }
    }

    /// Channels of equal priority share a full link in proportion to their weights. Default: 1.
    pub fn weight(self, weight: u8) -> Self {
        Self { weight, ..self }
    }

    /// Allows the sequencing keys `0..count`. Each costs 16 bytes per connection. Default: none.
    pub fn keys(self, count: u16) -> Self {
        Self { keys: count, ..self }
    }
}

/// What a peer must know of a channel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ChannelLimits {
    pub keys: u16,
    /// The largest message that is taken, by mode.
    pub sizes: [u32; Mode::ALL.len()],
}

impl ChannelLimits {
    /// The bytes that a run of such channels takes in a handshake.
    pub fn encoded_len(&self) -> usize {
        1 + self.sizes.into_iter().chain([self.keys.into()]).map(varint_len).sum::<usize>()
    }
}
