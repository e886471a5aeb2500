//! `tickwire report`.

use std::path::PathBuf;

use super::output::{OutputArgs, require_pass};
use super::results::read_results;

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
    let mut merged = read_results(&args.files)?;
    merged.add_thresholds(&args.output.threshold);
    require_pass(&output.write(merged)?)
}
