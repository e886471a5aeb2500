//! How many clients there are at each moment, and which group each belongs to.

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

/// The group of client 0, 1, 2 and so on, by smooth weighted round-robin. So the first N clients are
/// divided as evenly as possible for every N: shares of 3 and 1 give 0, 0, 1, 0.
pub fn assign_groups(shares: Vec<u32>) -> impl Iterator<Item = usize> {
    let (total, mut credit) = (shares.iter().copied().map(i64::from).sum::<i64>(), vec![0; shares.len()]);
    std::iter::from_fn(move || {
        credit.iter_mut().zip(&shares).for_each(|(credit, &share)| *credit += i64::from(share));
        let group = (0..credit.len()).rev().max_by_key(|&group| credit[group])?;
        credit[group] -= total;
        Some(group)
    })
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

    #[test]
    fn groups_are_mixed_from_the_start() {
        assert!(assign_groups(vec![3, 1]).take(8).eq([0, 0, 1, 0, 0, 0, 1, 0]));
    }
}
