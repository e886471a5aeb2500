//! How many clients there are at each moment.

use std::time::Duration;

#[derive(Clone, Default)]
pub struct Schedule {
    pub initial: usize,
    /// Each stage's length, and the number of clients at its end.
    pub stages: Vec<(Duration, usize)>,
}

impl Schedule {
    pub fn duration(&self) -> Duration {
        self.stages.iter().map(|stage| stage.0).fold(Duration::ZERO, Duration::saturating_add)
    }

    pub fn peak(&self) -> usize {
        self.stages.iter().map(|stage| stage.1).fold(self.initial, usize::max)
    }

    /// The clients with a number below this should be connected.
    pub fn clients_at(&self, mut time: Duration) -> usize {
        let mut from = self.initial;
        for &(length, to) in &self.stages {
            if time < length {
                return (from as f64 + (to as f64 - from as f64) * time.div_duration_f64(length)).round()
                    as usize;
            }
            (time, from) = (time - length, to);
        }
        from
    }

    /// Such as `0 at first, then 1000 after 10s, then 1000 after 15s`.
    pub fn describe(&self) -> String {
        const MAX_LISTED: usize = 50;
        let stage = |&(length, to): &(Duration, usize)| {
            format!(", then {to} after {}", humantime::format_duration(length))
        };
        let listed: String = self.stages.iter().take(MAX_LISTED).map(stage).collect();
        let more = if self.stages.len() > MAX_LISTED { ", and more stages" } else { "" };
        format!("{} at first{listed}{more}", self.initial)
    }

    /// The same shape with another peak.
    pub fn scaled(&self, peak: usize) -> Self {
        let own_peak = self.peak().max(1) as u128;
        let scale = |clients: usize| (clients as u128 * peak as u128 / own_peak) as usize;
        Self {
            initial: scale(self.initial),
            stages: self.stages.iter().map(|&(length, to)| (length, scale(to))).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stages_ramp_in_straight_lines() {
        let seconds = Duration::from_secs;
        let schedule =
            Schedule { initial: 10, stages: vec![(seconds(10), 110), (seconds(0), 50), (seconds(5), 0)] };
        assert_eq!([0, 5, 10, 12, 99].map(|time| schedule.clients_at(seconds(time))), [10, 60, 50, 30, 0]);
        assert_eq!(schedule.scaled(220).clients_at(seconds(5)), 120);
    }
}
