//! The charts of a trace, one above the other on one time axis.

use std::ops::Range;

use tickwire_load::chart::{Line, figure_of_width, round_step};

use super::file::{Event, State, Trace};
use super::snapshot_age::{self, Arrival};

pub const WIDTH: f64 = 1100.0;
/// Rates are averaged over at least this many seconds, so that single packets do not show.
const RATE_SPAN: f64 = 0.25;
/// Ages are drawn as the worst in each part of the time, of which there are no more than this and none shorter than this.
const AGE_STEPS: f64 = 500.0;
const AGE_STEP: f64 = 0.1;

type Points = Vec<(f64, f64)>;

pub struct Charts<'a> {
    pub trace: &'a Trace,
    pub span: Range<f64>,
}

impl Charts<'_> {
    pub fn length(&self) -> f64 {
        self.span.end - self.span.start
    }

    pub fn shows(&self, at: f64) -> bool {
        (self.span.start..=self.span.end).contains(&at)
    }

    fn figure<const N: usize>(&self, title: &str, lines: [(&str, Points); N]) -> String {
        let step = round_step(self.length() / 2.0);
        let marks = (0..=10)
            .map(|index| ((self.span.start / step).ceil() + f64::from(index)) * step)
            .filter(|&at| self.shows(at));
        let labels: Vec<(f64, String)> =
            marks.map(|at| (at - self.span.start, format!("{} s", (at * 1e4).round() / 1e4))).collect();
        let line = |(name, points): (&str, Points)| {
            let shown = points.into_iter().filter(|&(at, _)| self.shows(at));
            Line::new(name, shown.map(|(at, value)| Some((at - self.span.start, value))).collect())
        };
        figure_of_width(WIDTH, title, &lines.map(line), self.length(), &labels)
    }

    /// A state's value in thousands.
    fn thousands(&self, value: fn(&State) -> u64) -> Points {
        self.trace.states().map(|(at, state)| (at, value(state) as f64 / 1e3)).collect()
    }

    /// The growth of a total, in thousands a second.
    fn rate(&self, total: fn(&State) -> u64) -> Points {
        let (mut totals, mut points) = (self.thousands(total), Points::new());
        totals.dedup_by(|next, last| next.0 - last.0 < RATE_SPAN);
        for [(from, before), (to, after)] in totals.array_windows().copied() {
            points.extend([from, to].map(|at| (at, (after - before).max(0.0) / (to - from))));
        }
        points
    }

    /// By when they were sent, since a loss comes to light only later.
    fn lost_packets(&self) -> Points {
        let (steps, first) =
            ((self.length() / RATE_SPAN).clamp(1.0, 200.0) as usize, self.trace.first_packet_at());
        let (step, mut counts) = (self.length() / steps as f64, vec![0.0; steps]);
        for (_, event) in &self.trace.events {
            if let Event::Lost { sent_at } = *event
                && self.shows(self.trace.seconds(sent_at))
            {
                counts[(((self.trace.seconds(sent_at) - self.span.start) / step) as usize).min(steps - 1)] +=
                    1.0 / step;
            }
        }
        let bar = |(index, count): (usize, f64)| {
            [index, index + 1].map(|edge| (self.span.start + edge as f64 * step, count))
        };
        counts.into_iter().enumerate().flat_map(bar).filter(|&(at, _)| at >= first).collect()
    }

    fn ages(&self, arrivals: &[Arrival]) -> Points {
        snapshot_age::worst_ages(
            arrivals,
            &self.span,
            (self.length() / AGE_STEP).clamp(1.0, AGE_STEPS) as u32,
        )
    }

    /// At the peer, and here. The last snapshots before a trace was taken have no acks yet, which is no age.
    pub fn snapshot_ages(&self) -> [Points; 2] {
        let in_flight = self.trace.states().last().map_or(0.0, |(_, state)| state.rtt as f64 / 1e6 + 0.05);
        let mut at_the_peer = self.ages(&snapshot_age::at_the_peer(self.trace));
        at_the_peer.retain(|&(at, _)| at <= self.trace.length - in_flight);
        [at_the_peer, self.ages(&snapshot_age::here(self.trace))]
    }

    pub fn all(&self) -> String {
        let [at_the_peer, here] = self.snapshot_ages();
        let percent = |ppm: fn(&State) -> u64| {
            self.thousands(ppm).into_iter().map(|(at, value)| (at, value / 10.0)).collect()
        };
        [
            self.figure("Snapshot age, ms", [("at the peer, by its acks", at_the_peer), ("here", here)]),
            self.figure(
                "Round trip, ms",
                [
                    ("average", self.thousands(|state| state.rtt)),
                    ("least", self.thousands(|state| state.min_rtt)),
                    ("latest", self.thousands(|state| state.latest_rtt)),
                ],
            ),
            self.figure(
                "Queues, ms",
                [
                    ("path, outbound", self.thousands(|state| state.path_queue)),
                    ("path, inbound", self.thousands(|state| state.inbound_path_queue)),
                    ("send queue", self.thousands(|state| state.send_queue_delay)),
                ],
            ),
            self.figure(
                "Loss over the last seconds, %",
                [
                    ("outbound", percent(|state| state.loss_ppm)),
                    ("inbound", percent(|state| state.inbound_loss_ppm)),
                ],
            ),
            self.figure(
                "Lost packets per second",
                [("outbound, by when they were sent", self.lost_packets())],
            ),
            self.figure(
                "Rate, kB/s",
                [
                    ("sent", self.rate(|state| state.sent_bytes)),
                    ("received", self.rate(|state| state.received_bytes)),
                ],
            ),
            self.figure("Estimated bandwidth, kB/s", [("outbound", self.thousands(|state| state.bandwidth))]),
            self.figure(
                "Congestion window, kB",
                [
                    ("window", self.thousands(|state| state.window)),
                    ("in flight", self.thousands(|state| state.in_flight)),
                ],
            ),
        ]
        .concat()
    }
}
