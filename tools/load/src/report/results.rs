//! The [`Report`]: the results of one or more generators, and how they are merged.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickwire::{Mode, escaped};

use super::bounded::at_most;
use super::counts::{Counts, GroupResults, ModeCounts, Timeline};
use super::histogram::DurationHistogram;
use super::misbehaving::{MisbehavingCounts, MisbehavingResults};
use super::threshold::Threshold;
use crate::error::{Error, invalid};
use crate::limits::{MAX_GENERATORS, MAX_GROUPS, MAX_THRESHOLDS};
use crate::misbehavior::Misbehavior;

/// The version of the saved JSON. Format 1 has no thresholds, no stalls and no count of lost messages.
pub(super) const FORMAT: u32 = 2;
/// A generator is the bottleneck if a hundredth of its bots wake later than this, or a network
/// thread is busier than this.
const MAX_LATENESS: Duration = Duration::from_millis(20);
const MAX_BUSY: f64 = 0.9;

/// How hard the generators had to work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct GeneratorLoad {
    /// How long after their time bots were woken.
    pub lateness: DurationHistogram<2>,
    pub busiest_shard: f64,
    pub kernel_drops: u64,
}

/// The seconds in which answers were outstanding and nothing arrived, minus the round trip.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stalls {
    pub longest: f64,
    pub total: f64,
}

impl Stalls {
    /// Combines two measurements of the same period. They overlap, so they are not added.
    pub fn max(self, other: Self) -> Self {
        Self { longest: self.longest.max(other.longest), total: self.total.max(other.total) }
    }
}

/// What a report records about the test that it is from.
pub(crate) struct TestSummary<'a> {
    pub name: &'a str,
    pub generator: usize,
    pub generators: usize,
    pub peak: usize,
    pub duration: Duration,
    pub thresholds: &'a [Threshold],
}

impl Report {
    /// What happened to the clients that misbehaved in this way, if the test has any. No other figure of
    /// the report counts them.
    pub fn misbehaving(&self, kind: Misbehavior) -> Option<&MisbehavingCounts> {
        self.misbehaving.counts.get(&kind)
    }
}

#[cfg(test)]
impl TestSummary<'_> {
    pub fn of_one_generator(peak: usize, duration: Duration) -> Self {
        Self { name: "", generator: 0, generators: 1, peak, duration, thresholds: &[] }
    }
}

/// The results of a test, or of some of its generators. `Display` gives them as text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub(super) format: u32,
    pub(super) name: String,
    /// Which generators these results are from, and how many the test has.
    #[serde(rename = "parts", deserialize_with = "at_most::<MAX_GENERATORS, _, _>")]
    pub(super) generator_indices: Vec<usize>,
    pub(super) generators: usize,
    /// The most clients of the whole test.
    peak: usize,
    pub(super) seconds: f64,
    pub(super) interrupted: bool,
    #[serde(deserialize_with = "at_most::<MAX_GROUPS, _, _>")]
    pub(super) groups: Vec<GroupResults>,
    pub(crate) timeline: Timeline,
    #[serde(rename = "strain")]
    pub(crate) generator_load: GeneratorLoad,
    #[serde(default, deserialize_with = "at_most::<MAX_THRESHOLDS, _, _>")]
    pub(super) thresholds: Vec<Threshold>,
    #[serde(default)]
    pub(crate) stalls: Stalls,
    /// Nothing came from the server while the last connections closed.
    #[serde(default)]
    pub(crate) unanswered_close: bool,
    /// How many seconds after the start time the last generator began.
    #[serde(default)]
    pub(crate) late_start: f64,
    /// If this is the best run of a search that could not finish, the reason.
    #[serde(default)]
    pub(super) search_error: Option<String>,
    #[serde(default, skip_serializing_if = "MisbehavingResults::is_empty")]
    pub(crate) misbehaving: MisbehavingResults,
}

impl Report {
    pub(crate) fn new(test: TestSummary, length: Duration, groups: Vec<GroupResults>) -> Self {
        let mut report = Self {
            format: FORMAT,
            name: test.name.to_owned(),
            generator_indices: vec![test.generator],
            generators: test.generators,
            peak: test.peak,
            seconds: length.as_secs_f64(),
            interrupted: length < test.duration,
            groups,
            timeline: Timeline::default(),
            generator_load: GeneratorLoad::default(),
            thresholds: Vec::new(),
            stalls: Stalls::default(),
            unanswered_close: false,
            late_start: 0.0,
            search_error: None,
            misbehaving: MisbehavingResults::default(),
        };
        report.add_thresholds(test.thresholds);
        report
    }

