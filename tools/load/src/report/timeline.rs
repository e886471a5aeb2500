//! Figures over time, in intervals of equal length.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bounded::at_most;
use super::counts::add_each;
use super::histogram::DurationHistogram;
use crate::limits::{MAX_INTERVALS, MAX_SECONDS};

/// How far back a timeline looks for intervals to compact. A generator that is behind fills in several.
const RECENT_INTERVALS: usize = 32;

/// What is counted in one interval.
pub trait Interval: Default {
    fn add(&mut self, other: &Self);

    fn latency_mut(&mut self) -> &mut DurationHistogram<2>;
}

/// The messages of one interval, and the most clients in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageInterval {
    pub clients: u64,
    pub offered: u64,
    pub sent: u64,
    pub received: u64,
    pub latency: DurationHistogram<2>,
}

impl MessageInterval {
    pub fn record_clients(&mut self, connected: usize) {
        self.clients = self.clients.max(connected as u64);
    }
}

impl Interval for MessageInterval {
    fn add(&mut self, other: &Self) {
        add_each(
            [&mut self.clients, &mut self.offered, &mut self.sent, &mut self.received],
            [other.clients, other.offered, other.sent, other.received],
        );
        self.latency.add(&other.latency);
    }

    fn latency_mut(&mut self) -> &mut DurationHistogram<2> {
        &mut self.latency
    }
}

/// The operations of one name that ended in one interval.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OperationInterval {
    pub count: u64,
    pub failed: u64,
    pub latency: DurationHistogram<2>,
}

impl Interval for OperationInterval {
    fn add(&mut self, other: &Self) {
        add_each([&mut self.count, &mut self.failed], [other.count, other.failed]);
        self.latency.add(&other.latency);
    }

    fn latency_mut(&mut self) -> &mut DurationHistogram<2> {
        &mut self.latency
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: DeserializeOwned"))]
pub struct Timeline<T>(#[serde(deserialize_with = "at_most::<MAX_SECONDS, _, _>")] pub Vec<T>);

impl<T: Interval> Timeline<T> {
    #[inline]
    pub fn at(&mut self, index: usize) -> &mut T {
        if index >= self.0.len() {
            self.grow_to(index);
        }
        &mut self.0[index]
    }

    /// The last interval may still get a late sample. Those before it are done, and give their memory back.
    #[cold]
    fn grow_to(&mut self, index: usize) {
        let done = self.0.iter_mut().rev().skip(1).take(RECENT_INTERVALS);
        done.for_each(|interval| interval.latency_mut().compact());
        self.0.resize_with(index + 1, T::default);
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().enumerate().for_each(|(index, other)| self.at(index).add(other));
    }

    pub fn sum<'a>(timelines: impl Iterator<Item = &'a Self>) -> Self
    where
        T: 'a,
    {
        let mut sum = Self(Vec::new());
        timelines.for_each(|timeline| sum.add(timeline));
        sum
    }
}

/// The seconds in an interval of a group's or an operation's timeline. A long test has longer intervals, since
/// it has many such timelines.
pub fn interval_of(test_length: Duration) -> u64 {
    test_length.as_secs().div_ceil(MAX_INTERVALS).max(1)
}
