//! The messages of the `world` app. A server that sends these can be tested with the `tick` scenario.
//!
//! Each client sends an input every tick. The server sends it a [`snapshot`] every tick and an
//! [`event`] every sixth, each after the protocol's [prefix](crate::protocols::prefix).
//!
//! | Bytes | Content, little-endian |
//! |---|---|
//! | 0 to 3 | the number of messages of this kind sent to the client before |
//! | 4 to 11 | in a snapshot, the start of the client's newest input, which gives a round trip; else zeros |
//! | 12 to 15 | the number of messages of this kind that were skipped, XORed with the filler |
//! | the rest | filler: each byte is its offset plus the message's number, modulo 256 |

use std::time::Duration;

use tickwire::{Delivery, Mode, Protocol};

use crate::protocols::nearest_mode;

/// Ticks per second.
pub const TICK_RATE: u32 = 30;
/// The length of a tick.
pub const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICK_RATE as u64);
/// A client gets one event in this many ticks.
pub const TICKS_PER_EVENT: u32 = 6;
pub(crate) const INPUT_LEN: usize = 32;
/// The bytes of a snapshot.
pub const SNAPSHOT_LEN: usize = 200;
/// The bytes of an event.
pub const EVENT_LEN: usize = 64;

/// The first bytes of an input, which the following snapshots repeat.
pub type InputEcho = [u8; 8];

/// The delivery of snapshots, and that of events. On a protocol with only one mode, they differ by
/// channel.
pub fn deliveries(protocol: Protocol) -> [Delivery; 2] {
    let [snapshots, events] =
        [Mode::UnreliableSequenced, Mode::ReliableOrdered].map(|mode| nearest_mode(protocol, mode));
    [snapshots.into(), events.on((snapshots == events).into())]
}

/// Counts the snapshots, or the events, that were sent to one client and that were skipped. The client
/// uses both numbers to tell a lost message from one that was never sent.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Position {
    /// How many messages were sent before this one.
    pub(crate) number: u32,
    /// How many were due and not sent.
    pub(crate) skipped: u32,
}

impl Position {
    /// Counts a message that was due, as sent or as skipped.
    pub fn advance(&mut self, is_sent: bool) {
        self.number = self.number.wrapping_add(is_sent.into());
        self.skip((!is_sent).into());
    }

    /// Counts messages that were due and not sent, as when the server falls behind.
    pub fn skip(&mut self, messages: u32) {
        self.skipped = self.skipped.wrapping_add(messages);
    }

    /// The two counts, for a server that keeps them through a hot restart.
    pub fn to_bytes(self) -> [u8; 8] {
        (u64::from(self.skipped) << 32 | u64::from(self.number)).to_le_bytes()
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 8]) -> Self {
        let counts = u64::from_le_bytes(bytes);
        Self { number: counts as u32, skipped: (counts >> 32) as u32 }
    }

    /// The number that it would have if none had been skipped.
    pub(crate) fn period(self) -> u64 {
        u64::from(self.number) + u64::from(self.skipped)
    }
}

fn filler<const LEN: usize>(number: u32, start: usize) -> [u8; LEN] {
    std::array::from_fn(|index| ((start + index) as u8).wrapping_add(number as u8))
}

/// The next snapshot for a client whose newest input began with `input`.
pub fn snapshot(position: Position, input: InputEcho) -> [u8; SNAPSHOT_LEN] {
    compose(position, input)
}

/// The next event for a client.
pub fn event(position: Position) -> [u8; EVENT_LEN] {
    compose(position, InputEcho::default())
}

fn compose<const LEN: usize>(Position { number, skipped }: Position, echo: InputEcho) -> [u8; LEN] {
    let mut message = filler(number, 0);
    message[..4].copy_from_slice(&number.to_le_bytes());
    message[4..12].copy_from_slice(&echo);
    message[12..16].copy_from_slice(&(skipped ^ u32::from_le_bytes(filler(number, 12))).to_le_bytes());
    message
}

/// The position and the echo, if the message is intact.
pub(crate) fn read<const LEN: usize>(message: &[u8]) -> Option<(Position, InputEcho)> {
    let (number, rest) = message.split_first_chunk()?;
    let (number, (echo, rest)) = (u32::from_le_bytes(*number), rest.split_first_chunk()?);
    let skipped = u32::from_le_bytes(*rest.first_chunk()?) ^ u32::from_le_bytes(filler(number, 12));
    let position = Position { number, skipped };
    (compose::<LEN>(position, *echo) == message).then_some((position, *echo))
}