    /// The conditions that it must meet to pass.
    pub fn thresholds(&self) -> &[Threshold] {
        &self.thresholds
    }

    /// Adds conditions that it must meet to [pass](Self::verdict), beside those of its test.
    pub fn add_thresholds(&mut self, thresholds: &[Threshold]) {
        for threshold in thresholds {
            if !self.thresholds.contains(threshold) {
                self.thresholds.push(threshold.clone());
            }
        }
    }

    fn sum(&self, count: impl Fn(&GroupResults) -> u64) -> u64 {
        self.groups.iter().map(count).fold(0, u64::saturating_add)
    }

    fn modes(&self) -> ModeCounts {
        let mut modes = ModeCounts::default();
        self.groups.iter().for_each(|group| modes.add(&group.modes));
        modes
    }

    pub(super) fn total_latency(&self) -> DurationHistogram {
        let mut latency = DurationHistogram::default();
        self.groups.iter().for_each(|group| latency.add(&group.latency));
        latency
    }

    pub(super) fn total(&self) -> GroupResults {
        let mut total = GroupResults::default();
        self.groups.iter().for_each(|group| total.add(group));
        total
    }

    /// The most clients that these generators had to run at a time.
    pub fn clients(&self) -> usize {
        self.generator_indices
            .iter()
            .map(|index| self.peak.saturating_sub(*index).div_ceil(self.generators.max(1)))
            .fold(0, usize::saturating_add)
    }

    /// The connections that were made.
    pub fn connections(&self) -> u64 {
        self.sum(|group| group.connections)
    }

    /// The connections that failed, or ended without the test closing them.
    pub fn dropped_connections(&self) -> u64 {
        self.sum(|group| group.dropped_connections)
    }

    /// The dropped connections that failed during the handshake.
    pub fn failed_dials(&self) -> u64 {
        self.sum(|group| group.failed_dials)
    }

    /// Why the last dropped connection ended.
    pub fn last_drop(&self) -> Option<String> {
        self.groups.iter().rev().find_map(|group| Some(escaped(group.last_drop.as_ref()?).to_string()))
    }

    /// The messages of all modes together.
    pub fn counts(&self) -> Counts {
        self.modes().total()
    }

    /// The messages of one mode.
    pub fn counts_in(&self, mode: Mode) -> Counts {
        *self.modes().of(mode)
    }

    /// The latency at this quantile, from 0 to 1: 0.99 gives p99. `None` if there were no answers.
    pub fn latency(&self, share: f64) -> Option<Duration> {
        self.total_latency().quantile(share)
    }

    /// The longest time in which answers were outstanding and no client received anything, minus the
    /// round trip. A stall of under half a second counts as none.
    pub fn longest_stall(&self) -> Duration {
        Duration::try_from_secs_f64(self.stalls.longest).unwrap_or_default()
    }

    /// How many of the test's generators these results are not from.
    pub fn missing_generators(&self) -> usize {
        self.generators.saturating_sub(self.generator_indices.len())
    }

    pub(crate) fn mark_interrupted(self) -> Self {
        Self { interrupted: true, ..self }
    }

    pub(crate) fn end_search(self, cause: String) -> Self {
        Self { search_error: Some(cause), ..self }
    }

    /// Why the figures show the generator's limit and not the server's, if they do.
    pub fn generator_bottleneck(&self) -> Option<String> {
        let GeneratorLoad { lateness, busiest_shard, kernel_drops } = &self.generator_load;
        let reasons = [
            (lateness.quantile(0.99) > Some(MAX_LATENESS))
                .then(|| format!("bots woke up to {:.0} ms late", lateness.milliseconds(0.99))),
            (*busiest_shard > MAX_BUSY)
                .then(|| format!("a network thread was busy {:.0}% of the time", 100.0 * busiest_shard)),
            (*kernel_drops > 0).then(|| format!("its socket dropped {kernel_drops} datagrams")),
        ];
        Some(reasons.into_iter().flatten().collect::<Vec<_>>().join(", and "))
            .filter(|reasons| !reasons.is_empty())
    }

