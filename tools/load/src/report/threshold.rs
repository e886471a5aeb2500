//! Conditions that a report passes or fails.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tickwire::escaped;

use super::{Report, Spread};
use crate::{Error, invalid, units};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Metric {
    Latency(f64),
    Stall,
    Loss,
    Unsent,
    Delivered,
    Achieved,
    Dropped,
    Unanswered,
    Duplicated,
    Misordered,
    Corrupt,
}

/// A condition such as `p99<80ms`, `loss<1%` or `dropped==0`.
///
/// The metrics are `max` and any percentile of the latency; the longest `stall`; the shares `loss`,
/// `unsent`, `delivered` and `achieved`; and the counts `dropped`, `unanswered`, `duplicated`,
/// `misordered` and `corrupt`.
#[derive(Debug, Clone, PartialEq)]
pub struct Threshold {
    text: String,
    pub(super) metric: Metric,
    comparison: &'static str,
    limit: f64,
}

impl FromStr for Threshold {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = |problem: &str| invalid(format_args!("threshold `{text}`: {problem}"));
        let split = |comparison: &'static str| {
            text.split_once(comparison).map(|(name, limit)| (name, comparison, limit))
        };
        let (name, comparison, limit) = ["<=", ">=", "==", "<", ">"]
            .into_iter()
            .find_map(split)
            .ok_or_else(|| wrong("expected one like p99<80ms"))?;
        let metric = match &*name.trim().to_ascii_lowercase() {
            "max" => Metric::Latency(1.0),
            "stall" => Metric::Stall,
            "unsent" => Metric::Unsent,
            "unanswered" => Metric::Unanswered,
            "loss" => Metric::Loss,
            "delivered" => Metric::Delivered,
            "achieved" => Metric::Achieved,
            "dropped" => Metric::Dropped,
            "duplicated" => Metric::Duplicated,
            "misordered" => Metric::Misordered,
            "corrupt" => Metric::Corrupt,
            name => match name.strip_prefix('p').and_then(|number| number.parse::<f64>().ok()) {
                Some(fraction) if fraction > 0.0 && fraction < 1.0 => {
                    return Err(wrong("a percentile is out of 100, as in p99"));
                }
                Some(percentile @ 0.0..=100.0) => Metric::Latency(percentile / 100.0),
                _ => {
                    return Err(wrong(
                        "the metrics are p50, p99 and so on, max, stall, loss, unsent, delivered, achieved, dropped, unanswered, duplicated, misordered and corrupt",
                    ));
                }
            },
        };
        let limit = match metric {
            Metric::Latency(_) | Metric::Stall => units::duration(limit).map(|span| span.as_secs_f64()),
            // Read as 100%, this would let every run pass.
            Metric::Loss | Metric::Unsent if limit.trim() == "1" => {
                Err("a bare 1 is ambiguous; write 1% or 100%")
            }
            Metric::Loss | Metric::Unsent | Metric::Delivered | Metric::Achieved => units::share(limit),
            _ => limit.trim().parse::<u64>().map(|count| count as f64).map_err(|_| "expected a whole number"),
        };
        Ok(Self { text: text.trim().to_owned(), metric, comparison, limit: limit.map_err(wrong)? })
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", escaped(&self.text))
    }
}

impl Serialize for Threshold {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Threshold {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl Threshold {
    /// `None` if the run has nothing that the metric could be measured on.
    fn value(&self, report: &Report, latency: &Spread) -> Option<f64> {
        let counts = report.counts();
        let arrivals = counts.received.saturating_add(counts.corrupt);
        let (value, samples) = match self.metric {
            Metric::Latency(share) => return Some(latency.quantile(share)?.as_secs_f64()),
            Metric::Stall => (report.stalls.longest, report.connections()),
            Metric::Loss => (counts.loss(), counts.expected),
            Metric::Unsent => (counts.share(counts.unsent), counts.expected),
            Metric::Delivered => (counts.delivered(), counts.expected),
            Metric::Achieved => (counts.achieved(), counts.offered),
            Metric::Dropped => return Some(report.dropped_connections() as f64),
            Metric::Unanswered => (counts.unanswered as f64, counts.expected),
            Metric::Duplicated => (counts.duplicated as f64, arrivals),
            Metric::Misordered => (counts.misordered as f64, arrivals),
            Metric::Corrupt => (counts.corrupt as f64, arrivals),
        };
        (samples > 0).then_some(value)
    }

    /// Its line, and whether it is met. `latency` is that of all the report's groups.
    pub(super) fn check(&self, report: &Report, latency: &Spread) -> (String, bool) {
        let Some(value) = self.value(report, latency) else {
            return (format!("missed: {self}, with no data"), false);
        };
        let is_met = match self.comparison {
            "<=" => value <= self.limit,
            ">=" => value >= self.limit,
            "<" => value < self.limit,
            ">" => value > self.limit,
            _ => value == self.limit,
        };
        let value = match self.metric {
            Metric::Latency(_) | Metric::Stall => format!("{:.2} ms", 1e3 * value),
            Metric::Loss | Metric::Unsent | Metric::Delivered | Metric::Achieved => {
                format!("{:.2}%", 100.0 * value)
            }
            _ => value.to_string(),
        };
        (format!("{}: {self}, at {value}", if is_met { "met" } else { "missed" }), is_met)
    }

    /// One with no data, such as `loss` when nothing was expected, is not met. A run that meets it
    /// may still have failed: see [`Report::verdict`].
    pub fn is_met(&self, report: &Report) -> bool {
        self.check(report, &report.total_latency()).1
    }

    /// Such as `missed: p99<80ms, at 93.10 ms`.
    pub fn verdict(&self, report: &Report) -> String {
        self.check(report, &report.total_latency()).0
    }
}
