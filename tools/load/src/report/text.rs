//! A report as lines for a terminal.

use std::fmt::{self, Formatter};

use tickwire::escaped;

use super::counts::Counts;
use super::histogram::DurationHistogram;
use super::misbehaving::MisbehavingCounts;
use super::results::Report;

fn latency(histogram: &DurationHistogram) -> String {
    if histogram.quantile(1.0).is_none() {
        return "no answers".to_owned();
    }
    let [p50, p99, max] = [0.5, 0.99, 1.0].map(|share| histogram.milliseconds(share));
    format!("p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms")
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
        self.generator_bottleneck().map(|reasons| format!("The generator was the bottleneck: {reasons}. Give it more shards or machines, or fewer clients."))
    }

    fn traffic(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let total = self.total();
        let (counts, per_second) = (total.modes.total(), |count: u64| count as f64 / self.seconds);
        write!(f, "\noffered      {} messages, {:.0}/s", counts.offered, per_second(counts.offered))?;
        write!(
            f,
            "\nsent         {} ({:.2}%), {:.0}/s",
            counts.sent,
            100.0 * counts.achieved(),
            per_second(counts.sent)
        )?;
        write!(
            f,
            "\nreceived     {} of {} expected, {:.0}/s, {:.1} MB/s",
            counts.received,
            counts.expected,
            per_second(counts.received),
            per_second(counts.received_bytes) / 1e6
        )?;
        for (mode, counts) in total
            .modes
            .used()
            .filter(|(_, counts)| counts.expected > 0 || counts.received > 0 || counts.corrupt > 0)
        {
            write!(f, "\n  {mode:<22}{}", faults(&counts))?;
        }
        let others = [
            ("late", counts.late, "came after the end, and count as received"),
            ("unsolicited", counts.unsolicited, "came beside those expected"),
            ("unsent", counts.unsent, "were due, and the server did not send them"),
            ("superseded", counts.superseded, "gave way to a newer one"),
        ];
        for (label, count, words) in others.into_iter().filter(|&(_, count, _)| count > 0) {
            write!(f, "\n{label:<13}{count} {words}")?;
        }
        if total.latency.quantile(1.0).is_some() {
            write!(f, "\nround trip   {}", latency(&total.latency))?;
        }
        for group in self.groups.iter().filter(|_| self.groups.len() > 1) {
            write!(
                f,
                "\n  {:<22}{}, {:.2}% lost",
                escaped(&group.name).to_string(),
                latency(&group.latency),
                100.0 * group.modes.total().loss()
            )?;
        }
        Ok(())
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
        if self.counts() != Counts::default() {
            self.traffic(f)?;
        }
        if self.stalls.longest > 0.0 {
            write!(
                f,
                "\nstalls       {:.2} s at the longest, {:.2} s in all",
                self.stalls.longest, self.stalls.total
            )?;
        }
        self.misbehaving_lines(f)?;
        let evaluation = self.evaluate();
        if let Some(warning) = self.warning() {
            write!(f, "\n{warning}")?;
        }
        evaluation.thresholds.iter().try_for_each(|(line, _)| write!(f, "\n{line}"))?;
        write!(f, "\nverdict      {}", evaluation.verdict)?;
        evaluation.faults.iter().try_for_each(|fault| write!(f, "\n  {fault}"))
    }
}
