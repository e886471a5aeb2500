//! The operations that a bot has started and not yet ended.

use std::collections::VecDeque;
use std::time::Duration;

use crate::report::{GroupResults, Outcome};

/// Something that a bot has [started](crate::Context::start), such as one login.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation(pub(crate) u64);

pub(super) struct OpenOperation {
    pub id: Operation,
    /// Its name's position among the group's operations. `None` if it began after the session's end.
    pub counted_as: Option<usize>,
    pub started_at: Duration,
    pub deadline: Duration,
}

impl OpenOperation {
    pub(super) fn record(&self, outcome: Outcome, results: &mut GroupResults, interval: usize) {
        if let Some(index) = self.counted_as {
            results.operations[index].record(outcome, interval);
        }
    }

    pub(super) fn timeout(&self) -> Outcome<'static> {
        Outcome::TimedOut(self.deadline - self.started_at)
    }
}

#[derive(Default)]
pub struct OpenOperations {
    /// In the order of their ids. Most end in that order too.
    pub(super) open: VecDeque<OpenOperation>,
    pub(super) last_id: u64,
    pub(super) counted: usize,
    /// No deadline is earlier. It is not moved when an operation ends, which saves a timer for each.
    pub check_at: Option<Duration>,
}

impl OpenOperations {
    /// Whether the report still waits for one of them.
    pub fn has_counted(&self) -> bool {
        self.counted > 0
    }

    /// Takes it out, if it is open and `now` is not past its deadline.
    pub(super) fn take(&mut self, id: Operation, now: Duration) -> Option<OpenOperation> {
        let index = self.open.binary_search_by_key(&id, |open| open.id).ok();
        let operation = self.open.remove(index.filter(|&index| now <= self.open[index].deadline)?)?;
        self.counted -= usize::from(operation.counted_as.is_some());
        Some(operation)
    }

    /// Those whose deadline has come. It sets [`check_at`](Self::check_at) for the others.
    pub fn expired(&mut self, now: Duration) -> Vec<Operation> {
        self.check_at = self.open.iter().map(|open| open.deadline).filter(|&deadline| deadline > now).min();
        self.open.iter().filter(|open| open.deadline <= now).map(|open| open.id).collect()
    }

    pub fn fail_all(&self, reason: &str, results: &mut GroupResults, interval: usize) {
        self.open.iter().for_each(|open| open.record(Outcome::Failed(reason), results, interval));
    }
}
