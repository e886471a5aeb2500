//! How `load` and `report` write their results, and the exit status that follows from them.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use tickwire::escaped;
use tickwire_load::{Report, Threshold, Verdict};

use super::page::Destination;
use crate::error::{Missed, usage};
use crate::stdout::say;

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Print the results as one JSON object, which `tickwire report` can merge
    #[arg(long)]
    json: bool,
    /// Write a page with charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Exit with 3 unless this holds, such as 'p99<80ms' or 'loss<1%'; give any number
    #[arg(long, value_name = "CONDITION")]
    pub threshold: Vec<Threshold>,
}

pub struct Output {
    json: bool,
    /// The destination of `--report`, and the context for its errors.
    page: Option<(Destination, String)>,
}

impl OutputArgs {
    /// Checks where `--report` will write. It refuses to replace any of the `inputs`.
    pub fn open(&self, inputs: &[PathBuf]) -> anyhow::Result<Output> {
        let open = |path: &PathBuf| {
            let name = format!("cannot write --report {}", escaped(tickwire::redacted(path.display())));
            match Destination::new(path, inputs) {
                Ok(destination) => Ok((destination, name)),
                Err(cause) => Err(usage(format_args!("{name}: {cause}"))),
            }
        };
        Ok(Output { json: self.json, page: self.report.as_ref().map(open).transpose()? })
    }
}

impl Output {
    /// Prints the results and writes the page. Neither is lost because the other fails.
    pub fn write(&self, report: &Report) -> anyhow::Result<()> {
        let printed = if self.json { say(report.to_json()) } else { say(report) };
        if let Some((destination, name)) = &self.page {
            destination.write(&report.to_html(&[])).with_context(|| name.clone())?;
        }
        printed.context("cannot print the results")
    }
}

/// Turns any verdict other than a pass into an error.
pub fn require_pass(report: &Report) -> anyhow::Result<()> {
    match report.verdict() {
        Verdict::Passed => Ok(()),
        Verdict::Missed => Err(Missed(report.failures().join("; ")).into()),
        _ => Err(anyhow!(report.failures().join("; "))),
    }
}
