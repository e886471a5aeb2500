//! A TCP sender that always has data, packet by packet. Only its use of the bottleneck is modelled:
//! it learns of each loss as SACK would tell it, and never times out.

use std::collections::VecDeque;

use crate::base::time::{MILLISECOND, Micros, SECOND};

/// With headers.
pub(super) const PACKET: u64 = 1500;
/// Windows are in packets.
const INITIAL_WINDOW: f64 = 10.0;
const MIN_WINDOW: f64 = 2.0;
/// About Linux's largest receive window, 6 MB.
const MAX_WINDOW: f64 = 4096.0;
const CUBIC_C: f64 = 0.4;
const CUBIC_BETA: f64 = 0.7;
/// Without noise, a sender locks on to the instants at which a full queue has room, and loses nothing.
const ACK_JITTER: Micros = MILLISECOND;

/// The congestion control of a [competing flow](super::Link::competing_flow). Both read only loss,
/// so both fill the buffer, up to a window of 6 MB.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tcp {
    /// Adds a packet in each round trip, and halves on loss.
    Reno,
    /// Linux's default: gives up 30% on loss, and returns along a cubic curve.
    Cubic,
}

/// What the sender will learn of a packet, and when.
#[derive(Debug, Clone, Copy)]
struct Feedback {
    at: Micros,
    is_lost: bool,
}

/// The time since the last reduction.
#[derive(Debug, Clone, Copy)]
struct Epoch {
    start: Micros,
    /// The window at which the loss came.
    peak: f64,
    /// What Reno's window would be, which Cubic never stays below.
    reno_window: f64,
}

#[derive(Debug, Clone)]
pub(super) struct TcpFlow {
    now: Micros,
    window: f64,
    in_flight: VecDeque<Feedback>,
    /// How many of those were sent before the last reduction. Their fate changes nothing.
    recovering: usize,
    /// There is none in slow start.
    epoch: Option<Epoch>,
    rng: fastrand::Rng,
}

impl TcpFlow {
    pub fn new(now: Micros, rng: fastrand::Rng) -> Self {
        Self { now, window: INITIAL_WINDOW, in_flight: VecDeque::new(), recovering: 0, epoch: None, rng }
    }

    /// Runs up to `end`. `send` takes a packet at a time, and says when it leaves the bottleneck.
    pub fn run(
        &mut self,
        (tcp, round_trip): (Tcp, Micros),
        end: Micros,
        mut send: impl FnMut(Micros) -> Option<Micros>,
    ) {
        loop {
            while self.in_flight.len() < self.window as usize {
                let departure = send(self.now);
                let at = departure.unwrap_or(self.now) + round_trip + self.rng.u64(..ACK_JITTER);
                self.in_flight.push_back(Feedback { at, is_lost: departure.is_none() });
            }
            // In order, so a loss shows only when the packets queued before it have been acknowledged.
            let Some(feedback) = self.in_flight.pop_front_if(|feedback| feedback.at <= end) else { return };
            self.now = self.now.max(feedback.at);
            match feedback.is_lost {
                _ if self.recovering > 0 => self.recovering -= 1,
                true => self.reduce(tcp),
                false => self.window = (self.window + self.growth(tcp)).min(MAX_WINDOW),
            }
        }
    }

    fn reduce(&mut self, tcp: Tcp) {
        let peak = self.window;
        self.window = (peak * if tcp == Tcp::Reno { 0.5 } else { CUBIC_BETA }).max(MIN_WINDOW);
        self.epoch = Some(Epoch { start: self.now, peak, reno_window: self.window });
        self.recovering = self.in_flight.len();
    }

    /// What one ack adds to the window.
    fn growth(&mut self, tcp: Tcp) -> f64 {
        let Some(epoch) = &mut self.epoch else { return 1.0 };
        if tcp == Tcp::Reno {
            return 1.0 / self.window;
        }
        epoch.reno_window += 3.0 * (1.0 - CUBIC_BETA) / (1.0 + CUBIC_BETA) / self.window;
        let time_to_peak = (epoch.peak * (1.0 - CUBIC_BETA) / CUBIC_C).cbrt();
        let elapsed = (self.now - epoch.start) as f64 / SECOND as f64;
        let cubic = epoch.peak + CUBIC_C * (elapsed - time_to_peak).powi(3);
        (cubic.max(epoch.reno_window) / self.window - 1.0).clamp(0.0, 0.5)
    }
}
