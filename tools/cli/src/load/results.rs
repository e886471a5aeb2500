//! Reads the results that `load --json` has printed.

use std::path::PathBuf;

use anyhow::Context;
use tickwire::escaped;
use tickwire_load::Report;

use crate::error::usage;

/// Merges the generators' files. One that failed leaves only a log, which must not cost the others' results. So
/// as many files may be unreadable as generators are missing, and the sum is then a partial one.
pub fn read_results(files: &[PathBuf]) -> anyhow::Result<Report> {
    let (mut merged, mut unreadable) = (None::<Report>, Vec::new());
    for path in files {
        match (Report::from_file(path), &mut merged) {
            (Err(problem), _) => unreadable.push(problem),
            (Ok(report), None) => merged = Some(report),
            (Ok(report), Some(merged)) => {
                merged
                    .merge(&report)
                    .map_err(|problem| usage(format_args!("{}: {problem}", escaped(path.display()))))?;
            }
        }
    }
    if unreadable.len() > merged.as_ref().map_or(0, Report::missing_generators) {
        return Err(unreadable.remove(0).into());
    }
    unreadable.iter().for_each(|problem| tracing::warn!("going on without {problem}"));
    merged.context("there are no results")
}
