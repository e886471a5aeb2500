//! The fixed limits of a match.

use crate::base::bytes::Reader;

/// The most players in a match.
pub const MAX_SEATS: usize = 16;
/// The largest allowed [`Game::INPUT_BITS`](super::Game::INPUT_BITS).
pub const MAX_INPUT_BITS: usize = 256;
/// The largest allowed [`Game::TICK_RATE`](super::Game::TICK_RATE).
pub const MAX_TICK_RATE: u32 = 120;

/// A match ends at this tick, so that sums of ticks cannot overflow. That is 207 days at 120 Hz.
pub(super) const LAST_TICK: u32 = 1 << 31;

/// Reads a tick number, and rejects one beyond [`LAST_TICK`].
pub(super) fn read_tick(reader: &mut Reader) -> Option<u32> {
    reader.u32().filter(|&tick| tick <= LAST_TICK)
}
