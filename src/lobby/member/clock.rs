//! A member's estimate of the server's clock. It uses the lobby's own ping messages, so it works over
//! any transport that carries them.

use crate::base::time::Micros;
use crate::delivery::ClockEstimate;

/// How many samples the estimate needs before it is used to time a start.
const MIN_SAMPLES: u8 = 3;

#[derive(Default)]
pub(super) struct ServerClock {
    estimate: ClockEstimate,
    /// The server's clock minus the local one.
    offset: Option<i64>,
    samples: u8,
    last_pong_at: Micros,
    /// The round trip of the last ping.
    pub round_trip: Micros,
}

impl ServerClock {
    /// Whether a ping is due. If so, the caller must send one.
    pub fn poll_ping(&mut self, now: Micros) -> bool {
        let is_due = self.estimate.wants_sample(now);
        if is_due {
            self.estimate.on_asked(now);
        }
        is_due
    }

    pub fn on_pong(&mut self, now: Micros, asked_at: Micros, received_at: Micros, sent_at: Micros) {
        let Some(elapsed) = now.checked_sub(asked_at).filter(|_| now >= self.last_pong_at) else { return };
        let held = sent_at.saturating_sub(received_at);
        self.offset = self.estimate.on_answer(now, asked_at, held, sent_at).or(self.offset);
        (self.samples, self.last_pong_at) = (self.samples.saturating_add(1), now);
        self.round_trip = elapsed.saturating_sub(held);
    }

    pub fn is_settled(&self) -> bool {
        self.samples >= MIN_SAMPLES
    }

    pub fn to_local(&self, server_time: Micros) -> Option<i64> {
        self.offset.map(|offset| server_time as i64 - offset)
    }
}
