//! The limits that hold where no threshold takes their place.

use super::group_results::GroupResults;
use super::operation::CONNECT;
use super::results::Report;
use super::scope::Scope;
use super::selection::Selection;
use super::threshold::Metric;

/// A server that is silent for this many seconds has stalled.
const MAX_STALL: f64 = 1.0;
/// The share of the test that shorter stalls may take together.
const MAX_STALLED_SHARE: f64 = 0.25;
/// An unreliable operation is broken, and not just lossy, if most of them fail and more than this many.
const MIN_LOSSES: u64 = 10;
/// The share of its clients, its load or its time that a run may fall short by.
pub(super) const MAX_SHORTFALL: f64 = 0.1;

/// A threshold replaces its metric's limit only for the clients and the operation that it names.
struct DefaultLimits<'a> {
    report: &'a Report,
    replaced: Vec<(Metric, Scope<'a>)>,
}

impl<'a> DefaultLimits<'a> {
    fn is_replaced(&self, metric: Metric, row: &GroupResults, operation: Option<&str>) -> bool {
        // A threshold without an operation does not judge the unreliable ones.
        let is_general =
            operation.and_then(|name| row.operation(name)).is_none_or(|own| !own.is_unreliable());
        self.replaced.iter().any(|(own, scope)| {
            *own == metric
                && scope.covers(row)
                && (scope.operation.is_none() && is_general || scope.operation == operation)
        })
    }

    fn rows_under(&self, metric: Metric) -> Selection<'a> {
        self.report.rows().filter(|row| !self.is_replaced(metric, row, None))
    }

    /// A row's failures of an operation, less those that a threshold judges.
    fn failures(&self, row: &GroupResults, name: &str) -> u64 {
        let Some(stats) = row.operation(name).map(|operation| &operation.stats) else { return 0 };
        let is_loss = stats.is_unreliable && stats.failed() <= MIN_LOSSES.max(stats.count() / 2);
        if is_loss || self.is_replaced(Metric::Failed, row, Some(name)) {
            0
        } else if self.is_replaced(Metric::TimedOut, row, Some(name)) {
            stats.failed().saturating_sub(stats.timed_out())
        } else {
            stats.failed()
        }
    }

    fn dropped(&self) -> Option<String> {
        let dropped = self.rows_under(Metric::Dropped).sum(|row| {
            let failed = row.operation(CONNECT).map_or(0, |connect| connect.stats.failed());
            row.dropped_connections.saturating_sub(failed - self.failures(row, CONNECT))
        });
        (dropped > 0 && !self.report.has_lost_every_connection())
            .then(|| format!("{dropped} connection(s) failed or were dropped"))
    }

    fn failed_operations(&self) -> Vec<String> {
        let rows = self.report.rows();
        let describe = |name: &str| {
            let stats = rows.filter(|row| self.failures(row, name) > 0).operation(name)?;
            let count = rows.operation(name)?.count();
            let others =
                Some(rows.counts().unsolicited).filter(|&others| others > 0 && stats.timed_out() == count);
            let hint =
                others.map_or(String::new(), |others| format!(", while {others} other message(s) came"));
            Some(format!("{} of {count} `{name}` failed: {}{hint}", stats.failed(), stats.describe_reasons()))
        };
        rows.operation_names().into_iter().filter(|&name| name != CONNECT).filter_map(describe).collect()
    }

    /// A step that no client reaches has not been tested.
    fn unreached_operations(&self) -> impl Iterator<Item = String> {
        let is_judged = |name: &str| {
            self.replaced
                .iter()
                .any(|(metric, scope)| *metric == Metric::Count && scope.operation == Some(name))
        };
        let operations =
            self.report.rows().operations().into_iter().filter(|_| self.report.missing_generators() == 0);
        let unreached = operations
            .filter(move |(name, stats)| stats.count() == 0 && *name != CONNECT && !is_judged(name));
        unreached.map(|(name, _)| format!("no client got as far as `{name}`"))
    }

    fn message_faults(&self) -> impl Iterator<Item = String> {
        let of = |metric: Metric| self.rows_under(metric).counts();
        let counts = [
            (of(Metric::Unanswered).unanswered, "reliable message(s) were expected and never came"),
            (of(Metric::Duplicated).duplicated, "message(s) came twice"),
            (of(Metric::Misordered).misordered, "message(s) came out of order"),
            (of(Metric::Corrupt).corrupt, "message(s) were corrupt, or not what the scenario expects"),
        ];
        counts.into_iter().filter(|&(count, _)| count > 0).map(|(count, words)| format!("{count} {words}"))
    }

    fn stall(&self) -> Option<String> {
        let (longest, total) = (self.report.stalls.longest, self.report.stalls.total);
        let is_over = longest >= MAX_STALL || total >= MAX_STALL.max(MAX_STALLED_SHARE * self.report.seconds);
        (is_over && self.replaced.iter().all(|(metric, _)| *metric != Metric::Stall))
            .then(|| format!("no answer came for {longest:.1} s at a time, and {total:.1} s in all"))
    }

    fn unsent(&self) -> Option<String> {
        let counts = self.rows_under(Metric::Unsent).counts();
        let share = Some(counts.share(counts.unsent)).filter(|&share| self.report.is_shortfall(share))?;
        Some(format!("the server did not send {:.1}% of what was due", 100.0 * share))
    }

    fn achieved(&self) -> Option<String> {
        let rows = self.rows_under(Metric::Achieved);
        let (share, refusal) = (rows.counts().achieved(), rows.rows().find_map(|row| row.refusal.as_ref()));
        let reason = refusal.map_or(String::new(), |reason| format!(": {reason}"));
        self.report
            .is_shortfall(1.0 - share)
            .then(|| format!("only {:.1}% of the offered load was sent{reason}", 100.0 * share))
    }
}

impl Report {
    /// Whether a missing share is large enough to fail the run: over 10%, and at least a second's worth.
    pub(super) fn is_shortfall(&self, share: f64) -> bool {
        share > MAX_SHORTFALL && share * self.seconds >= MAX_STALL
    }

    /// The figures that are past their default limits.
    pub(super) fn limit_violations(&self) -> Vec<String> {
        let scoped = self.thresholds.iter().filter_map(|one| Some((one.metric, one.scope_in(self)?)));
        let limits = DefaultLimits { report: self, replaced: scoped.collect() };
        let faults = limits
            .dropped()
            .into_iter()
            .chain(limits.failed_operations())
            .chain(limits.unreached_operations())
            .chain(limits.message_faults());
        faults.chain(limits.stall()).chain(limits.unsent()).chain(limits.achieved()).collect()
    }
}
