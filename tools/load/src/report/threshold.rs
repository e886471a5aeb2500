//! Conditions that a report passes or fails, and how they are written.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tickwire::escaped;
use tickwire::settings::parse_duration;

use crate::error::{Error, invalid};
use crate::limits::MAX_THRESHOLD_LEN;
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
    Failed,
    TimedOut,
    Count,
}

const METRICS: [(&str, Metric); 14] = [
    ("max", Metric::Latency(1.0)),
    ("stall", Metric::Stall),
    ("loss", Metric::Loss),
    ("unsent", Metric::Unsent),
    ("delivered", Metric::Delivered),
    ("achieved", Metric::Achieved),
    ("dropped", Metric::Dropped),
    ("unanswered", Metric::Unanswered),
    ("duplicated", Metric::Duplicated),
    ("misordered", Metric::Misordered),
    ("corrupt", Metric::Corrupt),
    ("failed", Metric::Failed),
    ("timed_out", Metric::TimedOut),
    ("count", Metric::Count),
];

impl Metric {
    /// `None` if the name is no metric's, and an error if it is a wrong percentile.
    fn named(name: &str) -> Option<Result<Self, &'static str>> {
        let name = name.trim().to_ascii_lowercase().replace('-', "_");
        if let Some(&(_, metric)) = METRICS.iter().find(|(known, _)| *known == name) {
            return Some(Ok(metric));
        }
        Some(match name.strip_prefix('p')?.parse::<f64>().ok()? {
            percentile if percentile == 0.0 || (1.0..=100.0).contains(&percentile) => {
                Ok(Self::Latency(percentile / 100.0))
            }
            _ => Err("a percentile is out of 100, as in p99"),
        })
    }

    /// Whether it can be measured on an operation, or else on clients and their messages.
    pub fn suits(self, is_operation: bool) -> bool {
        match self {
            Self::Latency(_) | Self::Failed | Self::TimedOut => true,
            Self::Count => is_operation,
            _ => !is_operation,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Seconds,
    Share,
    Count,
}

/// A condition such as `p99<80ms`, `login.failed<1%` or `mobile.login.p99<2s`.
///
/// The metrics of messages are `max` and any percentile of the latency; the longest `stall`; the shares `loss`,
/// `unsent`, `delivered` and `achieved`; and the counts `dropped`, `unanswered`, `duplicated`, `misordered` and
/// `corrupt`. Those of an operation are its latencies, `count`, and `failed` and `timed_out` as a count or a share.
///
/// Before the metric may stand an operation, a group or a server, or one of the last two and an operation.
/// Without an operation, `failed` and `timed_out` are those of the worst one that is not unreliable.
#[derive(Debug, Clone, PartialEq)]
pub struct Threshold {
    text: String,
    /// The name before the metric.
    pub(super) scope: Option<String>,
    pub(super) metric: Metric,
    pub(super) comparison: &'static str,
    pub(super) limit: f64,
    pub(super) unit: Unit,
}

/// Splits at the last comparison, since a name may have such a sign in it.
fn split_comparison(text: &str) -> Option<(&str, &'static str, &str)> {
    let (name, limit) = text.split_at(text.rfind(['<', '>', '='])? + 1);
    let split = |comparison: &'static str| Some((name.strip_suffix(comparison)?, comparison, limit));
    ["<=", ">=", "==", "<", ">"].into_iter().find_map(split)
}

/// Both a name and a percentile may have a dot in them, so the metric is the longest ending that is one.
fn split_metric(name: &str) -> Result<(Option<&str>, Metric), String> {
    let scoped = name.match_indices('.').map(|(dot, _)| (Some(name[..dot].trim()), &name[dot + 1..]));
    let found = std::iter::once((None, name))
        .chain(scoped)
        .find_map(|(scope, metric)| Some((scope, Metric::named(metric)?)));
    let unknown =
        || format!("the metrics are p50, p99 and so on, {}", METRICS.map(|(name, _)| name).join(", "));
    let (scope, metric) = found.ok_or_else(unknown)?;
    match (scope, metric?) {
        (Some(""), _) => Err("a name is missing before the dot".to_owned()),
        (Some(_), Metric::Stall) => Err("a stall is one of the whole test, so it takes no name".to_owned()),
        (None, Metric::Count) => Err("`count` needs an operation, as in login.count".to_owned()),
        found => Ok(found),
    }
}

fn parse_limit(metric: Metric, text: &str) -> Result<(f64, Unit), &'static str> {
    let share = || units::share(text).map(|share| (share, Unit::Share));
    let count = text.trim().parse::<u64>().map(|count| (count as f64, Unit::Count));
    match metric {
        Metric::Latency(_) | Metric::Stall => {
            parse_duration(text).map(|span| (span.as_secs_f64(), Unit::Seconds))
        }
        // Read as 100%, this would let every run pass.
        Metric::Loss | Metric::Unsent if text.trim() == "1" => Err("a bare 1 is ambiguous; write 1% or 100%"),
        Metric::Loss | Metric::Unsent | Metric::Delivered | Metric::Achieved => share(),
        Metric::Failed | Metric::TimedOut => count.or_else(|_| share()),
        _ => count.map_err(|_| "expected a whole number"),
    }
}

impl FromStr for Threshold {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_THRESHOLD_LEN {
            return Err(invalid(format_args!("a threshold has at most {MAX_THRESHOLD_LEN} bytes")));
        }
        let wrong = |problem: &str| invalid(format_args!("threshold `{text}`: {problem}"));
        let (name, comparison, limit) =
            split_comparison(text).ok_or_else(|| wrong("expected one like p99<80ms or dropped==0"))?;
        let (scope, metric) = split_metric(name).map_err(|problem| wrong(&problem))?;
        let (limit, unit) = parse_limit(metric, limit).map_err(wrong)?;
        Ok(Self {
            text: text.trim().to_owned(),
            scope: scope.map(str::to_owned),
            metric,
            comparison,
            limit,
            unit,
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_dots_spaces_and_signs() {
        let cases = [
            ("P99.9 < 80ms", None, Metric::Latency(99.9 / 100.0), Unit::Seconds),
            ("on a train.login.p50<=1s", Some("on a train.login"), Metric::Latency(0.5), Unit::Seconds),
            ("192.0.2.1:7777.loss<3%", Some("192.0.2.1:7777"), Metric::Loss, Unit::Share),
            ("<b>.Timed-Out==0", Some("<b>"), Metric::TimedOut, Unit::Count),
            ("p2.failed<0.01", Some("p2"), Metric::Failed, Unit::Share),
            ("failed<1", None, Metric::Failed, Unit::Count),
        ];
        for (text, scope, metric, unit) in cases {
            let threshold: Threshold = text.parse().unwrap();
            assert_eq!((threshold.scope.as_deref(), threshold.metric, threshold.unit), (scope, metric, unit));
        }
    }

    #[test]
    fn what_is_ambiguous_or_cannot_be_measured_is_refused() {
        let texts =
            "p99<80 p101<1s speed>1 loss loss<5 loss<1 p0.99<1s a.p0.99<1s .p99<1s a.stall<1s count>1 max=1s";
        texts.split(' ').for_each(|text| assert!(text.parse::<Threshold>().is_err(), "{text}"));
    }
}
