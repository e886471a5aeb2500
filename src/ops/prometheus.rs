//! A host's metrics in Prometheus's text format.

use std::fmt::{self, Formatter};
use std::time::Duration;

use crate::base::{Counter, Resource, Shortage};
use crate::host::{Metrics, Monitor};

/// Counters whose names start alike are one metric. Each of these has that start, its label and its help.
const FAMILIES: [(&str, &str, &str); 2] = [
    ("dropped", "reason", "Datagrams and messages dropped, by reason."),
    ("receive_errors", "kind", "Receives that failed, by kind."),
];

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

fn counters(f: &mut Formatter<'_>, metrics: &Metrics) -> fmt::Result {
    let is_plain = |counter: Counter| {
        counter != Counter::BusyMicroseconds
            && !FAMILIES.iter().any(|(family, ..)| label_in(family, counter).is_some())
    };
    for (counter, value) in metrics.counters().iter().filter(|&(counter, _)| is_plain(counter)) {
        write_help(f, format_args!("{}_total", counter.name()), "counter", counter.summary())?;
        writeln!(f, "tickwire_{}_total {value}", counter.name())?;
    }
    for (family, label, help) in FAMILIES {
        write_help(f, format_args!("{family}_total"), "counter", help)?;
        for (counter, value) in metrics.counters().iter() {
            if let Some(name) = label_in(family, counter) {
                writeln!(f, "tickwire_{family}_total{{{label}=\"{name}\"}} {value}")?;
            }
        }
    }
    Ok(())
}

fn label_in(family: &str, counter: Counter) -> Option<&'static str> {
    counter.name().strip_prefix(family)?.strip_prefix('_')
}

fn refusals(f: &mut Formatter<'_>, metrics: &Metrics) -> fmt::Result {
    write_help(f, "refused_total", "counter", "Sends that were answered with full, by what had run out.")?;
    Shortage::ALL.iter().try_for_each(|&shortage| {
        let (resource, setting, value) = (shortage.name(), shortage.setting(), metrics.refusals(shortage));
        writeln!(f, "tickwire_refused_total{{resource=\"{resource}\",setting=\"{setting}\"}} {value}")
    })
}

fn round_trips(f: &mut Formatter<'_>, metrics: &Metrics) -> fmt::Result {
    write_help(f, "round_trip_seconds", "histogram", "Round trips measured by acknowledged packets.")?;
    let mut total = 0;
    for (bound, count) in metrics.round_trips() {
        total += count;
        match bound {
            Duration::MAX => writeln!(f, "tickwire_round_trip_seconds_bucket{{le=\"+Inf\"}} {total}")?,
            _ => writeln!(
                f,
                "tickwire_round_trip_seconds_bucket{{le=\"{}\"}} {total}",
                bound.as_millis() as f64 / 1e3
            )?,
        }
    }
    writeln!(f, "tickwire_round_trip_seconds_sum {}", metrics.round_trip_sum().as_secs_f64())?;
    writeln!(f, "tickwire_round_trip_seconds_count {total}")
}

fn shards(f: &mut Formatter<'_>, monitor: &Monitor) -> fmt::Result {
    write_help(f, "busy_seconds_total", "counter", "Time that a shard has spent working.")?;
    for (shard, metrics) in monitor.shards().enumerate() {
        let seconds = metrics.counters().get(Counter::BusyMicroseconds) as f64 / 1e6;
        writeln!(f, "tickwire_busy_seconds_total{{shard=\"{shard}\"}} {seconds}")?;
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
        counters(f, &metrics)?;
        refusals(f, &metrics)?;
        round_trips(f, &metrics)?;
        shards(f, self.0)
    }
}
