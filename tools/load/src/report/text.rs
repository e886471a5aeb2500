//! A report as lines for a terminal.

use std::fmt::{self, Formatter};

use tickwire::escaped;

use super::counts::Counts;
use super::histogram::DurationHistogram;
use super::misbehaving::MisbehavingCounts;
use super::operation::OperationStats;
use super::results::Report;
use super::selection::Selection;

fn latency(histogram: &DurationHistogram) -> String {
    match [0.5, 0.99, 1.0].map(|share| histogram.milliseconds(share)) {
        [Some(p50), Some(p99), Some(max)] => format!("p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms"),
        _ => "no answers".to_owned(),
    }
}

/// A name from outside, as the first column of a line.
fn label(name: &str, indent: usize) -> String {
    format!("\n{:indent$}{:<width$} ", "", escaped(name).to_string(), width = 23 - indent)
}

fn operation_line(f: &mut Formatter<'_>, label: &str, stats: &OperationStats) -> fmt::Result {
    write!(f, "{label}{:>9} {:>9}", stats.count(), stats.failed())?;
    [0.5, 0.99, 1.0]
        .into_iter()
        .try_for_each(|share| write!(f, " {:>9}", stats.describe_latency(share, 2)))?;
    if stats.failed() > 0 { write!(f, "  {}", escaped(stats.describe_reasons())) } else { Ok(()) }
}

fn faults(counts: &Counts) -> String {
    let Counts { duplicated, misordered, corrupt, .. } = counts;
    format!(
        "{:.2}% lost, {duplicated} duplicated, {misordered} misordered, {corrupt} corrupt",
        100.0 * counts.loss()
    )
}

impl Report {
    /// A warning if the figures show the generator's limit instead of the server's.
    pub(super) fn warning(&self) -> Option<String> {
        self.generator_bottleneck().map(|reasons| format!("The generator was the bottleneck: {reasons}. Add generators, or shards if a network thread or a socket is the limit."))
    }

    fn traffic(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.rows();
        let (counts, per_second) = (rows.counts(), |count: u64| count as f64 / self.seconds);
        write!(f, "\noffered      {} messages, {:.0}/s", counts.offered, per_second(counts.offered))?;
        write!(
            f,
            "\nsent         {} ({:.2}%), {:.0}/s",
            counts.sent,
            100.0 * counts.achieved(),
            per_second(counts.sent)
        )?;
        let received = match counts.expected {
            0 => counts.received.to_string(),
            expected => {
                format!("{} of {expected} expected", counts.received.saturating_sub(counts.unsolicited))
            }
        };
        let (rate, megabytes) = (per_second(counts.received), per_second(counts.received_bytes) / 1e6);
        write!(f, "\nreceived     {received}, {rate:.0}/s, {megabytes:.1} MB/s")?;
        let is_checked = |counts: &Counts| {
            counts.expected > 0 || counts.received > counts.unsolicited || counts.corrupt > 0
        };
        for (mode, counts) in rows.modes().used().filter(|(_, counts)| is_checked(counts)) {
            write!(f, "\n  {mode:<22}{}", faults(&counts))?;
        }
        let others = [
            ("late", counts.late, "came after the end, and count as received"),
            (
                "unsolicited",
                if counts.expected > 0 { counts.unsolicited } else { 0 },
                "came beside those expected",
            ),
            ("unsent", counts.unsent, "were due, and the server did not send them"),
            ("superseded", counts.superseded, "gave way to a newer one"),
        ];
        for (label, count, words) in others.into_iter().filter(|&(_, count, _)| count > 0) {
            write!(f, "\n{label:<13}{count} {words}")?;
        }
        if self.latency(1.0).is_some() {
            write!(f, "\nround trip   {}", latency(&rows.latency()))?;
        }
        self.parts().into_iter().filter(|(_, rows)| rows.counts().expected > 0).try_for_each(
            |(name, rows)| {
                let (label, loss) = (label(name, 2), 100.0 * rows.counts().loss());
                write!(f, "{label}{}, {loss:.2}% lost", latency(&rows.latency()))
            },
        )
    }

    /// The groups and then the servers, of each only if there are several.
    pub(super) fn parts(&self) -> Vec<(&str, Selection<'_>)> {
        [self.rows().several_groups(), self.several_servers()].concat()
    }

