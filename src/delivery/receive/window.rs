//! The size of the receive window, which grows where it, and not the path or the application, limits a transfer.

use crate::base::time::Micros;
use crate::delivery::{Context, FIRST_CREDIT};

/// What a sender's default queue holds.
const MAX_GROWN: usize = 2 << 20;

pub(super) struct Window {
    size: u32,
    /// The credit that had been released when the present measurement began, and when that was.
    released: u32,
    since: Micros,
}

impl Window {
    pub fn new(cx: &Context) -> Self {
        Self { size: cx.rules.receive_window, released: FIRST_CREDIT, since: cx.now }
    }

    pub fn restart_at(&mut self, released: u32) {
        self.released = released;
    }

    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Doubles it if the application has read a whole window within three round trips, which leaves a sender
    /// too little to repair a loss in. All windows together stay within half of the pool, so it is a client's
    /// that grows, and not those of a server with many connections.
    pub fn on_released(&mut self, cx: &Context, released: u32, round_trip: Micros) {
        if !cx.rules.window_grows || released.wrapping_sub(self.released) < self.size {
            return;
        }
        if cx.now - self.since < 3 * round_trip {
            let pool = cx.stats.capacity.receive.bytes;
            let limit = (pool.small.min(pool.large) / 2 / cx.slots).min(MAX_GROWN) as u32;
            self.size = self.size.max(limit.min(2 * self.size));
        }
        (self.released, self.since) = (released, cx.now);
    }
}
