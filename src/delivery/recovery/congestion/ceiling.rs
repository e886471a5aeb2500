//! Limits the rate where a full link shows as loss and not as delay: at a policer or a shallow buffer.
//!
//! Loss is met by sending only what was delivered. If that ends the loss, it was ours. If the loss
//! stays as it was, it is the path's own, and is allowed for from then on.

use crate::base::time::{Micros, SECOND};
use crate::delivery::recovery::pacer::URGENT_RATE;

/// An interval lasts a round trip and has this many packets, or fewer if it is plainly lossy or very slow.
const PACKETS: u32 = 32;
const MIN_PACKETS: u32 = 8;
const MAX_SPAN: f32 = 0.6 * SECOND as f32;
/// This much more loss than the path's own is put up with.
const MARGIN: f32 = 0.02;
/// A cut goes a little under what was delivered, so that a full buffer empties.
const CUT: f32 = 0.9;
/// Then the ceiling rises: slowly near the rate that was too much, and ever faster beyond it.
const FIRST_STEP: f32 = 0.02;
/// A game that uses less than this share of what it may is not probing for more, and gains nothing
/// from a cut. It takes far more loss to throttle that.
pub(super) const MODEST: f32 = 0.7;
const MODEST_PACKETS: u32 = 128;
const MODEST_LOSS: f32 = 0.4;
/// Loss that this many cuts have not lowered is the path's own, if it is no more than a path plausibly has.
const CUTS: u8 = 2;
const MAX_BACKGROUND: f32 = 0.35;

/// The packets that were sent under one ceiling, and whose fate is known.
#[derive(Default)]
struct Interval {
    /// Earlier ones were sent under another.
    after: u64,
    first_sent_at: Micros,
    packets: u32,
    lost: u32,
    /// Since the first left.
    delivered_bytes: u32,
    was_idle: bool,
}

pub(super) struct Ceiling {
    /// Bytes per second.
    rate: f32,
    /// The share by which it rises next.
    step: f32,
    /// The path's own loss.
    background: f32,
    /// The lossy intervals in a row, and the loss of the last.
    cuts: u8,
    last_loss: f32,
    interval: Interval,
}

impl Default for Ceiling {
    fn default() -> Self {
        Self {
            rate: f32::INFINITY,
            step: 0.0,
            background: 0.0,
            cuts: 0,
            last_loss: 0.0,
            interval: Interval::default(),
        }
    }
}

impl Ceiling {
    #[inline]
    pub fn rate(&self) -> f32 {
        self.rate
    }

    #[inline]
    pub fn on_idle(&mut self) {
        self.interval.was_idle = true;
    }

    /// `delivered` is the packet's size, unless it was lost.
    #[inline]
    pub fn record(&mut self, number: u64, sent_at: Micros, delivered: Option<u32>) {
        let interval = &mut self.interval;
        if number > interval.after {
            if interval.packets == 0 {
                interval.first_sent_at = sent_at;
            } else if let Some(bytes) = delivered {
                interval.delivered_bytes = interval.delivered_bytes.saturating_add(bytes);
            }
            interval.packets = interval.packets.saturating_add(1);
            interval.lost += u32::from(delivered.is_none());
        }
    }

    /// Forgets the packets up to this one, whose loss says nothing about the rate.
    pub fn restart(&mut self, newest_sent: u64) {
        self.interval = Interval { after: newest_sent, ..Interval::default() };
    }

    /// Ends the interval if it is long enough. `sent_at` belongs to the newest acknowledged packet, and
    /// `window_rate` is what the window allows.
    #[inline]
    pub fn judge(&mut self, sent_at: Micros, newest_sent: u64, cycle: f32, window_rate: f32) {
        let Interval { packets, lost, delivered_bytes, first_sent_at, was_idle, .. } = self.interval;
        let span = sent_at.saturating_sub(first_sent_at) as f32;
        if span < cycle || packets < MIN_PACKETS || packets < PACKETS && lost == 0 && self.rate.is_infinite()
        {
            return;
        }
        let (loss, delivered) = (lost as f32 / packets as f32, delivered_bytes as f32 * SECOND as f32 / span);
        let is_modest = was_idle && delivered < MODEST * (1.0 - loss) * window_rate.min(self.rate);
        let expected = packets as f32 * self.background;
        let (is_lossy, is_long) = match is_modest {
            true => (packets >= MODEST_PACKETS && loss > MODEST_LOSS, packets >= MODEST_PACKETS),
            false => (
                lost as f32 > expected + 2.5 * expected.sqrt() + 2.0 + MARGIN * packets as f32,
                packets >= PACKETS || span > MAX_SPAN,
            ),
        };
        if is_lossy {
            self.on_lossy(loss, delivered);
        } else if is_long {
            self.on_clean(loss, delivered);
        } else {
            return;
        }
        self.restart(newest_sent);
    }

    fn on_lossy(&mut self, loss: f32, delivered: f32) {
        let has_fallen = loss < 0.6 * std::mem::replace(&mut self.last_loss, loss);
        self.cuts = if has_fallen { 1 } else { self.cuts.saturating_add(1) };
        if self.cuts > CUTS && loss <= MAX_BACKGROUND {
            (self.background, self.cuts, self.rate) = (loss, 0, f32::INFINITY);
        } else {
            (self.rate, self.step) = ((CUT * delivered).max(URGENT_RATE as f32), FIRST_STEP);
        }
    }

    fn on_clean(&mut self, loss: f32, delivered: f32) {
        // Loss at a rate that may be too high must not pass for the path's own. Only that after a cut can raise it.
        if self.cuts > 0 {
            self.background += (loss.min(MAX_BACKGROUND) - self.background) * 0.5;
        } else {
            self.background += (loss - self.background).min(0.0) * 0.05;
        }
        self.cuts = 0;
        self.rate *= 1.0 + self.step;
        self.step = (self.step * 1.5).min(1.0);
        if self.rate > 4.0 * delivered {
            self.rate = f32::INFINITY;
        }
    }
}