    fn operation_lines(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (operations, parts) = (self.rows().operations(), self.parts());
        if !operations.is_empty() {
            write!(f, "{}", label("operations", 0))?;
            write!(f, "{:>9} {:>9} {:>9} {:>9} {:>9}", "count", "failed", "p50 ms", "p99 ms", "max ms")?;
        }
        for (name, stats) in operations {
            operation_line(f, &label(name, 2), &stats)?;
            for (part, stats) in parts.iter().filter_map(|(part, rows)| Some((part, rows.operation(name)?))) {
                operation_line(f, &label(part, 4), &stats)?;
            }
        }
        Ok(())
    }

    /// A few words on each operation, for the log of a search.
    pub(crate) fn describe_operations(&self) -> Vec<String> {
        let describe = |(name, stats): (&str, OperationStats)| {
            let p99 =
                stats.latency.milliseconds(0.99).map_or(String::new(), |ms| format!(" p99 {ms:.1} ms,"));
            format!("{}{p99} {} of {} failed", escaped(name), stats.failed(), stats.count())
        };
        self.rows().operations().into_iter().map(describe).collect()
    }

    fn baseline_lines(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(comparison) = self.comparison() else { return Ok(()) };
        write!(f, "\nbaseline     then → now, with a margin of {}", comparison.margin)?;
        comparison.caveats.iter().try_for_each(|caveat| write!(f, "\n  {caveat}"))?;
        comparison.rows.iter().try_for_each(|(subject, changes)| {
            let changes = changes.each_ref().map(|change| format!("{} {change}", change.name));
            write!(f, "{}{}", label(subject, 2), changes.join(", "))
        })
    }

    /// Such as `192.0.2.1:7777 at 2030-01-01T12:00:00Z`. It may hold any character.
    pub(super) fn target_and_date(&self) -> Option<String> {
        Some(format!("{} at {}", self.description.servers.join(", "), self.description.started_at.as_ref()?))
    }

    fn misbehaving_lines(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.misbehaving.is_empty() {
            write!(f, "\nmisbehaving  not counted above")?;
        }
        for (kind, counts) in &self.misbehaving.counts {
            let MisbehavingCounts { clients, connected, closed, sent, received, .. } = counts;
            write!(f, "\n  {kind:<11}{clients} clients, {connected} connected, {closed} closed")?;
            if !counts.reasons.is_empty() {
                write!(f, " ({})", escaped(counts.describe_reasons()))?;
            }
            write!(f, "; {sent} messages sent, {received} received")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let seconds = (self.seconds * 100.0).round() / 100.0;
        write!(
            f,
            "clients      {} for {seconds} s; {} connections, {} dropped",
            self.clients(),
            self.connections(),
            self.dropped_connections()
        )?;
        if let Some(reason) = self.last_drop() {
            write!(f, " ({reason})")?;
        }
        let (redirects, failed) =
            (self.rows().sum(|row| row.redirects), self.rows().sum(|row| row.failed_redirects));
        if redirects > 0 || failed > 0 {
            write!(f, "\nredirects    {redirects} followed, {failed} failed")?;
        }
        if let Some(target) = self.target_and_date() {
            write!(f, "\ntest         {}, against {}", escaped(&self.name), escaped(target))?;
        }
        if let Some((_, seed)) = self.description.settings.iter().find(|(name, _)| name == "seed") {
            write!(f, ", seed {}", escaped(seed))?;
        }
        if self.counts() != Counts::default() {
            self.traffic(f)?;
        }
        if let Some(entities) = self.rows().entities() {
            let (updates, each) = (entities.updates, entities.bytes as f64 / entities.updates.max(1) as f64);
            write!(
                f,
                "\nentities     {:.0} in view; {updates} updates of {each:.2} B",
                entities.mean_in_view()
            )?;
        }
        self.operation_lines(f)?;
        if self.stalls.longest > 0.0 {
            write!(
                f,
                "\nstalls       {:.2} s at the longest, {:.2} s in all",
                self.stalls.longest, self.stalls.total
            )?;
        }
        self.misbehaving_lines(f)?;
        for figures in &self.server_figures {
            write!(f, "\nserver       {}: {}", escaped(&figures.address), escaped(figures.describe()))?;
        }
        if let Some(search) = &self.search {
            write!(f, "\nsearch       {}", search.describe())?;
        }
        self.baseline_lines(f)?;
        let evaluation = self.evaluate();
        if let Some(warning) = self.warning() {
            write!(f, "\n{warning}")?;
        }
        evaluation.thresholds.iter().try_for_each(|(line, _)| write!(f, "\n{line}"))?;
        write!(f, "\nverdict      {}", evaluation.verdict)?;
        evaluation.faults.iter().try_for_each(|fault| write!(f, "\n  {fault}"))
    }
}
