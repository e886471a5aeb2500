//! A report as lines for a terminal.

use std::fmt::{self, Formatter};

use super::{Counts, Report, Spread};
use crate::printable;

fn latency(spread: &Spread) -> String {
    let [p50, p99, max] = [0.5, 0.99, 1.0].map(|share| spread.milliseconds(share));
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
    /// What makes the figures less than the whole truth about the server.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let bottleneck = self.generator_bottleneck().map(|signs| format!("The generator was the bottleneck: {signs}. Give it more shards or machines, or fewer clients."));
        let missing = (self.missing_generators() > 0).then(|| {
            format!("These are the results of {} of {} generators.", self.parts.len(), self.generators)
        });
        bottleneck
            .into_iter()
            .chain(missing)
            .chain(self.interrupted.then(|| "The test ended early.".to_owned()))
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
        if total.latency.quantile(1.0).is_some() {
            write!(f, "\nround trip   {}", latency(&total.latency))?;
        }
        for group in self.groups.iter().filter(|_| self.groups.len() > 1) {
            write!(
                f,
                "\n  {:<22}{}, {:.2}% lost",
                printable(&group.name),
                latency(&group.latency),
                100.0 * group.modes.total().loss()
            )?;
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
        self.last_drop().iter().try_for_each(|reason| write!(f, " ({reason})"))?;
        if self.counts() != Counts::default() {
            self.traffic(f)?;
        }
        self.warnings().try_for_each(|warning| write!(f, "\n{warning}"))
    }
}
