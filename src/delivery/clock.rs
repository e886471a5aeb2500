//! A client's estimate of the server's clock.

use crate::base::time::{MILLISECOND, Micros, SECOND};

/// The first few samples come quickly, so that a good one is found soon.
const EARLY_SAMPLES: u8 = 6;
const EARLY_INTERVAL: Micros = 100 * MILLISECOND;
/// Shorter than the time between an idle client's pings, so that each of those asks.
const INTERVAL: Micros = 1400 * MILLISECOND;
const RETRY: Micros = SECOND / 2;
/// Clocks drift apart by up to one part in this many, so an old sample loses its edge.
const DRIFT: Micros = 5000;
/// RakNet tells the time in milliseconds.
const RESOLUTION: Micros = 2 * MILLISECOND;

/// Keeps the sample with the shortest round trip, whose error is at most half of that.
#[derive(Default)]
pub(crate) struct ClockEstimate {
    best_round_trip: u32,
    best_at: Micros,
    offset: i64,
    samples: u8,
    ask_at: Micros,
}

impl ClockEstimate {
    pub fn wants_sample(&self, now: Micros) -> bool {
        now >= self.ask_at
    }

    pub fn on_asked(&mut self, now: Micros) {
        self.ask_at = now + if self.samples < EARLY_SAMPLES { EARLY_INTERVAL } else { RETRY };
    }

    /// Takes the server's time for a question asked at `asked_at` and held there for `held`.
    /// Returns the server's clock minus ours, if this sample is the best so far.
    pub fn on_answer(
        &mut self,
        now: Micros,
        asked_at: Micros,
        held: Micros,
        server_time: Micros,
    ) -> Option<i64> {
        let round_trip = now.checked_sub(asked_at)?.saturating_sub(held);
        let offset = server_time.wrapping_add(round_trip / 2).wrapping_sub(now) as i64;
        let best = Micros::from(self.best_round_trip) + now.saturating_sub(self.best_at) / DRIFT;
        // If both samples cannot be true, one of the clocks has stood still since the older.
        if offset.abs_diff(self.offset) > best + round_trip / 2 + RESOLUTION {
            (self.samples, self.ask_at) = (0, now);
        } else if self.samples >= EARLY_SAMPLES {
            self.ask_at = asked_at + INTERVAL;
        }
        let is_better = self.samples == 0 || round_trip <= best;
        self.samples = self.samples.saturating_add(1);
        is_better.then(|| {
            (self.best_round_trip, self.best_at, self.offset) = (round_trip as u32, now, offset);
            offset
        })
    }
}
