//! The playout clock, which decides when each tick is played, and what it shares with the input clock.
//!
//! Each clock is an origin, the time of its tick 0, which slews towards what the network needs. The
//! input delay is the distance between the two origins, so it changes without skipping or repeating a
//! tick.

use crate::lockstep::params::{MatchParams, SignedMicros};

const WINDOWS: usize = 6;
/// With `WINDOWS`, the filter remembers about 12 s at 30 Hz.
const SAMPLES_PER_WINDOW: usize = 64;

/// The second highest of the recent samples. A single outlier therefore adds no delay, but two do.
#[derive(Debug)]
pub(super) struct PeakFilter {
    /// The two highest samples of each window.
    windows: [[Option<SignedMicros>; 2]; WINDOWS],
    count: usize,
    peak: Option<SignedMicros>,
}

impl PeakFilter {
    pub fn new() -> Self {
        Self { windows: [[None; 2]; WINDOWS], count: 0, peak: None }
    }

    pub fn add(&mut self, sample: SignedMicros) {
        let window = &mut self.windows[self.count / SAMPLES_PER_WINDOW];
        *window = keep_two(
            if self.count.is_multiple_of(SAMPLES_PER_WINDOW) { [None; 2] } else { *window },
            Some(sample),
        );
        self.count = (self.count + 1) % (WINDOWS * SAMPLES_PER_WINDOW);
        let [highest, second] = self.windows.into_iter().flatten().fold([None; 2], keep_two);
        self.peak = second.or(highest);
    }

    pub fn get(&self) -> Option<SignedMicros> {
        self.peak
    }
}

fn keep_two(
    [highest, second]: [Option<SignedMicros>; 2],
    sample: Option<SignedMicros>,
) -> [Option<SignedMicros>; 2] {
    [highest.max(sample), second.max(highest.min(sample))]
}

/// The time added to a peak to cover jitter that has not been observed yet: 2 ms and an eighth of a
/// tick.
pub(super) fn jitter_allowance(params: &MatchParams) -> SignedMicros {
    2_000 + params.duration_of(1) / 8
}

/// How far a clock moves in one tick towards a target `distance` away: at most 5% of a tick.
pub(super) fn slew(distance: SignedMicros, params: &MatchParams) -> SignedMicros {
    let most = params.duration_of(1) / 20;
    (distance / 8).clamp(-most, most)
}

/// Decides when ticks are played, as a jitter buffer does.
#[derive(Debug)]
pub(super) struct PlayoutClock {
    /// `None` until play begins.
    pub origin: Option<SignedMicros>,
    /// For each message, the origin at which its frames would have arrived just in time.
    arrivals: PeakFilter,
}

impl PlayoutClock {
    /// A client that is further behind than this plays 25% faster.
    const SPEED_UP_LAG: SignedMicros = 600_000;
    /// A client that is further behind than this plays as fast as it can.
    const FAST_FORWARD_LAG: SignedMicros = 1_500_000;

    pub fn new() -> Self {
        Self { origin: None, arrivals: PeakFilter::new() }
    }

    /// `tick` is the oldest new frame in a message, because that one arrived latest relative to its
    /// time.
    pub fn on_arrival(&mut self, now: SignedMicros, tick: u32, params: &MatchParams) {
        self.arrivals.add(now - params.duration_of(tick));
    }

    /// The earliest origin at which frames nearly always arrive before they are due.
    pub fn target(&self, params: &MatchParams) -> Option<SignedMicros> {
        self.arrivals.get().map(|peak| peak + jitter_allowance(params))
    }

    pub fn due(&self, tick: u32, params: &MatchParams) -> Option<SignedMicros> {
        self.origin.map(|origin| origin + params.duration_of(tick))
    }

    pub fn on_played(&mut self, params: &MatchParams) {
        let (Some(target), Some(origin)) = (self.target(params), &mut self.origin) else { return };
        *origin += match target - *origin {
            distance if distance < -Self::FAST_FORWARD_LAG => distance,
            distance if distance < -Self::SPEED_UP_LAG => -params.duration_of(1) / 5,
            distance => slew(distance, params),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_ignores_one_outlier_follows_two_and_forgets_them() {
        let mut peak = PeakFilter::new();
        let peaks = [5, 7, 900, 6, 800].map(|sample| {
            peak.add(sample);
            peak.get().unwrap()
        });
        assert_eq!(peaks, [5, 5, 7, 7, 800]);
        (0..WINDOWS * SAMPLES_PER_WINDOW).for_each(|_| peak.add(3));
        assert_eq!(peak.get(), Some(3));
    }
}
