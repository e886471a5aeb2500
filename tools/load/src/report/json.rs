//! A report as JSON, and the checks on one that is read back.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::json;
use tickwire::settings::escape_controls;

use super::results::{FORMAT, Report, Stalls};
use crate::error::{Error, invalid};
use crate::limits::{MAX_GENERATORS, MAX_RESULT_FILE, MAX_RESULT_PIPE};

#[derive(Deserialize)]
struct Saved<T> {
    detail: T,
}

#[derive(Deserialize)]
struct Version {
    format: u64,
}

fn not_a_report(cause: impl fmt::Display) -> Error {
    invalid(format_args!("not the output of `tickwire load --json`: {cause}"))
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let metadata = file.metadata()?;
    let (limit, kind) = if metadata.is_file() {
        (MAX_RESULT_FILE, "a file")
    } else {
        (MAX_RESULT_PIPE, "a pipe or a device")
    };
    if metadata.len() > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is over {} MiB, the limit for {kind}", limit >> 20)));
    }
    Ok(bytes)
}

impl Report {
    /// One line of JSON: the totals, and under `detail` all that [`from_json`](Self::from_json) needs.
    pub fn to_json(&self) -> String {
        let (total, evaluation) = (self.total(), self.evaluate());
        let (counts, [p50, p99, max]) =
            (total.modes.total(), [0.5, 0.99, 1.0].map(|share| total.latency.milliseconds(share)));
        let mut totals = json!({
            "verdict": evaluation.verdict.to_string(), "failures": evaluation.failures(),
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
        if !self.misbehaving.is_empty() {
            totals["misbehaving"] = json!(self.misbehaving.counts);
        }
        // `detail` is long, so it goes last, where it does not hide the totals from a reader.
        let totals = totals.to_string();
        escape_controls(&format!("{},\"detail\":{}}}", &totals[..totals.len() - 1], json!(self)))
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
        let mut merged = reports.next().ok_or_else(|| not_a_report(cause))??;
        for report in reports {
            merged
                .merge(&report?)
                .map_err(|problem| invalid(format_args!("it holds several runs: {problem}")))?;
        }
        Ok(merged)
    }

    /// As [`from_json`](Self::from_json), for a file of up to 1 GiB or a pipe of up to 128 MiB.
    /// It reads UTF-8, and UTF-16 with a byte order mark, which PowerShell's `>` writes.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let report =
            read_limited(path).map_err(invalid).and_then(|bytes| match encoding_rs::UTF_8.decode(&bytes) {
                (text, _, false) => Self::from_json(&text),
                _ => Err(invalid("it is not text; save it as UTF-8")),
            });
        report.map_err(|problem| invalid(format_args!("{}: {problem}", path.display())))
    }

    fn parse(json: &str) -> Result<Self, Error> {
        let format = serde_json::from_str::<Saved<Version>>(json).map_err(not_a_report)?.detail.format;
        if format > FORMAT.into() {
            return Err(invalid(format_args!(
                "these results have format {format}; a newer tickwire reads them"
            )));
        }
        let mut report = serde_json::from_str::<Saved<Self>>(json).map_err(not_a_report)?.detail;
        report.check_consistency().map_err(not_a_report)?;
        if format == 1 {
            (report.format, report.stalls) = (FORMAT, report.stalls_in_timeline());
        }
        Ok(report)
    }

    fn check_consistency(&self) -> Result<(), &'static str> {
        let is_generator = |index: &usize| *index < self.generators;
        if self.generators > MAX_GENERATORS
            || !self.generator_indices.is_sorted_by(|one, next| one < next)
            || !self.generator_indices.last().is_some_and(is_generator)
        {
            Err("its generators do not add up")
        } else if self.seconds <= 0.0 {
            Err("it has no length")
        } else {
            Ok(())
        }
    }

    /// Estimates the stalls of a format 1 report, which does not record them. A stall shows as a run of
    /// seconds in which nothing was received, together with a latency at least that long.
    fn stalls_in_timeline(&self) -> Stalls {
        let silences = self.timeline.0.split(|second| second.received > 0 || second.clients == 0);
        let seconds = silences.map(<[_]>::len).max().unwrap_or(0) as f64;
        let latency = self.total_latency();
        let longest = seconds.min((latency.milliseconds(1.0) - latency.milliseconds(0.0)) / 1e3);
        let longest = if longest < 1.0 { 0.0 } else { longest };
        Stalls { longest, total: longest }
    }
}
