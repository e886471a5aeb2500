//! Congestion control: events in, a window and a pace out. `docs/congestion.md` explains it.
//!
//! A packet that left with `F` bytes in flight and was acknowledged `r` later shows a rate of `F / r`.
//! If it spent `q` of that time in a queue, the window that keeps that rate with only `target` of
//! queue is `F * (r - q + target) / r`. The other modules find out what `q` is ([`delay`], [`drain`]),
//! and deal with links on which it says too little ([`ceiling`], [`competition`]).
//!
//! Times are in microseconds, and sizes in bytes.

mod ceiling;
mod competition;
mod delay;
mod drain;
#[cfg(test)]
mod tests;

use ceiling::{Ceiling, MODEST};
use competition::Competition;
use delay::QueueDelay;
use drain::Drain;

use crate::base::saved::{Restored, StateReader, StateWriter};
use crate::base::time::{MILLISECOND, Micros, SECOND};

const MS: f32 = MILLISECOND as f32;
const INITIAL_WINDOW: f32 = 12_000.0;
const MAX_WINDOW: f32 = (4 << 20) as f32;
/// The least window is what this rate has in flight on the empty path, within these bounds.
const MIN_BYTES_PER_MICROSECOND: f32 = 0.016;
const MIN_WINDOWS: [f32; 2] = [1500.0, 6000.0];
/// It rises only this much in a round, because an outage also looks like a long path.
const LEAST_GROWTH: f32 = 1.125;
/// Packets per second. A ceiling rises by the packet, so one that let fewer jumbo frames go would stay low for minutes.
const MIN_PACKET_RATE: f32 = 5.0;
/// Less than one full packet.
const LIGHT: f32 = 1200.0;
const MAX_SKIPPED: u8 = 3;
/// The share of the window's rate that a game is offered. The rest is for headers.
const BUDGET_SHARE: f32 = 0.9;

/// The target queue at 1 MB/s. It falls with the fourth root of the rate, so of two flows that see one
/// queue the slower grows and the faster shrinks.
const TARGET: f32 = 13.0 * MS;
const MAX_TARGET: f32 = 25.0 * MS;
/// A link that delivers in fits needs a longer queue to stay busy.
const MAX_NOISE: f32 = 20.0 * MS;
/// A delay under this share of the target counts as none.
const TOLERANCE: f32 = 0.25;

/// The boost starts here after a queue has been seen, and doubles in each round without one.
const FIRST_BOOST: f32 = 0.06;
const MAX_BOOST: f32 = 0.5;
/// A queue of our own is gone after a round or two. One that stays this far over the target for this
/// many rounds is put to the test.
const OVER_TARGET: f32 = 1.25;
const ROUNDS_OVER_TARGET: u8 = 4;
/// All of a host's connections drain at the same moments, so that a queue which they share is really emptied.
const DRAIN_PERIOD: Micros = 4 * SECOND;

/// What the ack of one packet says about the path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub number: u64,
    pub sent_at: Micros,
    pub size: u32,
    /// The bytes in flight once it had left.
    pub in_flight: u32,
    /// Its way to the peer, on clocks that may differ by any constant, or else its round trip.
    pub transit: Micros,
}

pub(super) struct Controller {
    window: f32,
    least_window: f32,
    /// The average time from a packet's sending to its ack, however long the peer has held that.
    cycle: f32,
    /// The average bytes in flight.
    in_flight: f32,
    target: f32,
    /// The share by which the window may grow in a round while there is no queue. At 1 it is slow start.
    boost: f32,
    /// The bytes acknowledged since the last sample.
    acked: u32,
    newest_sent: u64,
    /// The round ends with the ack of a packet after this one.
    round_end: u64,
    was_idle_in_round: bool,
    rounds_over_target: u8,
    /// The samples in a row that it has not looked at.
    skipped: u8,
    period: u32,
    delay: QueueDelay,
    drain: Option<Drain>,
    ceiling: Ceiling,
    competition: Competition,
}

impl Default for Controller {
    fn default() -> Self {
        Self {
            window: INITIAL_WINDOW,
            least_window: MIN_WINDOWS[1],
            cycle: 0.0,
            in_flight: 0.0,
            target: TARGET,
            boost: 1.0,
            acked: 0,
            newest_sent: 0,
            round_end: 0,
            was_idle_in_round: false,
            rounds_over_target: 0,
            skipped: 0,
            period: 0,
            delay: QueueDelay::default(),
            drain: None,
            ceiling: Ceiling::default(),
            competition: Competition::default(),
        }
    }
}

