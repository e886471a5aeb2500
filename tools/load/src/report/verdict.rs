//! Whether a run passed, and why not.

use std::fmt;

use tickwire::escaped;

use super::counts::Counts;
use super::histogram::DurationHistogram;
use super::results::Report;
use super::threshold::{Metric, Threshold};

/// A server that is silent for this many seconds has stalled.
const MAX_STALL: f64 = 1.0;
/// The share of the test that shorter stalls may take together.
const MAX_STALLED_SHARE: f64 = 0.25;
/// The share of its clients, its load or its time that a run may fall short by.
const MAX_SHORTFALL: f64 = 0.1;

/// The overall result of a [`Report`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The whole test ran, nothing broke, and every threshold was met.
    Passed,
    /// Nothing is wrong with these results, but those of other generators are missing.
    Partial,
    /// A threshold was missed, or had no data.
    Missed,
    /// The run was cut short or broke.
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Partial => "partial",
            Self::Missed => "missed",
            Self::Failed => "failed",
        })
    }
}

/// A verdict with its reasons.
pub(super) struct Evaluation {
    pub verdict: Verdict,
    /// Each threshold's line, and whether it was met.
    pub thresholds: Vec<(String, bool)>,
    /// The reasons for failure other than thresholds.
    pub faults: Vec<String>,
}

impl Evaluation {
    pub fn failures(self) -> Vec<String> {
        let missed = self.thresholds.into_iter().filter(|(_, is_met)| !is_met).map(|(line, _)| line);
        self.faults.into_iter().chain(missed).collect()
    }
}

impl Threshold {
    /// `None` if the run has nothing that the metric could be measured on.
    fn value(&self, report: &Report, latency: &DurationHistogram) -> Option<f64> {
        let counts = report.counts();
        let arrivals = counts.received.saturating_add(counts.corrupt);
        let (value, samples) = match self.metric {
            Metric::Latency(share) => return Some(latency.quantile(share)?.as_secs_f64()),
            Metric::Stall => (report.stalls.longest, report.connections()),
            Metric::Loss => (counts.loss(), counts.expected),
            Metric::Unsent => (counts.share(counts.unsent), counts.expected),
            Metric::Delivered => (counts.delivered(), counts.expected),
            Metric::Achieved => (counts.achieved(), counts.offered),
            Metric::Dropped => return Some(report.dropped_connections() as f64),
            Metric::Unanswered => (counts.unanswered as f64, counts.expected),
            Metric::Duplicated => (counts.duplicated as f64, arrivals),
            Metric::Misordered => (counts.misordered as f64, arrivals),
            Metric::Corrupt => (counts.corrupt as f64, arrivals),
        };
        (samples > 0).then_some(value)
    }

    /// The line that [`describe`](Self::describe) returns, and whether it is met. `latency` is that of
    /// all the report's groups, passed in so that it is summed only once.
    fn check(&self, report: &Report, latency: &DurationHistogram) -> (String, bool) {
        let Some(value) = self.value(report, latency) else {
            return (format!("missed: {self}, with no data"), false);
        };
        let is_met = match self.comparison {
            "<=" => value <= self.limit,
            ">=" => value >= self.limit,
            "<" => value < self.limit,
            ">" => value > self.limit,
            _ => value == self.limit,
        };
        let value = match self.metric {
            Metric::Latency(_) | Metric::Stall => format!("{:.2} ms", 1e3 * value),
            Metric::Loss | Metric::Unsent | Metric::Delivered | Metric::Achieved => {
                format!("{:.2}%", 100.0 * value)
            }
            _ => value.to_string(),
        };
        (format!("{}: {self}, at {value}", if is_met { "met" } else { "missed" }), is_met)
    }

    /// Whether the report meets it. A threshold with no data, such as `loss` when nothing was expected,
    /// is not met. A run that meets it may still have failed: see [`Report::verdict`].
    pub fn is_met(&self, report: &Report) -> bool {
        self.check(report, &report.total_latency()).1
    }

    /// A line with the outcome and the measured value, such as `missed: p99<80ms, at 93.10 ms`.
    pub fn describe(&self, report: &Report) -> String {
        self.check(report, &report.total_latency()).0
    }
}

impl Report {
    /// Whether the run passed. An unfinished run has [`Failed`](Verdict::Failed), whatever its
    /// thresholds say. Otherwise [`Missed`](Verdict::Missed) takes precedence over any other fault.
    pub fn verdict(&self) -> Verdict {
        self.evaluate().verdict
    }

    /// Every reason why it has not [`Passed`](Verdict::Passed).
    pub fn failures(&self) -> Vec<String> {
        self.evaluate().failures()
    }

