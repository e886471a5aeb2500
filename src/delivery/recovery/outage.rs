//! Tells an outage from a peer that has nothing to say.
//!
//! Only an unanswered packet shows an outage. A host that sends has those anyway. One that only listens
//! pings when a peer that has been sending steadily stops.

use super::rtt::Rtt;
use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::delivery::ack::MAX_ACK_DELAY;

/// An outage is this many packets without an ack, of which the first left this long ago.
const TRIES: u8 = 3;
const LEAST_WAIT: Micros = 500 * MILLISECOND;
const PING_INTERVAL: Micros = 100 * MILLISECOND;
/// A peer has gone quiet after this long, and one and a half of its usual gaps between packets.
const QUIET: Micros = 200 * MILLISECOND;

pub(crate) struct OutageDetector {
    /// The packets that have called for an ack since the last one came, up to `TRIES`.
    unanswered: u8,
    is_on: bool,
    usual_gap: u32,
    /// When it is an outage, once there have been enough tries.
    begins_at: Micros,
}

impl OutageDetector {
    pub fn new(idle_gap: Micros) -> Self {
        Self { unanswered: 0, is_on: false, usual_gap: narrow(idle_gap), begins_at: NEVER }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// A packet that calls for an ack has left.
    #[inline]
    pub fn on_try(&mut self, now: Micros, rtt: &Rtt) {
        match self.unanswered {
            0 => self.begins_at = now + LEAST_WAIT.max(rtt.ack_timeout()),
            TRIES => return,
            tries if tries == TRIES - 1 => {
                self.begins_at = self.begins_at.max(now + rtt.smoothed() + MAX_ACK_DELAY)
            }
            _ => {}
        }
        self.unanswered += 1;
    }

    #[inline]
    pub fn on_answer(&mut self) {
        (self.unanswered, self.is_on) = (0, false);
    }

    /// A packet has come, this long after the one before. It takes both time and packets to lower the usual gap,
    /// so that one burst does not pass for a stream.
    #[inline]
    pub fn on_heard(&mut self, gap: Micros, idle_gap: Micros) {
        let usual = Micros::from(self.usual_gap);
        let least = if gap >= self.quiet_after(0) { idle_gap } else { usual - (usual / 4).min(8 * gap) };
        self.usual_gap = narrow(gap.max(least));
    }

    #[inline]
    fn quiet_after(&self, least_gap: Micros) -> Micros {
        QUIET + Micros::from(self.usual_gap).max(least_gap) * 3 / 2
    }

    /// When to ping a peer that was last heard at `heard_at`, and that may pause for `least_gap`.
    #[inline]
    pub fn ping_at(&self, heard_at: Micros, least_gap: Micros) -> Micros {
        match self.unanswered {
            TRIES => NEVER,
            tries => heard_at + self.quiet_after(least_gap) + Micros::from(tries) * PING_INTERVAL,
        }
    }

    #[inline]
    pub fn deadline(&self) -> Micros {
        if self.unanswered == TRIES && !self.is_on { self.begins_at } else { NEVER }
    }

    pub fn on_timer(&mut self, now: Micros) {
        self.is_on |= now >= self.deadline();
    }
}

fn narrow(gap: Micros) -> u32 {
    gap.try_into().unwrap_or(u32::MAX)
}
