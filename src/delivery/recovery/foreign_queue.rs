//! Tells other flows' queue on the path from a route that has become longer.
//!
//! Congestion control takes both for the path's own delay, since sending less shortens neither. But a queue
//! keeps changing, and a route does not. So added delay counts as a queue until it has stood still for a while.

use crate::base::time::{MILLISECOND, Micros};

/// About five seconds, in which a TCP flow's queue moves by more than `STILL`.
const STILL_PERIODS: u8 = 20;
const STILL: Micros = 8 * MILLISECOND;

/// In microseconds.
#[derive(Default)]
pub(super) struct ForeignQueue {
    /// The added delay that is the route's.
    route: u32,
    /// The whole added delay when it last moved.
    anchor: u32,
    still_periods: u8,
}

impl ForeignQueue {
    /// Takes the added delay that is not ours and that which is, this many periods after the last. Stillness
    /// goes by their sum, since congestion control moves delay from the one to the other only now and then.
    pub fn sample(&mut self, periods: u32, [added, own]: [Micros; 2], jitter: Micros) {
        let [added, whole] = [added, added + own].map(|delay| delay.try_into().unwrap_or(u32::MAX));
        self.still_periods = self.still_periods.saturating_add(periods.min(STILL_PERIODS.into()) as u8);
        if Micros::from(whole.abs_diff(self.anchor)) > STILL + jitter {
            (self.anchor, self.still_periods) = (whole, 0);
        }
        self.route = if self.still_periods >= STILL_PERIODS { added } else { self.route.min(added) };
    }

    pub fn of(&self, added: Micros) -> Micros {
        added.saturating_sub(self.route.into())
    }
}
