//! Samples the connection's statistics for the network overlay.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tickwire::lockstep::MatchStats;
use tickwire::{Stats, Traffic};

use crate::draw::{Canvas, overlay};

const INTERVAL: Duration = Duration::from_millis(100);
const SAMPLES: usize = 100;
/// Rates are taken over this many samples.
const RATE_SAMPLES: usize = 10;
/// What IPv4 and UDP add to each packet.
const HEADERS: u64 = 28;

#[derive(Default)]
pub struct NetworkStats {
    samples: VecDeque<(Instant, Stats)>,
}

impl NetworkStats {
    pub fn sample(&mut self, stats: Option<Stats>) {
        let Some(stats) = stats else { return self.samples.clear() };
        if self.samples.back().is_none_or(|(at, _)| at.elapsed() >= INTERVAL) {
            self.samples.push_back((Instant::now(), stats));
            self.samples.drain(..self.samples.len().saturating_sub(SAMPLES));
        }
    }

    pub fn draw(&self, canvas: &mut Canvas, play: &MatchStats) {
        let Some((now, link)) = self.samples.back() else { return };
        let (then, earlier) = &self.samples[self.samples.len().saturating_sub(RATE_SAMPLES + 1)];
        let rate = |direction: fn(&Stats) -> Traffic| {
            let bytes = |stats: &Stats| direction(stats).bytes() + HEADERS * direction(stats).packets();
            let seconds = (*now - *then).max(INTERVAL).as_secs_f32();
            format!("{:.1} kB/s", bytes(link).saturating_sub(bytes(earlier)) as f32 / seconds / 1000.0)
        };
        let rows = [
            ("tick", play.tick().to_string()),
            ("ticks of input delay", play.input_delay().to_string()),
            ("ticks buffered", play.buffered().to_string()),
            ("waits", play.waits().to_string()),
            ("late inputs", play.late_inputs().to_string()),
            ("up", rate(Stats::sent)),
            ("down", rate(Stats::received)),
            ("loss", format!("{:.1}%", 100.0 * link.loss())),
            ("round trip", format!("{} ms", link.rtt().as_millis())),
        ];
        let round_trips: Vec<f32> =
            self.samples.iter().map(|(_, stats)| 1000.0 * stats.rtt().as_secs_f32()).collect();
        overlay::draw(canvas, &rows, &round_trips);
    }
}