    /// Whether all of the test ran to its end, kept every connection and did not break. It may
    /// still have missed a threshold.
    pub fn is_complete(&self) -> bool {
        self.dropped_connections() == 0 && self.evaluate().faults.is_empty()
    }

    pub(super) fn evaluate(&self) -> Evaluation {
        let latency = self.total_latency();
        let thresholds: Vec<_> =
            self.thresholds.iter().map(|threshold| threshold.check(self, &latency)).collect();
        let (unfinished, broken) =
            (self.why_unfinished(), [self.shortfalls(), self.limit_violations()].concat());
        let missing = (self.missing_generators() > 0).then(|| {
            format!(
                "these are the results of {} of {} generators",
                self.generator_indices.len(),
                self.generators
            )
        });
        let verdict = match () {
            () if !unfinished.is_empty() => Verdict::Failed,
            () if thresholds.iter().any(|(_, is_met)| !is_met) => Verdict::Missed,
            () if !broken.is_empty() => Verdict::Failed,
            () if missing.is_some() => Verdict::Partial,
            () => Verdict::Passed,
        };
        let faults = unfinished.into_iter().chain(broken).chain(missing);
        Evaluation { verdict, thresholds, faults: faults.map(|fault| escaped(fault).to_string()).collect() }
    }

    fn has_lost_every_connection(&self) -> bool {
        let dropped = self.dropped_connections();
        dropped > 0 && dropped.saturating_sub(self.failed_dials()) >= self.connections()
    }

    pub(crate) fn has_lost_server(&self) -> bool {
        self.unanswered_close || self.has_lost_every_connection()
    }

    fn why_unfinished(&self) -> Vec<String> {
        let reason =
            self.groups.iter().rev().find_map(|group| group.last_drop.as_deref()).unwrap_or_default();
        let reasons = [
            self.has_lost_every_connection().then(|| format!("every connection was dropped: {reason}")),
            self.unanswered_close.then(|| "the server had stopped answering when the test ended".to_owned()),
            self.interrupted.then(|| "the test ended early".to_owned()),
            self.search_error.as_ref().map(|cause| format!("the search ended early: {cause}")),
        ];
        reasons.into_iter().flatten().collect()
    }

    /// Whether a missing share is large enough to fail the run: over 10%, and at least a second's worth.
    fn is_shortfall(&self, share: f64) -> bool {
        share > MAX_SHORTFALL && share * self.seconds >= MAX_STALL
    }

    /// The ways in which the run fell short of the test: too few clients, a late start, or a group
    /// without connections or answers.
    fn shortfalls(&self) -> Vec<String> {
        let mut faults = Vec::new();
        let (attempted, clients) = (self.connections().saturating_add(self.failed_dials()), self.clients());
        if !self.interrupted && (attempted as f64) < (1.0 - MAX_SHORTFALL) * clients as f64 {
            faults.push(format!("only {} of {clients} clients connected", self.connections()));
        }
        if self.is_shortfall(self.late_start / self.seconds) {
            faults.push(format!("a generator began {:.1} s after the start time", self.late_start));
        }
        for group in &self.groups {
            let (name, Counts { expected, received, unsolicited, .. }) = (&group.name, group.modes.total());
            if group.connections == 0 && self.missing_generators() == 0 {
                faults.push(format!("no client of `{name}` connected"));
            } else if expected > 0 && received <= unsolicited {
                faults.push(format!("none of the {expected} expected messages came to `{name}`"));
            }
        }
        faults
    }

