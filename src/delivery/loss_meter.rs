//! The share of packets lost in the last few seconds, whatever their rate.

use super::sample_window::PERIOD;
use crate::base::time::SECOND;

/// What a packet's weight is multiplied by in each period. It falls to a third in 3 s.
const DECAY: f32 = 1.0 - PERIOD as f32 / (3 * SECOND) as f32;
/// A quiet connection keeps this many packets, so that one lost ping is not half of all.
const LEAST_PACKETS: f32 = 32.0;
const LOSING_SHARE: f32 = 0.05;
const LOSING_PACKETS: f32 = 4.0;
/// After this many packets in a row the loss is over, however high the share still is.
const CLEAN_RUN: u8 = 80;
/// A longer gap in the numbers is an outage or a peer's restart, and counts as no more.
const MAX_GAP: u64 = 64;

#[derive(Default)]
pub(crate) struct LossMeter {
    lost: f32,
    packets: f32,
    since_loss: u8,
    /// What an outage has lost comes to light just after it, and says nothing about the path from then on.
    is_suspended: bool,
}

impl LossMeter {
    #[inline]
    pub fn on_arrived(&mut self) {
        self.packets += 1.0;
        self.since_loss = self.since_loss.saturating_add(1);
    }

    pub fn on_lost(&mut self, count: u32) {
        if !self.is_suspended {
            (self.lost, self.packets, self.since_loss) =
                (self.lost + count as f32, self.packets + count as f32, 0);
        }
    }

    /// A packet has come for the first time. Those that it has overtaken count as lost until they come too.
    #[inline]
    pub fn on_number(&mut self, number: u64, expected: u64) {
        match number.checked_sub(expected) {
            Some(skipped) => {
                if skipped > 0 {
                    self.on_lost(skipped.min(MAX_GAP) as u32);
                }
                self.on_arrived();
            }
            None => self.lost = (self.lost - 1.0).max(0.0),
        }
    }

    /// This many periods have passed.
    pub fn advance(&mut self, periods: u32, is_suspended: bool) {
        self.is_suspended = is_suspended;
        let kept = DECAY.powi(periods.min(64) as i32).max(LEAST_PACKETS / self.packets.max(LEAST_PACKETS));
        (self.lost, self.packets) = (self.lost * kept, self.packets * kept);
        if self.share() < 0.0005 && self.since_loss == u8::MAX {
            self.lost = 0.0;
        }
    }

    pub fn share(&self) -> f32 {
        self.lost / self.packets.max(LEAST_PACKETS)
    }

    pub fn is_losing(&self) -> bool {
        self.share() >= LOSING_SHARE && self.lost >= LOSING_PACKETS && self.since_loss < CLEAN_RUN
    }
}
