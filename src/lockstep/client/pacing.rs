//! The two clocks of a player: when a tick's input is taken, and when the tick is played.
//!
//! Each is an origin, the moment of its tick 0, that glides towards what the network needs. The
//! input delay is the distance between the two, so it changes without a tick being skipped or doubled.

use crate::lockstep::{Moment, Terms};

const SPANS: usize = 6;
/// With `SPANS`, a memory of about 12 s at 30 Hz.
const SAMPLES_PER_SPAN: usize = 64;

/// The second highest of the recent samples. One mishap thus costs no delay, and two do.
#[derive(Debug)]
pub(super) struct Peak {
    /// The two highest of each span.
    spans: [[Option<Moment>; 2]; SPANS],
    count: usize,
    peak: Option<Moment>,
}

impl Peak {
    pub fn new() -> Self {
        Self { spans: [[None; 2]; SPANS], count: 0, peak: None }
    }

    pub fn add(&mut self, sample: Moment) {
        let span = &mut self.spans[self.count / SAMPLES_PER_SPAN];
        *span = keep_two(
            if self.count.is_multiple_of(SAMPLES_PER_SPAN) { [None; 2] } else { *span },
            Some(sample),
        );
        self.count = (self.count + 1) % (SPANS * SAMPLES_PER_SPAN);
        let [highest, second] = self.spans.into_iter().flatten().fold([None; 2], keep_two);
        self.peak = second.or(highest);
    }

    pub fn get(&self) -> Option<Moment> {
        self.peak
    }
}

fn keep_two([highest, second]: [Option<Moment>; 2], sample: Option<Moment>) -> [Option<Moment>; 2] {
    [highest.max(sample), second.max(highest.min(sample))]
}

/// What is added to a peak, for the jitter that it has not seen yet.
pub(super) fn allowance(terms: &Terms) -> Moment {
    2_000 + terms.span(1) / 8
}

/// One tick's move towards a target `distance` away. It is at most a twentieth of a tick.
pub(super) fn glide(distance: Moment, terms: &Terms) -> Moment {
    let most = terms.span(1) / 20;
    (distance / 8).clamp(-most, most)
}

/// When ticks are played.
#[derive(Debug)]
pub(super) struct Playout {
    /// `None` until play begins.
    pub origin: Option<Moment>,
    /// Of the origins at which frames would have come just in time.
    arrivals: Peak,
}

impl Playout {
    /// Further behind than this, a player plays a quarter faster.
    const HURRY: Moment = 600_000;
    /// Further behind than this, it plays as fast as it can.
    const RUSH: Moment = 1_500_000;

    pub fn new() -> Self {
        Self { origin: None, arrivals: Peak::new() }
    }

    /// `tick` is the oldest that a message brought, since that one was waited for longest.
    pub fn on_arrival(&mut self, now: Moment, tick: u32, terms: &Terms) {
        self.arrivals.add(now - terms.span(tick));
    }

    /// The earliest origin at which frames are nearly always there when they are due.
    pub fn target(&self, terms: &Terms) -> Option<Moment> {
        self.arrivals.get().map(|peak| peak + allowance(terms))
    }

    pub fn due(&self, tick: u32, terms: &Terms) -> Option<Moment> {
        self.origin.map(|origin| origin + terms.span(tick))
    }

    pub fn on_played(&mut self, terms: &Terms) {
        let (Some(target), Some(origin)) = (self.target(terms), &mut self.origin) else { return };
        *origin += match target - *origin {
            distance if distance < -Self::RUSH => distance,
            distance if distance < -Self::HURRY => -terms.span(1) / 5,
            distance => glide(distance, terms),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_ignores_one_outlier_follows_two_and_forgets_them() {
        let mut peak = Peak::new();
        let peaks = [5, 7, 900, 6, 800].map(|sample| {
            peak.add(sample);
            peak.get().unwrap()
        });
        assert_eq!(peaks, [5, 5, 7, 7, 800]);
        (0..SPANS * SAMPLES_PER_SPAN).for_each(|_| peak.add(3));
        assert_eq!(peak.get(), Some(3));
    }
}
