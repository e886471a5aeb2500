//! The part of a member's state that lasts as long as one connection.

use super::clock::ServerClock;
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::lobby::message::{Request, Welcome};
use crate::lockstep::{MessageQueue, Timing};

/// The longest time between updates.
pub(super) const IDLE_TIMEOUT: Micros = 100 * MILLISECOND;
/// The longest time between updates while messages are queued, or the clock estimate needs samples.
const BUSY_TIMEOUT: Micros = 25 * MILLISECOND;

#[derive(Default)]
pub(super) struct MemberConnection {
    pub outgoing: MessageQueue,
    pub clock: ServerClock,
    /// `None` until the server has admitted the member.
    pub welcome: Option<Welcome>,
    /// When the match starts, on the server's clock.
    pub start: Option<Micros>,
    /// When the match next has a tick to play or an input to sample.
    pub next_due: Option<i64>,
    /// Whether the member has just been admitted, and needs the roster to tell if it can still resume its save.
    pub must_confirm_resume: bool,
}

impl MemberConnection {
    pub fn timing(&self, now: Micros) -> Timing {
        // Until the server's clock has been measured, all that is known is that the start is in the future.
        let start = self.start.map(|start| self.clock.to_local(start).unwrap_or((now + SECOND) as i64));
        Timing { now: now as i64, start, round_trip: self.clock.round_trip as i64 }
    }

    /// Pings stop during play, where the arrival of frames gives all the timing that is needed.
    pub fn ping_if_due(&mut self, now: Micros, is_playing: bool) {
        if !(is_playing && self.clock.is_settled()) && self.clock.poll_ping(now) {
            self.outgoing.push(&Request::Ping { asked_at: now });
        }
    }

    pub fn can_send_readiness(&self) -> bool {
        self.welcome.is_some() && !self.must_confirm_resume && self.clock.is_settled()
    }

    pub fn send_readiness(&mut self, is_ready: bool) {
        let round_trip_millis = u16::try_from(self.clock.round_trip / MILLISECOND).unwrap_or(u16::MAX);
        self.outgoing.push(&Request::Ready { is_ready, round_trip_millis });
    }

    /// The time until the next update is needed, if no message arrives.
    pub fn timeout(&self, now: Micros) -> Micros {
        let is_busy = !self.outgoing.is_empty() || !self.clock.is_settled();
        let longest = if is_busy { BUSY_TIMEOUT } else { IDLE_TIMEOUT };
        self.next_due.map_or(longest, |due| (due - now as i64).clamp(0, longest as i64) as Micros)
    }
}
