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

pub fn report(args: &ReportArgs) -> anyhow::Result<()> {
    let output = args.output.open(&args.files)?;
    let (first, others) = args.files.split_first().context("there are no results")?;
    let mut merged = Report::from_file(first)?;
    for path in others {
        let outcome = merged.merge(&Report::from_file(path)?);
        outcome.map_err(|problem| usage(format_args!("{}: {problem}", escaped(path.display()))))?;
    }
    merged.add_thresholds(&args.output.threshold);
    output.write(&merged)?;
    require_pass(&merged)
}
