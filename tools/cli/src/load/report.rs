//! `tickwire report`.

use std::path::PathBuf;

use anyhow::Context;
use tickwire::escaped;
use tickwire_load::Report;

use super::output::{OutputArgs, require_pass};
use crate::error::usage;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// What each generator's `load --json` printed
    #[arg(required = true, value_name = "FILE.json")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
}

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

pub fn report(args: &ReportArgs) -> anyhow::Result<()> {
    let output = args.output.open(&args.files)?;
    let mut merged = read_results(&args.files)?;
    merged.add_thresholds(&args.output.threshold);
    require_pass(&output.write(merged)?)
}
