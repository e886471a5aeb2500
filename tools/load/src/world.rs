//! The messages of the `world` app, which the `tick` scenario checks.
//!
//! Each starts with its number in its stream. A snapshot then repeats the start of the player's
//! newest input, which gives a round trip. The rest of each is a filler that follows from the number,
//! with the count of the stream's skipped messages XORed onto its first four bytes.

#![allow(missing_docs, reason = "only the `tickwire` command uses it")]

use std::time::Duration;

use tickwire::{Delivery, Mode, Protocol};

use crate::dialect::nearest_mode;

pub const TICK_RATE: u32 = 30;
pub const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICK_RATE as u64);
pub const TICKS_PER_EVENT: u32 = 6;
pub const INPUT_LEN: usize = 32;
pub const SNAPSHOT_LEN: usize = 200;
pub const EVENT_LEN: usize = 64;

/// The part of an input that comes back.
pub type Echo = [u8; 8];

/// How snapshots go, and how events do. They are two streams, if only by their channels.
pub fn deliveries(protocol: Protocol) -> [Delivery; 2] {
    let [snapshots, events] =
        [Mode::UnreliableSequenced, Mode::ReliableOrdered].map(|mode| nearest_mode(protocol, mode));
    [snapshots.into(), events.on((snapshots == events).into())]
}

/// Where a message stands in its stream.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Position {
    /// How many messages were sent before it, and how many fell due and were not.
    pub number: u32,
    pub skipped: u32,
}

impl Position {
    /// Moves past a message that fell due.
    pub fn advance(&mut self, is_sent: bool) {
        self.number = self.number.wrapping_add(is_sent.into());
        self.skip((!is_sent).into());
    }

    pub fn skip(&mut self, messages: u32) {
        self.skipped = self.skipped.wrapping_add(messages);
    }

    /// The number that it would have if none had been skipped.
    pub fn turn(self) -> u64 {
        u64::from(self.number) + u64::from(self.skipped)
    }
}

fn filler<const LEN: usize>(number: u32, start: usize) -> [u8; LEN] {
    std::array::from_fn(|index| ((start + index) as u8).wrapping_add(number as u8))
}

pub fn compose<const LEN: usize>(Position { number, skipped }: Position, echo: Echo) -> [u8; LEN] {
    let mut message = filler(number, 0);
    message[..4].copy_from_slice(&number.to_le_bytes());
    message[4..12].copy_from_slice(&echo);
    message[12..16].copy_from_slice(&(skipped ^ u32::from_le_bytes(filler(number, 12))).to_le_bytes());
    message
}

/// The position and the echo, if the message is intact.
pub fn read<const LEN: usize>(message: &[u8]) -> Option<(Position, Echo)> {
    let (number, rest) = message.split_first_chunk()?;
    let (number, (echo, rest)) = (u32::from_le_bytes(*number), rest.split_first_chunk()?);
    let skipped = u32::from_le_bytes(*rest.first_chunk()?) ^ u32::from_le_bytes(filler(number, 12));
    let position = Position { number, skipped };
    (compose::<LEN>(position, *echo) == message).then_some((position, *echo))
}
