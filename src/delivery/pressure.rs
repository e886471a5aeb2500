//! Whether connections that are not to blame have lately been refused memory.

use crate::base::time::{Micros, SECOND};
use crate::queues::{Direction, SharedStats};

/// Longer than the time between two looks at a connection that makes no progress.
const LASTS: Micros = 2 * SECOND;

#[derive(Default)]
pub(crate) struct Pressure {
    /// By direction.
    until: [Micros; 2],
    send_refusals: u64,
}

impl Pressure {
    pub fn update(&mut self, now: Micros, stats: &SharedStats, has_refused_incoming: bool) {
        let refusals: u64 = stats.workers.iter().map(|worker| worker.blameless_refusals()).sum();
        if std::mem::replace(&mut self.send_refusals, refusals) != refusals {
            self.until[Direction::Sent as usize] = now + LASTS;
        }
        if has_refused_incoming {
            self.until[Direction::Received as usize] = now + LASTS;
        }
    }

    pub fn is_on(&self, direction: Direction, now: Micros) -> bool {
        now < self.until[direction as usize]
    }
}
