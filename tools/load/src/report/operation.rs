//! What is counted for the operations of one name.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::counts::add_each;
use super::histogram::DurationHistogram;
use super::timeline::{OperationInterval, Timeline};
use crate::limits::{MAX_REASON_LEN, MAX_REASONS};

/// The name of the operation that every client begins with.
pub const CONNECT: &str = "connect";
const TIMED_OUT: &str = "timed out";
/// What the reasons past [`MAX_REASONS`] are counted as.
const OTHER_REASONS: &str = "other reasons";

/// How an operation ended.
#[derive(Debug, Clone, Copy)]
pub enum Outcome<'a> {
    Succeeded(Duration),
    /// After this long.
    TimedOut(Duration),
    Failed(&'a str),
}

/// What became of the operations of one name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OperationStats {
    count: u64,
    failed: u64,
    timed_out: u64,
    reasons: BTreeMap<String, u64>,
    pub(super) latency: DurationHistogram,
    /// Whether a timeout is taken for the loss of a message, which has no latency.
    pub(super) is_unreliable: bool,
}

impl OperationStats {
    /// How many ended, in any way.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many failed, including those that timed out.
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// How many reached their timeout.
    pub fn timed_out(&self) -> u64 {
        self.timed_out
    }

    /// Each reason for a failure, and how many had it.
    pub fn reasons(&self) -> impl Iterator<Item = (&str, u64)> {
        self.reasons.iter().map(|(reason, &count)| (reason.as_str(), count))
    }

    /// The latency at this quantile, from 0 to 1. One that timed out counts with its timeout, unless it was
    /// unreliable, and other failures do not count. `None` if that leaves none.
    pub fn latency(&self, share: f64) -> Option<Duration> {
        self.latency.quantile(share)
    }

    /// Whether this quantile falls among the timeouts, so that its real latency is longer than the one recorded.
    pub(super) fn is_timeout_at(&self, share: f64) -> bool {
        let succeeded = self.count.saturating_sub(self.failed) as f64;
        let timed_out = if self.is_unreliable { 0.0 } else { self.timed_out as f64 };
        (share * (succeeded + timed_out)).ceil().max(1.0) > succeeded && timed_out > 0.0
    }

    /// The milliseconds at this quantile, after a `>` if that is a timeout.
    pub(super) fn describe_latency(&self, share: f64, digits: usize) -> String {
        let sign = if self.is_timeout_at(share) { ">" } else { "" };
        self.latency.milliseconds(share).map_or("none".to_owned(), |ms| format!("{sign}{ms:.digits$}"))
    }

    /// `count` as a share of those that ended.
    pub(super) fn share(&self, count: u64) -> Option<f64> {
        (self.count > 0).then(|| count as f64 / self.count as f64)
    }

    /// Such as `2 refused; 3 timed out`. A reason may hold any character.
    pub(super) fn describe_reasons(&self) -> String {
        describe_reasons(&self.reasons)
    }

    fn add_reason(&mut self, reason: &str, count: u64) {
        let reason = &reason[..reason.floor_char_boundary(MAX_REASON_LEN)];
        let has_room = self.reasons.len() < MAX_REASONS || self.reasons.contains_key(reason);
        let reason = if has_room || reason == TIMED_OUT { reason } else { OTHER_REASONS };
        add_each([self.reasons.entry(reason.to_owned()).or_default()], [count]);
    }

    pub(super) fn add(&mut self, other: &Self) {
        add_each(
            [&mut self.count, &mut self.failed, &mut self.timed_out],
            [other.count, other.failed, other.timed_out],
        );
        other.reasons().for_each(|(reason, count)| self.add_reason(reason, count));
        self.latency.add(&other.latency);
        self.is_unreliable |= other.is_unreliable;
    }
}

pub(super) fn describe_reasons(reasons: &BTreeMap<String, u64>) -> String {
    reasons.iter().map(|(reason, count)| format!("{count} {reason}")).collect::<Vec<_>>().join("; ")
}

/// The operations of one name, in one group and on one server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OperationResults {
    pub name: String,
    pub stats: OperationStats,
    pub timeline: Timeline<OperationInterval>,
}

impl OperationResults {
    pub fn new(name: &str, is_unreliable: bool) -> Self {
        let stats = OperationStats { is_unreliable, ..OperationStats::default() };
        Self { name: name.to_owned(), stats, timeline: Timeline::default() }
    }

    pub fn is_unreliable(&self) -> bool {
        self.stats.is_unreliable
    }

    pub fn record(&mut self, outcome: Outcome, interval: usize) {
        let (stats, interval) = (&mut self.stats, self.timeline.at(interval));
        let (latency, failure) = match outcome {
            Outcome::Succeeded(latency) => (Some(latency), None),
            Outcome::TimedOut(timeout) => ((!stats.is_unreliable).then_some(timeout), Some(TIMED_OUT)),
            Outcome::Failed(reason) => (None, Some(reason)),
        };
        (stats.count, interval.count) = (stats.count + 1, interval.count + 1);
        stats.timed_out += u64::from(matches!(outcome, Outcome::TimedOut(_)));
        if let Some(latency) = latency {
            stats.latency.record(latency);
            interval.latency.record(latency);
        }
        if let Some(reason) = failure {
            (stats.failed, interval.failed) = (stats.failed + 1, interval.failed + 1);
            stats.add_reason(reason, 1);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.stats.add(&other.stats);
        self.timeline.add(&other.timeline);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quick_refusal_does_not_improve_the_latency_and_a_timeout_worsens_it() {
        let ms = Duration::from_millis;
        let outcomes = [Outcome::Succeeded(ms(1)), Outcome::Failed("no"), Outcome::TimedOut(ms(2))];
        let [reliable, unreliable] = [false, true].map(|is_unreliable| {
            let mut results = OperationResults::new("login", is_unreliable);
            outcomes.into_iter().for_each(|outcome| results.record(outcome, 0));
            results.stats
        });
        assert_eq!((reliable.count(), reliable.failed(), reliable.timed_out()), (3, 2, 1));
        assert_eq!([0.0, 1.0].map(|share| reliable.latency(share)), [Some(ms(1)), Some(ms(2))]);
        assert_eq!([0.0, 0.5, 0.51].map(|share| reliable.is_timeout_at(share)), [false, false, true]);
        assert!(unreliable.latency(1.0) == Some(ms(1)) && !unreliable.is_timeout_at(1.0));
    }

    #[test]
    fn reasons_are_bounded_and_none_goes_uncounted() {
        let mut results = OperationResults::new("login", false);
        (0..1000)
            .for_each(|number| results.record(Outcome::Failed(&format!("{number}{}", "é".repeat(500))), 0));
        let reasons: Vec<_> = results.stats.reasons().collect();
        assert_eq!((reasons.len(), reasons.iter().map(|reason| reason.1).sum()), (MAX_REASONS + 1, 1000u64));
        assert!(reasons.iter().all(|reason| reason.0.len() <= MAX_REASON_LEN));
    }
}
