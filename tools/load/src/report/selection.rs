//! Sums over a part of the results: a group, a server or the whole.

use std::collections::HashSet;

use super::counts::{Counts, ModeCounts};
use super::entities::EntityCounts;
use super::group_results::GroupResults;
use super::histogram::DurationHistogram;
use super::operation::{OperationResults, OperationStats};
use super::timeline::{MessageInterval, OperationInterval, Timeline};

/// Some rows of results.
#[derive(Clone)]
pub struct Selection<'a>(Vec<&'a GroupResults>);

/// Each name once, in the order in which they first come.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|&name| seen.insert(name)).collect()
}

impl<'a> FromIterator<&'a GroupResults> for Selection<'a> {
    fn from_iter<I: IntoIterator<Item = &'a GroupResults>>(rows: I) -> Self {
        Self(rows.into_iter().collect())
    }
}

impl<'a> Selection<'a> {
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = &'a GroupResults> {
        self.0.iter().copied()
    }

    pub fn filter(&self, keep: impl Fn(&GroupResults) -> bool) -> Self {
        self.rows().filter(|row| keep(row)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn by_group(&self) -> Vec<(&'a str, Self)> {
        let names = distinct(self.rows().map(|row| row.name.as_str()));
        names.into_iter().map(|name| (name, self.filter(|row| row.name == name))).collect()
    }

    /// As [`by_group`](Self::by_group), and none if a lone group would only repeat the whole.
    pub fn several_groups(&self) -> Vec<(&'a str, Self)> {
        Some(self.by_group()).filter(|groups| groups.len() > 1).unwrap_or_default()
    }

    pub fn sum(&self, count: impl Fn(&GroupResults) -> u64) -> u64 {
        self.rows().map(count).fold(0, u64::saturating_add)
    }

    pub fn connections(&self) -> u64 {
        self.sum(|row| row.connections)
    }

    pub fn dropped_connections(&self) -> u64 {
        self.sum(|row| row.dropped_connections)
    }

    pub fn modes(&self) -> ModeCounts {
        let mut modes = ModeCounts::default();
        self.rows().for_each(|row| modes.add(&row.modes));
        modes
    }

    /// `None` unless some of them keep replicas.
    pub fn entities(&self) -> Option<EntityCounts> {
        let mut sum = EntityCounts::default();
        self.0.iter().for_each(|row| sum.add(&row.entities));
        (!sum.is_empty()).then_some(sum)
    }

    pub fn counts(&self) -> Counts {
        self.modes().total()
    }

    pub fn latency(&self) -> DurationHistogram {
        DurationHistogram::sum(self.rows().map(|row| &row.latency))
    }

    pub fn timeline(&self) -> Timeline<MessageInterval> {
        Timeline::sum(self.rows().map(|row| &row.timeline))
    }

    pub fn operation_names(&self) -> Vec<&'a str> {
        distinct(self.rows().flat_map(|row| &row.operations).map(|operation| operation.name.as_str()))
    }

    pub fn operation_rows(&self, name: &str) -> impl Iterator<Item = &'a OperationResults> {
        self.rows().filter_map(move |row| row.operation(name))
    }

    /// `None` if no row has it.
    pub fn operation(&self, name: &str) -> Option<OperationStats> {
        let mut rows = self.operation_rows(name);
        let mut sum = rows.next()?.stats.clone();
        rows.for_each(|row| sum.add(&row.stats));
        Some(sum)
    }

    pub fn operations(&self) -> Vec<(&'a str, OperationStats)> {
        self.operation_names().into_iter().filter_map(|name| Some((name, self.operation(name)?))).collect()
    }

    pub fn operation_timeline(&self, name: &str) -> Timeline<OperationInterval> {
        Timeline::sum(self.operation_rows(name).map(|row| &row.timeline))
    }
}
