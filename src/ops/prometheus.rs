//! A host's metrics in Prometheus's text format.

use std::fmt::{self, Formatter};
use std::time::Duration;

use crate::base::{Counter, Resource, Shortage};
use crate::host::{Metrics, Monitor};

/// Counters that are one metric, with a label to tell them apart.
struct Family {
    name: &'static str,
    label: &'static str,
    help: &'static str,
    /// A member's label.
    label_of: fn(Counter) -> Option<&'static str>,
}

const FAMILIES: [Family; 3] = [
    Family {
        name: "dropped",
        label: "reason",
        help: "Datagrams dropped, by reason.",
        label_of: |counter| counter.name().strip_prefix("dropped_").filter(|_| !drops_messages(counter)),
    },
    Family {
        name: "dropped_messages",
        label: "reason",
        help: "Messages and fragments dropped, by reason.",
        label_of: |counter| counter.name().strip_prefix("dropped_").filter(|_| drops_messages(counter)),
    },
    Family {
        name: "receive_errors",
        label: "kind",
        help: "Receives that failed, by kind.",
        label_of: |counter| counter.name().strip_prefix("receive_errors_"),
    },
];

fn drops_messages(counter: Counter) -> bool {
    use Counter::*;
    let incoming = matches!(counter, DroppedNoRoom | DroppedStale | DroppedIncomplete);
    incoming || matches!(counter, DroppedSuperseded | DroppedExpired | DroppedBacklog | DroppedClosed)
}

/// Displays a host's current metrics in Prometheus's text format, for a game with an HTTP server
/// of its own.
#[derive(Debug, Clone, Copy)]
pub struct Prometheus<'a>(&'a Monitor);

impl<'a> Prometheus<'a> {
    /// The metrics are read each time that this is displayed.
    pub fn new(monitor: &'a Monitor) -> Self {
        Self(monitor)
    }
}

fn write_help(f: &mut Formatter<'_>, name: impl fmt::Display, kind: &str, help: &str) -> fmt::Result {
    writeln!(f, "# HELP tickwire_{name} {help}\n# TYPE tickwire_{name} {kind}")
}

/// A metric with one label.
fn labelled(
    f: &mut Formatter<'_>,
    (name, kind, help): (impl fmt::Display, &str, &str),
    label: &str,
    mut values: impl Iterator<Item = (impl fmt::Display, impl fmt::Display)>,
) -> fmt::Result {
    write_help(f, &name, kind, help)?;
    values.try_for_each(|(key, value)| writeln!(f, "tickwire_{name}{{{label}=\"{key}\"}} {value}"))
}

fn counters(f: &mut Formatter<'_>, metrics: &Metrics) -> fmt::Result {
    let is_plain = |counter: Counter| {
        !matches!(counter, Counter::BusyMicroseconds | Counter::Disconnects)
            && FAMILIES.iter().all(|family| (family.label_of)(counter).is_none())
    };
    for (counter, value) in metrics.counters().iter().filter(|&(counter, _)| is_plain(counter)) {
        write_help(f, format_args!("{}_total", counter.name()), "counter", counter.summary())?;
        writeln!(f, "tickwire_{}_total {value}", counter.name())?;
    }
    for Family { name, label, help, label_of } in FAMILIES {
        let members =
            metrics.counters().iter().filter_map(|(counter, value)| Some((label_of(counter)?, value)));
        labelled(f, (format_args!("{name}_total"), "counter", help), label, members)?;
    }
    labelled(
        f,
        ("disconnects_total", "counter", "Connections ended, by reason."),
        "reason",
        metrics.disconnects(),
    )
}

fn refusals(f: &mut Formatter<'_>, metrics: &Metrics) -> fmt::Result {
    write_help(f, "refused_total", "counter", "Sends that were answered with full, by what had run out.")?;
    Shortage::ALL.iter().try_for_each(|&shortage| {
        let (resource, setting, value) = (shortage.name(), shortage.setting(), metrics.refusals(shortage));
        writeln!(f, "tickwire_refused_total{{resource=\"{resource}\",setting=\"{setting}\"}} {value}")
    })
}

/// Of one shard, or of all.
fn histogram(
    f: &mut Formatter<'_>,
    (name, shard): (&str, Option<usize>),
    buckets: impl Iterator<Item = (Duration, u64)>,
    sum: Duration,
) -> fmt::Result {
    let label = fmt::from_fn(|f| shard.map_or(Ok(()), |shard| write!(f, "shard=\"{shard}\"")));
    let (mut total, (open, comma, close)) = (0, if shard.is_some() { ("{", ",", "}") } else { ("", "", "") });
    for (bound, count) in buckets {
        total += count;
        write!(f, "tickwire_{name}_bucket{{{label}{comma}le=")?;
        match bound {
            Duration::MAX => writeln!(f, "\"+Inf\"}} {total}")?,
            _ => writeln!(f, "\"{}\"}} {total}", bound.as_millis() as f64 / 1e3)?,
        }
    }
    writeln!(f, "tickwire_{name}_sum{open}{label}{close} {}", sum.as_secs_f64())?;
    writeln!(f, "tickwire_{name}_count{open}{label}{close} {total}")
}

fn shards(f: &mut Formatter<'_>, monitor: &Monitor) -> fmt::Result {
    let each = |value: fn(Metrics) -> f64| monitor.shards().map(value).enumerate();
    let busy = each(|metrics| metrics.counters().get(Counter::BusyMicroseconds) as f64 / 1e6);
    labelled(f, ("busy_seconds_total", "counter", "Time that a shard has spent working."), "shard", busy)?;
    let help = "The longest that a game thread has lately left a shard's events unread.";
    labelled(
        f,
        ("event_delay_seconds", "gauge", help),
        "shard",
        each(|metrics| metrics.event_delay().as_secs_f64()),
    )?;
    write_help(f, "loop_delay_seconds", "histogram", "How late the passes of a shard's event loop began.")?;
    for (shard, metrics) in monitor.shards().enumerate() {
        histogram(f, ("loop_delay_seconds", Some(shard)), metrics.loop_delays(), metrics.loop_delay_sum())?;
    }
    write_help(f, "fill_ratio", "gauge", "The share of a shard's slots, queue or pool that is in use.")?;
    for (shard, metrics) in monitor.shards().enumerate() {
        for &resource in Resource::ALL {
            let share = metrics.used(resource) as f64 / metrics.capacity(resource).max(1) as f64;
            writeln!(f, "tickwire_fill_ratio{{shard=\"{shard}\",resource=\"{}\"}} {share}", resource.name())?;
        }
    }
    Ok(())
}

impl fmt::Display for Prometheus<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let metrics = self.0.snapshot();
        write_help(f, "connections", "gauge", "Open connections.")?;
        writeln!(f, "tickwire_connections {}", metrics.used(Resource::Connections))?;
        write_help(
            f,
            "healthy",
            "gauge",
            "Whether every shard is making progress, and the game reads its events.",
        )?;
        writeln!(f, "tickwire_healthy {}", u8::from(self.0.is_healthy()))?;
        labelled(
            f,
            ("connection_verdicts", "gauge", "Open connections, by verdict."),
            "verdict",
            metrics.verdicts(),
        )?;
        counters(f, &metrics)?;
        refusals(f, &metrics)?;
        write_help(f, "round_trip_seconds", "histogram", "Round trips measured by acknowledged packets.")?;
        histogram(f, ("round_trip_seconds", None), metrics.round_trips(), metrics.round_trip_sum())?;
        shards(f, self.0)
    }
}
