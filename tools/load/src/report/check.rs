//! Measures a threshold on a report.

use super::operation::OperationStats;
use super::results::Report;
use super::scope::Scope;
use super::selection::Selection;
use super::threshold::{Metric, Threshold, Unit};
use crate::error::{Error, invalid};
use crate::spelling::suggestion;

/// The value of a threshold's metric.
struct Measured<'a> {
    value: f64,
    /// It is a timeout, so the real latency is longer by an unknown amount.
    is_timeout: bool,
    /// The operation that it is from, if the threshold holds for each.
    worst: Option<&'a str>,
}

impl From<f64> for Measured<'_> {
    fn from(value: f64) -> Self {
        Self { value, is_timeout: false, worst: None }
    }
}

impl Threshold {
    /// `None` if nothing in the report has its name and its metric.
    pub(super) fn scope_in<'a>(&self, report: &'a Report) -> Option<Scope<'a>> {
        let Some(name) = &self.scope else { return Some(Scope::default()) };
        report.scopes_named(name).find(|scope| self.metric.suits(scope.operation.is_some()))
    }

    /// Fails if it names nothing in a report that has every name of its test.
    pub(crate) fn check_name(&self, planned: &Report) -> Result<(), Error> {
        let (Some(name), None) = (&self.scope, self.scope_in(planned)) else { return Ok(()) };
        let reversed = name.rsplit('.').collect::<Vec<_>>().join(".");
        let problem = match planned.scopes_named(name).next() {
            Some(Scope { operation: Some(_), .. }) => {
                "an operation has latencies, count, failed and timed_out".into()
            }
            Some(_) => "`count` needs an operation".into(),
            None if planned.scopes_named(&reversed).next().is_some() => format!("write `{reversed}`"),
            None if planned.operation_names().len() == 1
                && name.split('.').all(|part| planned.scopes_named(part).next().is_none()) =>
            {
                format!(
                    "the test has no `{name}`, and no steps or `--bot` to give it operations; {}",
                    suggestion(name, &planned.scope_names())
                )
            }
            None => format!("the test has no `{name}`; {}", suggestion(name, &planned.scope_names())),
        };
        Err(invalid(format_args!("threshold `{self}`: {problem}")))
    }

    fn measure_operation<'a>(&self, stats: &OperationStats) -> Option<Measured<'a>> {
        let count = match self.metric {
            Metric::Latency(share) => {
                let value = stats.latency(share)?.as_secs_f64();
                return Some(Measured { value, is_timeout: stats.is_timeout_at(share), worst: None });
            }
            Metric::Failed => stats.failed(),
            Metric::TimedOut => stats.timed_out(),
            _ => return Some((stats.count() as f64).into()),
        };
        let share = stats.share(count)?;
        Some(if self.unit == Unit::Share { share } else { count as f64 }.into())
    }

    /// Pooling them would let a frequent operation hide the failures of a rare one.
    fn measure_worst_operation<'a>(&self, rows: &Selection<'a>) -> Option<Measured<'a>> {
        let reliable = rows.operations().into_iter().filter(|(_, stats)| !stats.is_unreliable);
        let measured = reliable.filter_map(|(name, stats)| {
            self.measure_operation(&stats)
                .map(|one| Measured { worst: (one.value > 0.0).then_some(name), ..one })
        });
        measured.max_by(|one, other| one.value.total_cmp(&other.value))
    }

    /// `None` if the run has nothing that the metric could be measured on.
    fn measure<'a>(&self, report: &'a Report) -> Option<Measured<'a>> {
        let scope = self.scope_in(report)?;
        let rows = report.rows_in(&scope);
        if let Some(name) = scope.operation {
            return self.measure_operation(&rows.operation(name)?);
        }
        let counts = rows.counts();
        let arrivals = counts.received.saturating_add(counts.corrupt);
        let (value, samples) = match self.metric {
            Metric::Failed | Metric::TimedOut | Metric::Count => return self.measure_worst_operation(&rows),
            Metric::Latency(share) => (rows.latency().quantile(share)?.as_secs_f64(), 1),
            Metric::Stall => (report.stalls.longest, report.connections()),
            Metric::Loss => (counts.loss(), counts.expected),
            Metric::Unsent => (counts.share(counts.unsent), counts.expected),
            Metric::Delivered => (counts.delivered(), counts.expected),
            Metric::Achieved => (counts.achieved(), counts.offered),
            Metric::Dropped => (rows.dropped_connections() as f64, u64::from(!rows.is_empty())),
            Metric::Unanswered => (counts.unanswered as f64, counts.expected),
            Metric::Duplicated => (counts.duplicated as f64, arrivals),
            Metric::Misordered => (counts.misordered as f64, arrivals),
            Metric::Corrupt => (counts.corrupt as f64, arrivals),
        };
        (samples > 0).then(|| value.into())
    }

    fn holds_for(&self, measured: &Measured) -> bool {
        let value = if measured.is_timeout { f64::INFINITY } else { measured.value };
        match self.comparison {
            "<=" => value <= self.limit,
            ">=" => value >= self.limit,
            "<" => value < self.limit,
            ">" => value > self.limit,
            _ => value == self.limit,
        }
    }

    /// The line that [`describe`](Self::describe) returns, and whether it is met.
    pub(super) fn check(&self, report: &Report) -> (String, bool) {
        let measured = self.measure(report);
        // The other generators may have the only clients of a group, and they have their share of a count.
        let needs_others = self.metric == Metric::Count || measured.is_none() && self.scope.is_some();
        if needs_others && report.missing_generators() > 0 {
            return (format!("left for the results of all generators: {self}"), true);
        }
        let Some(measured) = measured else { return (format!("missed: {self}, with no data"), false) };
        let (is_met, value) = (self.holds_for(&measured), measured.value);
        let value = match self.unit {
            Unit::Seconds if measured.is_timeout => format!("over {:.2} ms, the timeout", 1e3 * value),
            Unit::Seconds => format!("{:.2} ms", 1e3 * value),
            Unit::Share => format!("{:.2}%", 100.0 * value),
            Unit::Count => value.to_string(),
        };
        let worst = measured.worst.map_or(String::new(), |name| format!(" in `{}`", tickwire::escaped(name)));
        (format!("{}: {self}, at {value}{worst}", if is_met { "met" } else { "missed" }), is_met)
    }

    /// Whether the report meets it. A threshold with no data, such as `loss` when nothing was expected,
    /// is not met. A run that meets it may still have failed: see [`Report::verdict`].
    pub fn is_met(&self, report: &Report) -> bool {
        self.check(report).1
    }

    /// A line with the outcome and the measured value, such as `missed: p99<80ms, at 93.10 ms`.
    pub fn describe(&self, report: &Report) -> String {
        self.check(report).0
    }
}
