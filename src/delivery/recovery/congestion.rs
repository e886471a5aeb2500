//! Congestion control after Copa (Arun and Balakrishnan, NSDI 2018).
//!
//! Copa steers towards a rate of `1 / (delta * queueing delay)`. It reads delay, not loss, so
//! random loss does not slow it and it keeps queues short. Three things are added here: delay
//! below a noise floor is ignored, loss bounds the window by what the path really delivered, and
//! the queue is drained now and then to measure the empty path again.

use crate::base::time::{MILLISECOND, Micros, NEVER, SECOND};

/// The packet of Copa's formulas. It is fixed, so that flows with different MTUs share evenly.
const PACKET: u32 = 1200;
/// `PACKET / delta`: about how many bytes one flow keeps in the bottleneck's queue.
const QUEUE_TARGET: u64 = 2 * PACKET as u64;
const MIN_WINDOW: u32 = 4 * PACKET;
const INITIAL_WINDOW: u32 = 10 * PACKET;
const MAX_WINDOW: u32 = 4 << 20;
/// A queue this long is full enough for loss to be its doing.
const CONGESTED: Micros = 60 * MILLISECOND;
const MIN_RTT_LIFETIME: Micros = 10 * SECOND;

/// What happened since the start of the current round trip.
#[derive(Default)]
struct Round {
    /// The round ends with the ack of a packet after this one.
    last_packet: u64,
    first_window: u32,
    delivered: u32,
    peak_in_flight: u32,
    had_loss: bool,
}

pub(super) struct Copa {
    window: u32,
    slow_start: bool,
    /// Whether the last round used enough of the window to say anything about it.
    was_busy: bool,
    growing: bool,
    rounds_in_direction: u8,
    velocity: u16,
    newest_sent: u64,
    round: Round,
    min_rtt: Micros,
    min_rtt_at: Micros,
    /// While the queue is being drained: until when.
    draining_until: Option<Micros>,
    /// The least samples of this quarter of a round trip and of the one before it.
    recent_rtt: [Micros; 2],
    recent_since: Micros,
}

impl Default for Copa {
    fn default() -> Self {
        Self {
            window: INITIAL_WINDOW,
            slow_start: true,
            was_busy: false,
            growing: true,
            rounds_in_direction: 0,
            velocity: 1,
            newest_sent: 0,
            round: Round::default(),
            min_rtt: NEVER,
            min_rtt_at: 0,
            draining_until: None,
            recent_rtt: [NEVER; 2],
            recent_since: 0,
        }
    }
}

impl Copa {
    #[inline]
    pub fn window(&self) -> u32 {
        if self.draining_until.is_some() { (self.window / 2).max(MIN_WINDOW) } else { self.window }
    }

    /// Bytes per round trip: somewhat over the window, so that the window is what limits the rate.
    #[inline]
    pub fn pace(&self) -> u32 {
        self.window() + if self.slow_start { self.window() } else { self.window() / 4 }
    }

    /// The least recent round trip, which has the queue's delay but not a passing hiccup's.
    fn standing_rtt(&self) -> Micros {
        self.recent_rtt[0].min(self.recent_rtt[1])
    }

    fn queueing_delay(&self) -> Micros {
        self.standing_rtt().saturating_sub(self.min_rtt)
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.queueing_delay() > CONGESTED
    }

    #[inline]
    pub fn on_sent(&mut self, number: u64, in_flight: u32) {
        self.newest_sent = number;
        self.round.peak_in_flight = self.round.peak_in_flight.max(in_flight);
    }

    pub fn on_loss(&mut self) {
        self.round.had_loss = true;
    }

    #[inline]
    pub fn on_rtt(&mut self, now: Micros, sample: Micros, smoothed: Micros) {
        match now - self.recent_since {
            age if age > smoothed / 2 => (self.recent_rtt, self.recent_since) = ([sample, NEVER], now),
            age if age > smoothed / 4 => {
                (self.recent_rtt, self.recent_since) = ([sample, self.recent_rtt[0]], now)
            }
            _ => self.recent_rtt[0] = self.recent_rtt[0].min(sample),
        }
        if self.draining_until.is_some_and(|until| now >= until) {
            self.draining_until = None;
        }
        if now - self.min_rtt_at > MIN_RTT_LIFETIME && sample > self.min_rtt {
            // The path may have changed. Any queue of our own must go before it can be measured.
            self.draining_until = self.was_busy.then_some(now + 3 * smoothed);
            self.min_rtt = NEVER;
        }
        if sample <= self.min_rtt {
            (self.min_rtt, self.min_rtt_at) = (sample, now);
        }
    }

    #[inline]
    pub fn on_ack(&mut self, now: Micros, newest: u64, bytes: u32, in_flight: u32, noise: Micros) {
        self.round.delivered = self.round.delivered.saturating_add(bytes);
        let draining = self.draining_until.is_some_and(|until| now < until);
        if (self.was_busy || self.is_busy()) && !draining {
            self.adjust(bytes, noise);
        }
        if newest > self.round.last_packet {
            self.end_round(in_flight, draining);
        }
    }

    fn is_busy(&self) -> bool {
        self.round.peak_in_flight >= self.window() / 2
    }

    fn adjust(&mut self, acked: u32, noise: Micros) {
        let delay = self.queueing_delay();
        let grow = delay <= noise || u64::from(self.window) * delay <= QUEUE_TARGET * self.standing_rtt();
        self.slow_start &= grow;
        if grow != self.growing {
            (self.velocity, self.rounds_in_direction) = (1, 0);
        }
        let step = u64::from(self.velocity) * QUEUE_TARGET * u64::from(acked) / u64::from(self.window);
        let step = if self.slow_start { acked } else { step.min(u64::from(acked / 2)) as u32 };
        let window = if grow { self.window.saturating_add(step) } else { self.window.saturating_sub(step) };
        self.window = window.clamp(MIN_WINDOW, MAX_WINDOW);
    }

    fn end_round(&mut self, in_flight: u32, draining: bool) {
        self.was_busy = self.is_busy();
        if self.round.had_loss && self.was_busy && !draining {
            // A queue too shallow to show as delay still shows here: sending more delivers no more.
            let bound = self.round.delivered.saturating_add(self.round.delivered / 8 + MIN_WINDOW);
            self.slow_start &= self.window <= bound;
            self.window = self.window.min(bound);
        }
        let growing = self.window > self.round.first_window;
        if growing != self.growing || self.window == self.round.first_window {
            (self.growing, self.velocity, self.rounds_in_direction) = (growing, 1, 0);
        } else if self.rounds_in_direction >= 3 {
            self.velocity = self.velocity.saturating_mul(2);
        } else {
            self.rounds_in_direction += 1;
        }
        let (last_packet, first_window) = (self.newest_sent, self.window);
        self.round = Round { last_packet, first_window, peak_in_flight: in_flight, ..Round::default() };
    }
}
