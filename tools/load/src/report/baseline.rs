//! Compares a run with an earlier one, operation by operation.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use tickwire::escaped;

use super::histogram::DurationHistogram;
use super::margin::Margin;
use super::operation::OperationStats;
use super::results::Report;
use super::selection::Selection;

/// What chance alone may do to a count, in standard deviations.
const CHANCE: f64 = 3.0;
/// The same for a quantile, in each of the two runs.
const QUANTILE_CHANCE: f64 = 2.0;
/// A share of failures must rise by this much as well, so that one failure in a long run is no regression.
const LEAST_SHARE: f64 = 0.001;
/// The subject of the figures that all messages of a group, or of the test, have together.
const MESSAGES: &str = "(messages)";

/// The figures of one operation, or of all messages, in one run.
struct Figures {
    /// What succeeded, and what was tried.
    done: u64,
    tried: u64,
    failed: u64,
    latency: DurationHistogram,
}

impl Figures {
    fn of_operation(stats: OperationStats) -> Self {
        let (tried, failed) = (stats.count(), stats.failed());
        Self { done: tried.saturating_sub(failed), tried, failed, latency: stats.latency }
    }

    fn of_messages(rows: &Selection) -> Self {
        let counts = rows.counts();
        let failed = counts.lost.saturating_add(counts.unsent);
        Self { done: counts.received, tried: counts.expected, failed, latency: rows.latency() }
    }

    fn failed_percent(&self) -> Option<f64> {
        (self.tried > 0).then(|| 100.0 * self.failed as f64 / self.tried as f64)
    }
}

/// Each operation and all messages, of the whole test and, if it has several, of each group.
fn subjects(report: &Report) -> Vec<(String, Figures)> {
    let (all, mut subjects) = (report.rows(), Vec::new());
    let groups = all.several_groups().into_iter().map(|(name, rows)| (format!("{name}."), rows));
    for (prefix, rows) in std::iter::once((String::new(), all)).chain(groups) {
        let operations =
            rows.operations().into_iter().map(|(name, stats)| (name, Figures::of_operation(stats)));
        let figures = operations.chain([(MESSAGES, Figures::of_messages(&rows))]);
        let used = figures.filter(|(_, figures)| figures.done > 0 || figures.tried > 0);
        subjects.extend(used.map(|(name, figures)| (format!("{prefix}{name}"), figures)));
    }
    subjects
}

/// One figure in both runs.
pub(super) struct Change {
    pub name: &'static str,
    pub unit: &'static str,
    pub old: Option<f64>,
    pub new: Option<f64>,
    pub is_regression: bool,
}

impl Display for Change {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let digits = if self.unit.is_empty() { 0 } else { 2 };
        let show = |value: Option<f64>| value.map_or("none".to_owned(), |value| format!("{value:.digits$}"));
        write!(
            f,
            "{} → {}{}",
            show(self.old),
            show(self.new),
            if self.new.is_some() { self.unit } else { "" }
        )
    }
}

pub(super) struct Comparison {
    pub margin: Margin,
    /// Each subject, with its count, its failures, its median and its 99th percentile.
    pub rows: Vec<(String, [Change; 4])>,
    /// Why the two runs may differ for other reasons than the server.
    pub caveats: Vec<String>,
}

impl Margin {
    /// A fall to nothing is a regression also if the two tests differ in size.
    fn compare_count(self, old: Option<&Figures>, new: Option<&Figures>, is_same_size: bool) -> Change {
        let (old, new) = (old.map(|old| old.done as f64), new.map_or(0.0, |new| new.done as f64));
        let least =
            |old: f64| if is_same_size { old - (self.share * old).max(CHANCE * old.sqrt()) } else { 0.0 };
        let is_regression = old.is_some_and(|old| new < least(old) || new == 0.0 && old > 0.0);
        Change { name: "done", unit: "", old, new: Some(new), is_regression }
    }

