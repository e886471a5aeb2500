//! The five delivery modes, and the streams that they form with channels.

use std::fmt;
use std::str::FromStr;

use super::memory::CHANNELS;

/// What the receiver of a message is promised.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Whatever arrives, never twice.
    Unreliable,
    /// Whatever arrives, never twice and never after a newer one.
    UnreliableSequenced,
    /// Every message once, as it arrives.
    Reliable,
    /// Every message once, in the order in which the channel sent them.
    ReliableOrdered,
    /// Never an older message after a newer one, and always the last.
    ReliableSequenced,
}

impl Mode {
    /// Every mode.
    pub const ALL: &'static [Self] = &[
        Self::Unreliable,
        Self::UnreliableSequenced,
        Self::Reliable,
        Self::ReliableOrdered,
        Self::ReliableSequenced,
    ];

    /// Whether a lost message is sent again.
    pub const fn is_reliable(self) -> bool {
        !matches!(self, Self::Unreliable | Self::UnreliableSequenced)
    }

    /// Whether a newer message makes older ones obsolete.
    pub const fn is_sequenced(self) -> bool {
        matches!(self, Self::UnreliableSequenced | Self::ReliableSequenced)
    }

    /// The name used in flags and files, such as `reliable-ordered`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unreliable => "unreliable",
            Self::UnreliableSequenced => "unreliable-sequenced",
            Self::Reliable => "reliable",
            Self::ReliableOrdered => "reliable-ordered",
            Self::ReliableSequenced => "reliable-sequenced",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The text names no [`Mode`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected unreliable, unreliable-sequenced, reliable, reliable-ordered or reliable-sequenced")]
#[non_exhaustive]
pub struct ParseModeError;

impl FromStr for Mode {
    type Err = ParseModeError;

    /// Reads a [`name`](Mode::name) in any letter case.
    fn from_str(text: &str) -> Result<Self, ParseModeError> {
        Self::ALL.iter().copied().find(|mode| mode.name().eq_ignore_ascii_case(text)).ok_or(ParseModeError)
    }
}

/// A channel and a mode. Each such pair has its own order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StreamId {
    pub channel: u8,
    pub mode: Mode,
}

impl StreamId {
    pub const COUNT: usize = CHANNELS * Mode::ALL.len();
    /// The number of streams that number their messages.
    pub const RELIABLE: usize = CHANNELS * 3;

    pub fn all() -> impl Iterator<Item = Self> {
        (0..CHANNELS as u8).flat_map(Self::all_on)
    }

    pub fn all_on(channel: u8) -> impl Iterator<Item = Self> {
        Mode::ALL.iter().map(move |&mode| Self { channel, mode })
    }

    /// Its place among all streams.
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.channel) * Mode::ALL.len() + self.mode as usize
    }
}
