//! Turns a shard's estimates of a server's clock, which step, into a clock that never runs backwards.

use std::cell::Cell;
use std::time::Duration;

use super::Host;
use crate::base::ConnectionId;
use crate::base::time::{MILLISECOND, Micros};

/// A small error is made up by running this fraction faster or slower.
const SLEW_DIVISOR: Micros = 20;
/// With a larger error than this, the clock jumps forwards, or runs at half speed.
const LARGE_ERROR: Micros = 100 * MILLISECOND;

/// What the game was last told of one connection's server, and when.
#[derive(Default)]
pub(super) struct ShownClock(Cell<Option<(ConnectionId, Micros, Micros)>>);

impl ShownClock {
    fn read(&self, connection: ConnectionId, now: Micros, estimate: Micros) -> Micros {
        let last = self.0.get().filter(|&(owner, ..)| owner == connection);
        let shown = last.map_or(estimate, |(_, read_at, shown)| {
            // Counted in whole steps of the host's clock, so that frequent reads lose nothing to rounding.
            let part = |divisor: Micros| now / divisor - read_at / divisor;
            let steady = shown.saturating_add(now - read_at);
            if estimate.abs_diff(steady) <= LARGE_ERROR {
                estimate.clamp(steady - part(SLEW_DIVISOR), steady.saturating_add(part(SLEW_DIVISOR)))
            } else {
                estimate.max(steady - part(2))
            }
        });
        self.0.set(Some((connection, now, shown)));
        shown
    }
}

impl Host {
    /// On the dialling side, an estimate of what the server's [`clock`](Self::clock) reads now, or `None` until
    /// the first answer. It settles within half a round trip of the truth.
    ///
    /// It starts anew with a redirect, and otherwise never runs backwards. When the estimate improves it runs 5% fast or slow until it has caught up.
    /// If it is over 100 ms out, as after a machine has slept, it jumps forwards or runs at half speed.
    pub fn server_clock(&self, connection: ConnectionId) -> Option<Duration> {
        let (now, offset) = (self.driver.now(), self.connection_stats(connection)?.clock_offset()?);
        let clock = self.server_clocks.get(connection.index())?;
        Some(Duration::from_micros(clock.read(connection, now, now.saturating_add_signed(offset))))
    }
}
