//! Whether a run passed, and why not.

use std::fmt;

use tickwire::escaped;

use super::counts::Counts;
use super::default_limits::MAX_SHORTFALL;
use super::results::Report;

/// The overall result of a [`Report`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The whole test ran, nothing broke, and every threshold was met.
    Passed,
    /// Nothing is wrong with these results, but those of other generators are missing.
    Partial,
    /// A threshold was missed or had no data, or a figure is worse than its baseline allows.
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
    /// Each threshold's line and whether it was met, and then a line for each regression.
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
        let mut thresholds: Vec<_> = self.thresholds.iter().map(|threshold| threshold.check(self)).collect();
        if let Some(comparison) = self.comparison() {
            thresholds.extend(comparison.regressions().map(|line| (line, false)));
        }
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

    pub(super) fn has_lost_every_connection(&self) -> bool {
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
            self.unanswered_close.then(|| {
                format!(
                    "{} had stopped answering when the test ended",
                    if self.several_servers().is_empty() { "the server" } else { "a server" }
                )
            }),
            self.interrupted.then(|| "the test ended early".to_owned()),
            self.search_error.as_ref().map(|cause| format!("the search ended early: {cause}")),
        ];
        reasons.into_iter().flatten().collect()
    }

    /// The ways in which the run fell short of the test: too few clients, a late start, or a group or a
    /// server without connections or answers.
    fn shortfalls(&self) -> Vec<String> {
        let mut faults = Vec::new();
        let (attempted, clients) = (self.connections().saturating_add(self.failed_dials()), self.clients());
        if !self.interrupted && (attempted as f64) < (1.0 - MAX_SHORTFALL) * clients as f64 {
            faults.push(format!("only {} of {clients} clients connected", self.connections()));
        }
        if self.is_shortfall(self.late_start / self.seconds) {
            faults.push(format!("a generator began {:.1} s after the start time", self.late_start));
        }
        for (name, rows) in self.rows().by_group().into_iter().chain(self.several_servers()) {
            let Counts { expected, received, unsolicited, .. } = rows.counts();
            if rows.connections() == 0 && self.missing_generators() == 0 {
                faults.push(format!("no client of `{name}` connected"));
            } else if expected > 0 && received <= unsolicited {
                faults.push(format!("none of the {expected} expected messages came to `{name}`"));
            }
        }
        faults
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tickwire::Mode;

    use super::super::{GroupResults, OperationResults, Outcome, Stalls, TestSummary};
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn passing_report() -> Report {
        let mut group = GroupResults { connections: 10, ..GroupResults::new("players", 0) };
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

    /// Adds a group like the first, and gives each one failure of `login` and of the unreliable `move`.
    fn fail_in_two_groups(report: &mut Report) {
        report.groups.push(GroupResults { name: "mobile".to_owned(), ..report.groups[0].clone() });
        for (group, failure) in report.groups.iter_mut().zip([Outcome::Failed("no"), Outcome::TimedOut(MS)]) {
            for (name, count) in [("login", 10), ("move", 2)] {
                let mut operation = OperationResults::new(name, name == "move");
                (1..count).for_each(|_| operation.record(Outcome::Succeeded(MS), 0));
                operation.record(failure, 0);
                group.operations.push(operation);
            }
        }
    }

    #[test]
    fn a_threshold_replaces_a_default_limit_only_for_what_it_names() {
        let cases: [(&[&str], Verdict, &str); 10] = [
            (&[], Verdict::Failed, "2 of 20 `login` failed: 1 no; 1 timed out"),
            (&["login.failed<11%"], Verdict::Passed, ""),
            (&["failed<3"], Verdict::Passed, ""),
            (&["failed<10%"], Verdict::Missed, "at 10.00% in `login`"),
            (&["Mobile.failed<2"], Verdict::Failed, "1 of 20 `login` failed: 1 no"),
            (&["login.timed_out<2"], Verdict::Failed, "1 of 20 `login` failed: 1 no"),
            (&["mobile.login.timed_out<2", "players.login.failed<2"], Verdict::Passed, ""),
            (&["failed<3", "move.failed<50%"], Verdict::Missed, "at 50.00%"),
            (&["failed<3", "login.p90<1s", "login.max<1s"], Verdict::Missed, "login.max<1s, at over 1.00 ms"),
            (&["failed<3", "logon.p99<1s"], Verdict::Missed, "no data"),
        ];
        for (thresholds, verdict, reason) in cases {
            let (found, failures) = evaluate(fail_in_two_groups, thresholds);
            assert!(found == verdict && failures.contains(reason), "{thresholds:?}: {found}, {failures}");
        }
    }

    #[test]
    fn a_threshold_on_connecting_allows_failed_handshakes_and_no_other_drop() {
        let refuse_one: Change = |report| {
            (report.groups[0].dropped_connections, report.groups[0].failed_dials) = (2, 1);
            report.groups[0].operations[0].record(Outcome::Failed("full"), 0);
        };
        assert_eq!(evaluate(refuse_one, &["connect.failed<2"]).1, "1 connection(s) failed or were dropped");
    }

    #[test]
    fn no_threshold_lets_an_unfinished_or_partial_run_pass() {
        let cases: [(Change, &str); 9] = [
            (|report| report.interrupted = true, "ended early"),
            (|report| report.unanswered_close = true, "stopped answering"),
            (|report| report.groups[0].dropped_connections = 10, "every connection"),
            (|report| report.search_error = Some("why".to_owned()), "search ended early: why"),
            (|report| report.groups[0].connections = 8, "only 8 of 10"),
            (|report| report.groups.push(GroupResults::new("mobile", 0)), "no client of `mobile`"),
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
