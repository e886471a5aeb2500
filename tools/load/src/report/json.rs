//! A report as JSON, and the checks on one that is read back.

use std::fmt::{self, Write};
use std::fs::File;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::path::Path;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde_json::json;

use super::{FORMAT, Report, Stalls};
use crate::limits::{MAX_GENERATORS, MAX_RESULT_FILE, MAX_RESULT_STREAM};
use crate::{Error, invalid};

/// Reads a list, and stops at the first item past the limit.
pub(super) fn at_most<'de, const LIMIT: usize, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    struct List<const LIMIT: usize, T>(PhantomData<T>);

    impl<'de, const LIMIT: usize, T: Deserialize<'de>> Visitor<'de> for List<LIMIT, T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
            let mut items = Vec::new();
            while let Some(item) = list.next_element()? {
                if items.len() == LIMIT {
                    return Err(de::Error::custom(format_args!("a list is over its limit of {LIMIT} items")));
                }
                items.push(item);
            }
            Ok(items)
        }
    }

    deserializer.deserialize_seq(List::<LIMIT, T>(PhantomData))
}

#[derive(Deserialize)]
struct Saved<T> {
    detail: T,
}

#[derive(Deserialize)]
struct Version {
    format: u64,
}

fn foreign(cause: impl fmt::Display) -> Error {
    invalid(format_args!("not the output of `tickwire load --json`: {cause}"))
}

/// JSON lets direction characters, and some control characters, stand as they are.
fn escape_for_terminals(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if matches!(c, ' '..='~') {
            text.push(c);
        } else {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(text, "\\u{unit:04x}"));
        }
    }
    text
}

fn read_limited(path: &Path) -> io::Result<String> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let metadata = file.metadata()?;
    let (limit, kind) = if metadata.is_file() {
        (MAX_RESULT_FILE, "a file")
    } else {
        (MAX_RESULT_STREAM, "a pipe or a device")
    };
    if metadata.len() > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is over {} MiB, the limit for {kind}", limit >> 20)));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not text; save it as UTF-8"))
}

impl Report {
    /// One line of JSON: the totals, and under `detail` all that [`from_json`](Self::from_json) needs.
    pub fn to_json(&self) -> String {
        let (total, judgement) = (self.total(), self.judge());
        let (counts, [p50, p99, max]) =
            (total.modes.total(), [0.5, 0.99, 1.0].map(|share| total.latency.milliseconds(share)));
        let totals = json!({
            "verdict": judgement.verdict.to_string(), "failures": judgement.failures(),
            "scenario": self.name, "clients": self.clients(), "seconds": self.seconds,
            "connections": total.connections, "dropped_connections": total.dropped_connections,
            "offered": counts.offered, "sent": counts.sent, "expected": counts.expected,
            "received": counts.received, "received_bytes": counts.received_bytes,
            "late": counts.late, "unsolicited": counts.unsolicited, "lost": counts.lost,
            "unanswered": counts.unanswered, "unsent": counts.unsent, "superseded": counts.superseded,
            "duplicated": counts.duplicated, "misordered": counts.misordered, "corrupt": counts.corrupt,
            "latency_ms": {"p50": p50, "p99": p99, "max": max}, "modes": total.modes,
            "stall_ms": {"longest": (1e3 * self.stalls.longest).round(), "total": (1e3 * self.stalls.total).round()},
            "missing_generators": self.missing_generators(), "failed_dials": total.failed_dials,
            "interrupted": self.interrupted, "generator_bottleneck": self.generator_bottleneck(),
        });
        // The long part goes last, for people who read it.
        let totals = totals.to_string();
        escape_for_terminals(&format!("{},\"detail\":{}}}", &totals[..totals.len() - 1], json!(self)))
    }

    /// Reads what [`to_json`](Self::to_json) wrote. Other lines around it, as in a log, are skipped.
    /// The results of several generators, one on each line, are merged.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}');
        let cause = match serde_json::from_str::<Saved<Version>>(text) {
            Ok(_) => return Self::parse(text),
            Err(cause) => cause,
        };
        let lines = text.lines().filter(|line| line.contains("\"detail\"") && line.contains("\"format\""));
        let mut reports = lines.map(|line| Self::parse(line.trim_start_matches('\u{feff}')));
        let mut merged = reports.next().ok_or_else(|| foreign(cause))??;
        for report in reports {
            merged
                .merge(&report?)
                .map_err(|problem| invalid(format_args!("it holds several runs: {problem}")))?;
        }
        Ok(merged)
    }

    /// As [`from_json`](Self::from_json), for a file of up to 1 GiB or a pipe of up to 128 MiB.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let report = read_limited(path).map_err(invalid).and_then(|text| Self::from_json(&text));
        report.map_err(|problem| invalid(format_args!("{}: {problem}", path.display())))
    }

    fn parse(json: &str) -> Result<Self, Error> {
        let format = serde_json::from_str::<Saved<Version>>(json).map_err(foreign)?.detail.format;
        if format > FORMAT.into() {
            return Err(invalid(format_args!(
                "these results have format {format}; a newer tickwire reads them"
            )));
        }
        let mut report = serde_json::from_str::<Saved<Self>>(json).map_err(foreign)?.detail;
        report.check_consistency().map_err(foreign)?;
        if format == 1 {
            (report.format, report.stalls) = (FORMAT, report.stalls_in_timeline());
        }
        Ok(report)
    }

    fn check_consistency(&self) -> Result<(), &'static str> {
        let is_part = |part: &usize| *part < self.generators;
        if self.generators > MAX_GENERATORS
            || !self.parts.is_sorted_by(|one, next| one < next)
            || !self.parts.last().is_some_and(is_part)
        {
            Err("its generators do not add up")
        } else if self.seconds <= 0.0 {
            Err("it has no length")
        } else {
            Ok(())
        }
    }

    /// Format 1 has no stalls. They show as seconds in which nothing came, and as an answer that slow.
    fn stalls_in_timeline(&self) -> Stalls {
        let silences = self.timeline.0.split(|second| second.received > 0 || second.clients == 0);
        let seconds = silences.map(<[_]>::len).max().unwrap_or(0) as f64;
        let latency = self.total_latency();
        let longest = seconds.min((latency.milliseconds(1.0) - latency.milliseconds(0.0)) / 1e3);
        let longest = if longest < 1.0 { 0.0 } else { longest };
        Stalls { longest, total: longest }
    }
}
