//! The messages of the `world` app, which the `tick` scenario checks.
//!
//! Each starts with its number in its stream. A snapshot then repeats the start of the player's
//! newest input, which gives a round trip. The rest of each is a filler that follows from the number.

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

pub fn compose<const LEN: usize>(number: u32, echo: Echo) -> [u8; LEN] {
    let mut message = std::array::from_fn(|index| (index as u8).wrapping_add(number as u8));
    message[..4].copy_from_slice(&number.to_le_bytes());
    message[4..12].copy_from_slice(&echo);
    message
}

/// The number and the echo, if the message is intact.
pub fn read<const LEN: usize>(message: &[u8]) -> Option<(u32, Echo)> {
    let (number, rest) = message.split_first_chunk()?;
    let (number, echo) = (u32::from_le_bytes(*number), *rest.first_chunk()?);
    (compose::<LEN>(number, echo) == message).then_some((number, echo))
}