/// What it allows.
impl Controller {
    #[inline]
    pub fn window(&self) -> u32 {
        self.drain.as_ref().map_or(self.window, |drain| drain.window().min(self.window)) as u32
    }

    /// Bytes per second for a packet of this size: well over the window's rate, so that the window is what limits it.
    #[inline]
    pub fn pace(&self, round_trip: Micros, size: u32) -> u64 {
        let rate = self.window * (1.5 + self.boost / 2.0) * SECOND as f32 / round_trip.max(1) as f32;
        rate.min(self.ceiling.rate().max(MIN_PACKET_RATE * size as f32)) as u64
    }

    /// The bytes per second that a game can count on. Our own queue counts twice, so that a game which keeps
    /// to it lets that queue run down.
    #[inline]
    pub fn rate(&self, round_trip: Micros) -> u64 {
        let queue = (self.delay.queue() - self.competition.extra_target()).max(0.0);
        let cycle = self.cycle.max(round_trip as f32).max(1.0) + queue;
        (BUDGET_SHARE * (self.window() as f32 * SECOND as f32 / cycle).min(self.ceiling.rate())) as u64
    }

    /// Whether more bytes would only add to a queue that is too long.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.delay.queue() > self.target + self.whole_target() && !self.is_light()
    }

    /// How far the delay to the peer is above the lowest that it has been: the part that is taken for the
    /// path's own, and our queue. `None` before the first sample.
    pub fn added_delay(&self) -> Option<[Micros; 2]> {
        (self.cycle > 0.0).then(|| [self.delay.risen() as Micros, self.delay.queue() as Micros])
    }

    /// Whether our own packets keep a queue on the path, so that it would carry no more.
    pub fn is_saturated(&self) -> bool {
        self.delay.queue() > self.target / 2.0 && self.in_flight > MODEST * self.window
    }

    /// Whether too little is in flight for any delay to be our own queue.
    #[inline]
    fn is_light(&self) -> bool {
        self.in_flight < LIGHT
    }

    #[inline]
    fn whole_target(&self) -> f32 {
        self.target + self.competition.extra_target()
    }
}

/// A hot restart.
impl Controller {
    pub fn save(&self, out: &mut StateWriter) {
        out.put((self.window as u32, self.boost >= 1.0));
    }

    pub fn restore(&mut self, input: &mut StateReader, newest_sent: u64) -> Restored {
        let (window, is_in_slow_start): (u32, bool) = input.get()?;
        self.window = (window as f32).clamp(MIN_WINDOWS[0], MAX_WINDOW);
        self.least_window = self.least_window.min(self.window);
        (self.boost, self.newest_sent) = (if is_in_slow_start { 1.0 } else { FIRST_BOOST }, newest_sent);
        self.on_timeout();
        Ok(())
    }
}

/// What it is told.
impl Controller {
    #[inline]
    pub fn on_sent(&mut self, number: u64) {
        self.newest_sent = number;
    }

    /// The sender has nothing waiting.
    #[inline]
    pub fn on_idle(&mut self) {
        self.was_idle_in_round = true;
        self.ceiling.on_idle();
    }

    #[inline]
    pub fn on_acked(&mut self, number: u64, sent_at: Micros, bytes: u32) {
        self.acked = self.acked.saturating_add(bytes);
        self.ceiling.record(number, sent_at, Some(bytes));
    }

    pub fn on_lost(&mut self, number: u64, sent_at: Micros) {
        self.ceiling.record(number, sent_at, None);
        self.competition.on_lost();
    }

    /// Nothing has been acknowledged for several round trips. That is an outage, which no rate would have avoided.
    pub fn on_timeout(&mut self) {
        self.ceiling.restart(self.newest_sent);
    }

    /// Forgets all but which packets took the old path.
    pub fn on_new_path(&mut self) {
        *self = Self { newest_sent: self.newest_sent, ..Self::default() };
        self.on_timeout();
    }

    /// Follows the [`on_acked`](Self::on_acked) calls of one ack. `ack_noise` is the delay that the
    /// protocol's samples can show with no queue.
    #[inline]
    pub fn on_sample(&mut self, now: Micros, sample: &Sample, ack_noise: Micros) {
        if self.may_skip(sample) {
            self.skipped += 1;
        } else {
            self.skipped = 0;
            self.learn(now, sample, ack_noise);
        }
    }

    /// A flow with less than a packet in flight, on a path with no queue and no ceiling, is limited by nothing here.
    /// Most of a game's connections are such flows, so a few of their samples are enough to follow the path.
    #[inline]
    fn may_skip(&self, sample: &Sample) -> bool {
        self.skipped < MAX_SKIPPED
            && self.cycle > 0.0
            && self.is_light()
            && (sample.in_flight as f32) < LIGHT
            && self.delay.queue() < TOLERANCE * self.target
            && self.ceiling.rate().is_infinite()
    }

