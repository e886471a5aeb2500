//! Classifies a link as good or bad, with a penalty time that keeps it from flapping.

use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::base::{LinkQuality, QualityPolicy};

pub(crate) struct QualityMonitor {
    quality: LinkQuality,
    has_been_bad: bool,
    penalty_milliseconds: u32,
    /// While good, since when. While bad, when it turns good if the round trip stays low.
    moment: Micros,
}

fn milliseconds(span: Micros) -> u32 {
    (span / MILLISECOND).try_into().unwrap_or(u32::MAX)
}

impl QualityMonitor {
    pub fn new(policy: &QualityPolicy, now: Micros) -> Self {
        let penalty_milliseconds = milliseconds(policy.first_penalty);
        Self { quality: LinkQuality::Good, has_been_bad: false, penalty_milliseconds, moment: now }
    }

    /// It stays so for one penalty from the next good round trip.
    pub fn start_bad(&mut self) {
        (self.quality, self.has_been_bad, self.moment) = (LinkQuality::Bad, true, NEVER);
    }

    fn penalty(&self) -> Micros {
        Micros::from(self.penalty_milliseconds) * MILLISECOND
    }

    pub fn get(&self) -> LinkQuality {
        self.quality
    }

    pub fn deadline(&self) -> Micros {
        if self.quality == LinkQuality::Bad { self.moment } else { NEVER }
    }

    pub fn update(&mut self, policy: &QualityPolicy, now: Micros, rtt: Micros) {
        match (self.quality, rtt >= policy.bad_rtt) {
            (LinkQuality::Good, false) => {}
            (LinkQuality::Good, true) => self.turn_bad(policy, now),
            (LinkQuality::Bad, true) => self.moment = NEVER,
            (LinkQuality::Bad, false) if now >= self.moment => {
                (self.quality, self.moment) = (LinkQuality::Good, now)
            }
            (LinkQuality::Bad, false) => self.moment = self.moment.min(now + self.penalty()),
        }
    }

    fn turn_bad(&mut self, policy: &QualityPolicy, now: Micros) {
        let penalty = match (now - self.moment) / policy.probation {
            0 if self.has_been_bad => self.penalty() * 2,
            halvings => self.penalty() >> halvings.min(63),
        };
        self.penalty_milliseconds = milliseconds(penalty.clamp(policy.min_penalty, policy.max_penalty));
        self.start_bad();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::SECOND;

    #[test]
    fn the_penalty_doubles_on_relapse_and_halves_with_good_time() {
        let policy = QualityPolicy::default();
        let (mut monitor, mut now) = (QualityMonitor::new(&policy, 0), 0);
        let good_for_then_penalty = [(1, 4), (9, 8), (1, 16), (1, 32), (1, 60), (1, 60), (10, 30), (500, 1)];
        for (good_for, penalty) in good_for_then_penalty {
            now += good_for * SECOND;
            monitor.update(&policy, now, 249_999);
            assert_eq!(monitor.get(), LinkQuality::Good);
            monitor.update(&policy, now, 250_000);
            monitor.update(&policy, now, 100_000);
            now += penalty * SECOND;
            monitor.update(&policy, now - 1, 100_000);
            assert_eq!((monitor.get(), monitor.deadline()), (LinkQuality::Bad, now));
            monitor.update(&policy, now, 100_000);
        }
    }
}