    /// The figures that are past their default limits. A threshold on a figure replaces its limit.
    fn limit_violations(&self) -> Vec<String> {
        let (counts, dropped) = (self.counts(), self.dropped_connections());
        let count =
            |metric, count: u64, words: &str| (count > 0).then(|| (metric, format!("{count} {words}")));
        let (longest, total) = (self.stalls.longest, self.stalls.total);
        let (unsent, achieved) = (counts.share(counts.unsent), counts.achieved());
        let limit_violations = [
            count(Metric::Dropped, dropped, "connection(s) failed or were dropped")
                .filter(|_| !self.has_lost_every_connection()),
            count(Metric::Unanswered, counts.unanswered, "reliable message(s) were expected and never came"),
            count(Metric::Duplicated, counts.duplicated, "message(s) came twice"),
            count(Metric::Misordered, counts.misordered, "message(s) came out of order"),
            count(
                Metric::Corrupt,
                counts.corrupt,
                "message(s) were corrupt, or not what the scenario expects",
            ),
            (longest >= MAX_STALL || total >= MAX_STALL.max(MAX_STALLED_SHARE * self.seconds)).then(|| {
                (
                    Metric::Stall,
                    format!("no answer came for {longest:.1} s at a time, and {total:.1} s in all"),
                )
            }),
            self.is_shortfall(unsent).then(|| {
                (Metric::Unsent, format!("the server did not send {:.1}% of what was due", 100.0 * unsent))
            }),
            self.is_shortfall(1.0 - achieved).then(|| {
                (Metric::Achieved, format!("only {:.1}% of the offered load was sent", 100.0 * achieved))
            }),
        ];
        let has_threshold = |metric| self.thresholds.iter().any(|threshold| threshold.metric == metric);
        limit_violations
            .into_iter()
            .flatten()
            .filter(|&(metric, _)| !has_threshold(metric))
            .map(|(_, text)| text)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tickwire::Mode;

    use super::super::counts::GroupResults;
    use super::super::results::{Stalls, TestSummary};
    use super::*;

    fn passing_report() -> Report {
        let mut group = GroupResults { connections: 10, ..GroupResults::new("players") };
        *group.modes.of(Mode::Reliable) =
            Counts { offered: 100, sent: 100, expected: 100, received: 100, ..Counts::default() };
        group.latency.record(Duration::from_millis(5));
        let length = Duration::from_secs(10);
        Report::new(TestSummary::of_one_generator(10, length), length, vec![group])
    }

    fn counts(report: &mut Report) -> &mut Counts {
        report.groups[0].modes.of(Mode::Reliable)
    }

    type Change = fn(&mut Report);

    fn evaluate(change: Change, thresholds: &[&str]) -> (Verdict, String) {
        let mut report = passing_report();
        change(&mut report);
        report.add_thresholds(&thresholds.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>());
        let saved = Report::from_json(&report.to_json()).unwrap();
        for shown in [saved.to_string(), saved.to_json(), saved.to_html(&[]).replace("&lt;", "<")] {
            assert!(shown.contains(&report.verdict().to_string()), "{shown}");
            assert!(report.failures().iter().all(|failure| shown.contains(failure)), "{shown}");
        }
        (report.verdict(), report.failures().join("; "))
    }

    #[test]
    fn a_run_passes_with_short_stalls_and_unreliable_loss() {
        let small_faults: Change = |report| {
            (report.stalls, report.late_start) = (Stalls { longest: 0.9, total: 1.8 }, 0.5);
            (counts(report).unsent, counts(report).lost, counts(report).received) = (9, 20, 71);
        };
        assert_eq!(evaluate(small_faults, &["p99<1s"]), (Verdict::Passed, String::new()));
    }

    #[test]
    fn a_figure_past_its_default_fails_unless_a_threshold_allows_it() {
        let cases: [(Change, &str, &str); 9] = [
            (|report| report.groups[0].dropped_connections = 1, "dropped<2", "1 connection(s)"),
            (|report| counts(report).unanswered = 1, "unanswered<2", "never came"),
            (|report| counts(report).duplicated = 1, "duplicated<2", "twice"),
            (|report| counts(report).misordered = 1, "misordered<2", "out of order"),
            (|report| counts(report).corrupt = 1, "corrupt<2", "corrupt"),
            (|report| report.stalls.longest = 1.0, "stall<2s", "1.0 s at a time"),
            (|report| report.stalls = Stalls { longest: 0.8, total: 4.0 }, "stall<1s", "4.0 s in all"),
            (|report| counts(report).unsent = 20, "unsent<30%", "did not send 20.0%"),
            (|report| counts(report).sent = 50, "achieved>40%", "only 50.0%"),
        ];
        for (change, allowance, reason) in cases {
            let (verdict, failures) = evaluate(change, &["p99<1s", "loss<1%"]);
            assert!(verdict == Verdict::Failed && failures.contains(reason), "{reason}: {failures}");
            assert_eq!(evaluate(change, &[allowance]).0, Verdict::Passed, "{allowance}");
            assert_eq!(evaluate(change, &["p99<1ms"]).0, Verdict::Missed, "{allowance}");
        }
    }

    #[test]
    fn no_threshold_lets_an_unfinished_or_partial_run_pass() {
        let cases: [(Change, &str); 9] = [
            (|report| report.interrupted = true, "ended early"),
            (|report| report.unanswered_close = true, "stopped answering"),
            (|report| report.groups[0].dropped_connections = 10, "every connection"),
            (|report| report.search_error = Some("why".to_owned()), "search ended early: why"),
            (|report| report.groups[0].connections = 8, "only 8 of 10"),
            (|report| report.groups.push(GroupResults::new("mobile")), "no client of `mobile`"),
            (|report| counts(report).unsolicited = 100, "none of the 100"),
            (|report| report.late_start = 5.0, "5.0 s after"),
            (|report| report.generators = 2, "1 of 2 generators"),
        ];
        for (change, reason) in cases {
            let (verdict, failures) = evaluate(change, &["dropped<99", "stall<1m"]);
            assert!(verdict != Verdict::Passed && failures.contains(reason), "{reason}: {failures}");
        }
    }
}
