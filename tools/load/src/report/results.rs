//! The [`Report`]: the results of one or more generators.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickwire::{Mode, escaped};

use super::bounded::at_most;
use super::counts::Counts;
use super::description::Description;
use super::generator_load::GeneratorLoad;
use super::group_results::GroupResults;
use super::margin::Margin;
use super::misbehaving::{MisbehavingCounts, MisbehavingResults};
use super::operation::OperationStats;
use super::search_results::SearchResults;
use super::selection::Selection;
use super::server_figures::ServerFigures;
use super::threshold::Threshold;
use super::timeline::{MessageInterval, Timeline};
use crate::limits::{MAX_COHORTS, MAX_GENERATORS, MAX_SERVERS, MAX_THRESHOLDS};
use crate::misbehavior::Misbehavior;

/// The version of the saved JSON. Format 1 has no thresholds, stalls, operations, description or count of
/// lost messages.
pub(super) const FORMAT: u32 = 2;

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
    pub description: Description,
}

#[cfg(test)]
impl TestSummary<'_> {
    pub fn of_one_generator(peak: usize, duration: Duration) -> Self {
        Self {
            name: "",
            generator: 0,
            generators: 1,
            peak,
            duration,
            thresholds: &[],
            description: Description::default(),
        }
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
    pub(super) peak: usize,
    pub(super) seconds: f64,
    pub(crate) interrupted: bool,
    /// A row for each group on each server.
    #[serde(deserialize_with = "at_most::<MAX_COHORTS, _, _>")]
    pub(super) groups: Vec<GroupResults>,
    /// By the second.
    pub(crate) timeline: Timeline<MessageInterval>,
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
    pub(crate) search_error: Option<String>,
    #[serde(default, skip_serializing_if = "MisbehavingResults::is_empty")]
    pub(crate) misbehaving: MisbehavingResults,
    #[serde(default)]
    pub(crate) description: Description,
    #[serde(default, deserialize_with = "at_most::<MAX_SERVERS, _, _>")]
    pub(crate) server_figures: Vec<ServerFigures>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) search: Option<SearchResults>,
    #[serde(skip)]
    pub(super) baseline: Option<Box<(Report, Margin)>>,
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
            description: test.description,
            server_figures: Vec::new(),
            search: None,
            baseline: None,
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

    pub(super) fn rows(&self) -> Selection<'_> {
        self.groups.iter().collect()
    }

    /// Each server's address and rows.
    pub(super) fn by_server(&self) -> Vec<(&str, Selection<'_>)> {
        let (rows, servers) = (self.rows(), self.description.servers.iter().enumerate());
        servers.map(|(index, address)| (address.as_str(), rows.filter(|row| row.server == index))).collect()
    }

    /// As [`by_server`](Self::by_server), and none if a lone server would only repeat the whole.
    pub(super) fn several_servers(&self) -> Vec<(&str, Selection<'_>)> {
        Some(self.by_server()).filter(|servers| servers.len() > 1).unwrap_or_default()
    }

    /// The names of its operations, of which the first is `connect`.
    pub fn operation_names(&self) -> Vec<&str> {
        self.rows().operation_names()
    }

    /// What became of an operation, named as in a [`Threshold`]: `login`, or `mobile.login` for one group's.
    pub fn operation(&self, name: &str) -> Option<OperationStats> {
        self.scopes_named(name).find_map(|scope| self.rows_in(&scope).operation(scope.operation?))
    }

    /// What happened to the clients that misbehaved in this way, if the test has any. No other figure of
    /// the report counts them.
    pub fn misbehaving(&self, kind: Misbehavior) -> Option<&MisbehavingCounts> {
        self.misbehaving.counts.get(&kind)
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
        self.rows().connections()
    }

    /// The connections that failed, or ended without the test closing them.
    pub fn dropped_connections(&self) -> u64 {
        self.rows().dropped_connections()
    }

    /// The dropped connections that failed during the handshake.
    pub fn failed_dials(&self) -> u64 {
        self.rows().sum(|group| group.failed_dials)
    }

    /// Why the last dropped connection ended.
    pub fn last_drop(&self) -> Option<String> {
        self.groups.iter().rev().find_map(|group| Some(escaped(group.last_drop.as_ref()?).to_string()))
    }

    /// The messages of all modes together.
    pub fn counts(&self) -> Counts {
        self.rows().counts()
    }

    /// The messages of one mode.
    pub fn counts_in(&self, mode: Mode) -> Counts {
        *self.rows().modes().of(mode)
    }

    /// The latency at this quantile, from 0 to 1: 0.99 gives p99. `None` if there were no answers.
    pub fn latency(&self, share: f64) -> Option<Duration> {
        self.rows().latency().quantile(share)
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

    /// Why the figures show the generator's limit and not the server's, if they do.
    pub fn generator_bottleneck(&self) -> Option<String> {
        self.generator_load.bottleneck()
    }
}