    fn learn(&mut self, now: Micros, sample: &Sample, ack_noise: Micros) {
        let acked = std::mem::take(&mut self.acked) as f32;
        let (cycle, in_flight) =
            (now.saturating_sub(sample.sent_at).max(1) as f32, sample.in_flight.max(1) as f32);
        let gain = if self.cycle == 0.0 { 1.0 } else { 0.5 };
        self.cycle += gain * (cycle - self.cycle);
        self.in_flight += gain * (in_flight - self.in_flight);
        let queued = self.delay.update(sample.transit, cycle, acked / self.in_flight);
        if sample.number > self.round_end {
            self.end_round(now, ack_noise as f32);
        }
        self.adjust(acked, in_flight);
        let (tolerance, newest_sent) = (TOLERANCE * self.target, self.newest_sent);
        if let Some(path_delay) = self
            .drain
            .as_mut()
            .and_then(|drain| drain.on_sample(sample, cycle, queued, tolerance, newest_sent))
        {
            self.end_drain(path_delay);
        }
        self.ceiling.judge(
            sample.sent_at,
            self.newest_sent,
            self.cycle,
            self.window * SECOND as f32 / self.cycle,
        );
    }

    /// Moves the window towards the one that fits, by the share of a round that `acked` stands for.
    #[inline]
    fn adjust(&mut self, acked: f32, in_flight: f32) {
        let room = self.whole_target() - self.delay.queue();
        let window = if room >= 0.0 && self.drain.is_none() {
            let boost = self.boost * (2.0 * room / self.target).min(1.0);
            let growth = (room / self.cycle).max(boost).min(1.0);
            // A window that was not used has shown nothing.
            (self.window + acked * growth).min(self.window.max(in_flight * (1.0 + growth)))
        } else if room >= 0.0 || self.is_light() {
            self.window
        } else {
            let fitting = self.in_flight * (1.0 + room / self.cycle).max(0.0);
            self.boost = 0.0;
            self.window - (2.0 * acked / self.in_flight).min(1.0) * (self.window - fitting).max(0.0)
        };
        self.window = window.min(MAX_WINDOW).max(self.least_window);
    }

    fn end_round(&mut self, now: Micros, ack_noise: f32) {
        let (was_idle, megabytes_per_second) =
            (std::mem::take(&mut self.was_idle_in_round), self.in_flight / self.cycle);
        self.round_end = self.newest_sent;
        let least = MIN_BYTES_PER_MICROSECOND * (self.cycle - self.delay.queue());
        self.least_window = least.min(LEAST_GROWTH * self.least_window).clamp(MIN_WINDOWS[0], MIN_WINDOWS[1]);
        self.target = (TARGET / megabytes_per_second.sqrt().sqrt()).min(MAX_TARGET)
            + (2.0 * self.delay.noise()).min(MAX_NOISE)
            + ack_noise;
        self.drain.take_if(|drain| drain.end_round());
        if self.drain.is_some() {
            return;
        }
        self.competition.end_round(self.delay.take_moved(), TOLERANCE * self.target);
        let (queue, target) = (self.delay.queue(), self.whole_target());
        if queue < target - self.target / 2.0 {
            self.boost = self.boost.max((2.0 * self.boost).clamp(FIRST_BOOST, MAX_BOOST));
        }
        self.rounds_over_target = if queue > OVER_TARGET * target { self.rounds_over_target + 1 } else { 0 };
        // A sender that keeps up is not held back just to measure.
        if self.is_base_stale(now) && !(was_idle && self.in_flight < MODEST * self.window)
            || self.rounds_over_target == ROUNDS_OVER_TARGET
        {
            self.rounds_over_target = 0;
            if self.is_light() {
                self.delay.raise_base(queue);
            } else {
                self.drain = Some(Drain::new(self.window.min(self.in_flight), self.newest_sent));
            }
        }
    }

    /// Whether a period has just ended in which the path was never seen empty.
    fn is_base_stale(&mut self, now: Micros) -> bool {
        let period = (now / DRAIN_PERIOD) as u32;
        if std::mem::replace(&mut self.period, period) == period {
            return false;
        }
        self.competition.end_period();
        !self.delay.renew_base(TOLERANCE * self.target)
    }

    fn end_drain(&mut self, path_delay: f32) {
        self.delay.raise_base(path_delay);
        // The window has been shrinking for a queue that was not there.
        if path_delay > self.target {
            self.boost = 1.0;
        }
        (self.drain, self.round_end) = (None, self.newest_sent);
    }
}
