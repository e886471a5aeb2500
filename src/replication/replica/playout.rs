//! Chooses the time at which a client draws the world: far enough behind the server that the next update has usually come.

/// How many mean deviations of the updates' lateness the delay allows for.
const DEVIATIONS: f64 = 3.0;
/// It also allows for this many ticks: the one that is being crossed, and one that is lost.
const TICKS: f64 = 2.0;
/// The most by which the drawn time runs fast or slow while the delay changes.
const SLEW: f64 = 0.1;
/// A change of the delay by more than this many microseconds is made at once.
const JUMP: f64 = 500_000.0;

/// Times are in microseconds, on the server's clock.
#[derive(Debug, Default)]
pub(super) struct Playout {
    /// The mean and the mean deviation of how long after its tick an update is first seen.
    lateness: Option<(f64, f64)>,
    tick: Option<f64>,
    newest: u64,
    /// The time of the oldest update that has come since the last frame.
    unseen: Option<u64>,
    /// The clock at the last frame, and the delay then.
    frame: Option<(u64, f64)>,
    pub render_time: u64,
}

impl Playout {
    pub fn on_update(&mut self, time: u64) {
        let gap = time.saturating_sub(std::mem::replace(&mut self.newest, time)) as f64;
        if gap > 0.0 && gap < time as f64 {
            // A longer gap is more likely a loss, or a world at rest, than a slower tick.
            let follow = |tick: f64| {
                if gap < tick { (tick + gap) / 2.0 } else { tick + (gap.min(2.0 * tick) - tick) / 32.0 }
            };
            self.tick = Some(self.tick.map_or(gap.min(100_000.0), follow));
        }
        self.unseen.get_or_insert(time);
    }

    pub fn on_frame(&mut self, now: u64) {
        if let Some(time) = self.unseen.take() {
            self.on_lateness(now as f64 - time as f64);
        }
        let Some((mean, deviation)) = self.lateness else { return };
        let target = mean + DEVIATIONS * deviation + TICKS * self.tick.unwrap_or(33_333.0);
        let delay = match self.frame {
            Some((then, delay)) if (target - delay).abs() < JUMP => {
                let most = SLEW * now.saturating_sub(then) as f64;
                delay + (target - delay).clamp(-most, most)
            }
            _ => target,
        };
        self.frame = Some((now, delay));
        self.render_time = self.render_time.max((now as f64 - delay) as u64);
    }

    fn on_lateness(&mut self, sample: f64) {
        let (mean, deviation) = self.lateness.get_or_insert((sample, 0.0));
        // One frozen frame must not set the delay for the next seconds.
        let error = (sample - *mean).min(4.0 * *deviation + 100_000.0);
        *mean += error / 16.0;
        *deviation += (error.abs() - *deviation) / 16.0;
    }

    pub fn delay(&self) -> u64 {
        self.frame.map_or(0, |(now, _)| now.saturating_sub(self.render_time))
    }
}
