//! Reads saved results, and checks them.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;

use super::results::{FORMAT, Report, Stalls};
use crate::error::{Error, invalid};
use crate::limits::{MAX_GENERATORS, MAX_OPERATIONS, MAX_RESULT_FILE, MAX_RESULT_PIPE};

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
        } else if self.groups.iter().any(|row| row.server >= self.description.servers.len().max(1)) {
            Err("a group has no server")
        } else if self.operation_names().len() > MAX_OPERATIONS {
            Err("it has too many operations")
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
        let [least, most] = [0.0, 1.0].map(|share| self.latency(share).unwrap_or_default());
        let longest = seconds.min((most - least).as_secs_f64());
        let longest = if longest < 1.0 { 0.0 } else { longest };
        Stalls { longest, total: longest }
    }
}
