//! A member's view of the server's clock. It is measured with the lobby's own messages, so it
//! works over anything that carries them.

use crate::base::time::{MILLISECOND, Micros};
use crate::delivery::ClockEstimate;

/// How many answers it takes before a start can be trusted to the estimate.
const ENOUGH: u8 = 3;
/// How often to look whether another sample is wanted, while those are missing.
pub(super) const EARLY_PATIENCE: Micros = 25 * MILLISECOND;

#[derive(Default)]
pub(super) struct ServerClock {
    estimate: ClockEstimate,
    /// The server's clock less ours.
    offset: Option<i64>,
    answers: u8,
    answered_at: Micros,
    /// That of the last answer.
    pub round_trip: Micros,
}

impl ServerClock {
    /// Whether to ask now.
    pub fn take_turn(&mut self, now: Micros) -> bool {
        let is_due = self.estimate.wants_sample(now);
        if is_due {
            self.estimate.on_asked(now);
        }
        is_due
    }

    pub fn on_answer(&mut self, now: Micros, asked_at: Micros, received_at: Micros, sent_at: Micros) {
        let Some(elapsed) = now.checked_sub(asked_at).filter(|_| now >= self.answered_at) else { return };
        let held = sent_at.saturating_sub(received_at);
        self.offset = self.estimate.on_answer(now, asked_at, held, sent_at).or(self.offset);
        (self.answers, self.answered_at) = (self.answers.saturating_add(1), now);
        self.round_trip = elapsed.saturating_sub(held);
    }

    pub fn is_settled(&self) -> bool {
        self.answers >= ENOUGH
    }

    pub fn to_local(&self, server_time: Micros) -> Option<i64> {
        self.offset.map(|offset| server_time as i64 - offset)
    }
}