    fn check_mergeable(&self, other: &Self) -> Result<(), Error> {
        let is_as_long = self.seconds == other.seconds || self.interrupted || other.interrupted;
        let is_new = |group: &&GroupResults| self.groups.iter().all(|own| own.name != group.name);
        let new_thresholds = other.thresholds.iter().filter(|threshold| !self.thresholds.contains(threshold));
        if (&self.name, self.generators, self.peak) != (&other.name, other.generators, other.peak)
            || self.misbehaving.planned != other.misbehaving.planned
            || !is_as_long
        {
            Err(invalid(
                "these are the results of another test: its name, clients, length or generators differ",
            ))
        } else if let Some(index) =
            other.generator_indices.iter().find(|index| self.generator_indices.binary_search(index).is_ok())
        {
            Err(invalid(format_args!("generator {index} is there twice")))
        } else if self.groups.len() + other.groups.iter().filter(is_new).count() > MAX_GROUPS {
            Err(invalid(format_args!("a test has at most {MAX_GROUPS} groups")))
        } else if self.thresholds.len() + new_thresholds.count() > MAX_THRESHOLDS {
            Err(invalid(format_args!("a test has at most {MAX_THRESHOLDS} thresholds")))
        } else {
            Ok(())
        }
    }

    /// Adds the results of other generators of the same test. Counts and histograms add up exactly.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        self.check_mergeable(other)?;
        self.generator_indices.extend(&other.generator_indices);
        self.generator_indices.sort_unstable();
        (self.seconds, self.interrupted) =
            (self.seconds.max(other.seconds), self.interrupted || other.interrupted);
        for group in &other.groups {
            match self.groups.iter_mut().find(|own| own.name == group.name) {
                Some(own) => own.add(group),
                None => self.groups.push(group.clone()),
            }
        }
        self.timeline.add(&other.timeline);
        self.misbehaving.add(&other.misbehaving);
        self.generator_load.lateness.add(&other.generator_load.lateness);
        self.generator_load.busiest_shard =
            self.generator_load.busiest_shard.max(other.generator_load.busiest_shard);
        self.generator_load.kernel_drops =
            self.generator_load.kernel_drops.saturating_add(other.generator_load.kernel_drops);
        self.add_thresholds(&other.thresholds);
        (self.stalls, self.late_start) =
            (self.stalls.max(other.stalls), self.late_start.max(other.late_start));
        self.unanswered_close |= other.unanswered_close;
        self.search_error = self.search_error.take().or_else(|| other.search_error.clone());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report_of(index: usize, latencies: impl Iterator<Item = u64>) -> Report {
        let (mut group, mut timeline) = (GroupResults::new("<script>&\"\u{1b}\u{202e}"), Timeline::default());
        for micros in latencies {
            group.latency.record(Duration::from_micros(micros));
            let counts = group.modes.of(Mode::Reliable);
            *counts =
                counts.plus(Counts { offered: 1, sent: 1, expected: 1, received: 1, ..Counts::default() });
            timeline.at(Duration::from_secs(micros % 3)).latency.record(Duration::from_micros(micros));
        }
        let test = TestSummary::of_one_generator(5, Duration::from_secs(3));
        let test = TestSummary { name: "</title><img>", generator: index, generators: 2, ..test };
        Report { timeline, ..Report::new(test, Duration::from_secs(3), vec![group]) }
    }

    #[test]
    fn saved_results_of_two_generators_merge_exactly() {
        let latencies = || (0..5000u64).map(|number| number * number);
        let [mut first, second] = [0, 1].map(|index| {
            Report::from_json(&report_of(index, latencies().skip(index).step_by(2)).to_json()).unwrap()
        });
        first.merge(&second).unwrap();
        assert_eq!(first, Report { generator_indices: vec![0, 1], ..report_of(0, latencies()) });
        assert_eq!(first.clients(), 5);
        assert!(first.merge(&second).unwrap_err().to_string().contains("twice"));
    }

    #[test]
    fn names_stay_text() {
        let mut report = report_of(0, 1..9);
        report.groups.push(GroupResults::new("other"));
        let page = report.to_html(&[]);
        assert!(
            page.contains("&lt;script&gt;&amp;&quot;") && !page.contains("<script") && !page.contains("<img")
        );
        assert!(
            [page, report.to_string(), report.to_json()]
                .iter()
                .all(|text| !text.contains(['\u{1b}', '\u{202e}']))
        );
    }

    #[test]
    fn thresholds_compare_what_they_name() {
        let report = report_of(0, [1000, 2000, 90_000].into_iter());
        let are_met = ["p50<=2ms", "P99 < 80ms", "max>80ms", "loss<1%", "dropped==0", "achieved>=1"]
            .map(|text| text.parse::<Threshold>().unwrap().is_met(&report));
        assert_eq!(are_met, [true, false, true, true, true, true]);
        assert!(!"p99<1s".parse::<Threshold>().unwrap().is_met(&report_of(0, 0..0)), "there were no answers");
        assert!(
            ["p99<80", "p101<1s", "speed>1", "loss", "loss<5", "loss<1", "p0.99<1s"]
                .iter()
                .all(|text| text.parse::<Threshold>().is_err())
        );
    }
}
