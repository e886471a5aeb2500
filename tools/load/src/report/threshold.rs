//! Conditions that a report passes or fails.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tickwire::escaped;
use tickwire::settings::parse_duration;

use crate::error::{Error, invalid};
use crate::units;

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
    pub(super) comparison: &'static str,
    pub(super) limit: f64,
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
            Metric::Latency(_) | Metric::Stall => parse_duration(limit).map(|span| span.as_secs_f64()),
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