    fn compare_failures(self, old: Option<&Figures>, new: Option<&Figures>) -> Change {
        let is_regression =
            old.zip(new).filter(|(old, new)| old.tried > 0 && new.tried > 0).is_some_and(|(old, new)| {
                let [(before, old_tries), (after, new_tries)] =
                    [old, new].map(|run| (run.failed as f64 / run.tried as f64, run.tried as f64));
                let deviation = (before * (1.0 - before) * (1.0 / old_tries + 1.0 / new_tries)).sqrt();
                after - before > (self.share * before).max(CHANCE * deviation).max(LEAST_SHARE)
            });
        let [old, new] = [old, new].map(|figures| figures?.failed_percent());
        Change { name: "failed", unit: "%", old, new, is_regression }
    }

    fn compare_latency(self, name: &'static str, share: f64, runs: [Option<&Figures>; 2]) -> Change {
        let [old, new] = runs.map(|figures| figures?.latency.milliseconds(share));
        let allowed = |old: f64| (self.share * old).max(1e3 * self.time.as_secs_f64());
        // The 99th percentile of 500 logins rests on five of them, and moves with a single lost packet.
        let [before, after] = runs.map(|figures| figures?.latency.quantile_range(share, QUANTILE_CHANCE));
        let is_real = before.zip(after).is_some_and(|([_, most], [least, _])| least > most);
        let is_regression = is_real && old.zip(new).is_some_and(|(old, new)| new - old > allowed(old));
        Change { name, unit: " ms", old, new, is_regression }
    }
}

impl Comparison {
    pub fn new(new: &Report, old: &Report, margin: Margin) -> Self {
        let is_same_size = (new.clients(), new.seconds) == (old.clients(), old.seconds);
        let (new_subjects, old_subjects) = (subjects(new), subjects(old));
        let [new_by_name, old_by_name] = [&new_subjects, &old_subjects].map(|subjects| {
            subjects.iter().map(|(name, figures)| (name, figures)).collect::<HashMap<_, _>>()
        });
        let gone = old_subjects.iter().filter(|(name, _)| !new_by_name.contains_key(name));
        let row = |(name, _): &(String, Figures)| {
            let (old, new) = (old_by_name.get(name).copied(), new_by_name.get(name).copied());
            let changes = [
                margin.compare_count(old, new, is_same_size),
                margin.compare_failures(old, new),
                margin.compare_latency("p50", 0.5, [old, new]),
                margin.compare_latency("p99", 0.99, [old, new]),
            ];
            (escaped(name).to_string(), changes)
        };
        let caveats = [
            (new.name != old.name)
                .then(|| format!("the baseline is of another test, `{}`", escaped(&old.name))),
            (!is_same_size).then(|| {
                format!(
                    "the baseline had {} clients for {} s, so counts are not compared",
                    old.clients(),
                    old.seconds as f32
                )
            }),
            (!old.is_complete()).then(|| "the baseline's own run was broken or partial".to_owned()),
        ];
        let rows = new_subjects.iter().chain(gone).map(row).collect();
        Self { margin, rows, caveats: caveats.into_iter().flatten().collect() }
    }

    pub fn regressions(&self) -> impl Iterator<Item = String> {
        self.rows.iter().flat_map(|(subject, changes)| {
            let regressions = changes.iter().filter(|change| change.is_regression);
            regressions.map(move |change| format!("regressed: {subject} {}, {change}", change.name))
        })
    }
}

impl Report {
    /// Compares it with an earlier run from now on. Its text, JSON and page show each operation in both, and
    /// a figure that is worse by more than the margin makes the verdict [`Missed`](super::Verdict::Missed).
    pub fn set_baseline(&mut self, baseline: Self, margin: Margin) {
        self.baseline = Some(Box::new((Self { baseline: None, ..baseline }, margin)));
    }

    pub(super) fn comparison(&self) -> Option<Comparison> {
        self.baseline.as_deref().map(|(old, margin)| Comparison::new(self, old, *margin))
    }
}
