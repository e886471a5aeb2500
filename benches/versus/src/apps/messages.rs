//! The rates, sizes and message format that the servers and the clients share.

use std::time::Duration;

pub const TICK_RATE: u32 = 30;
pub const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICK_RATE as u64);
pub const TICKS_PER_EVENT: usize = 6;
pub const INPUT: usize = 32;
pub const SNAPSHOT: usize = 200;
pub const EVENT: usize = 64;
pub const STEP: Duration = Duration::from_millis(1);

/// A clock that all processes share.
pub fn now() -> Duration {
    nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock").into()
}

/// A message that carries a number. rust-raknet sends only what starts with 0xFE.
pub fn message<const LEN: usize>(number: u64) -> [u8; LEN] {
    let mut bytes = [0xFE; LEN];
    bytes[8..16].copy_from_slice(&number.to_le_bytes());
    bytes
}

pub fn number(message: &[u8]) -> u64 {
    message.get(8..).and_then(<[u8]>::first_chunk).map_or(0, |&bytes| u64::from_le_bytes(bytes))
}
