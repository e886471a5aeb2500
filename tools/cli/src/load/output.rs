//! How `load` and `report` write their results, and the exit status that follows from them.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use tickwire::escaped;
use tickwire::settings::parse_duration;
use tickwire_load::{Margin, Report, Threshold, Verdict};

use super::results::read_results;
use crate::error::{Missed, usage};
use crate::page::Destination;
use crate::stdout::say;

/// Reads `10%`, `2ms`, or both with a comma between.
fn margin(text: &str) -> Result<Margin, &'static str> {
    let add = |margin: Margin, part: &str| match part.trim().strip_suffix('%') {
        Some(percent) => percent
            .trim()
            .parse()
            .ok()
            .filter(|percent| (0.0..=1e6).contains(percent))
            .map(|percent: f64| margin.share(percent / 100.0)),
        None => parse_duration(part).ok().map(|time| margin.time(time)),
    };
    // In `1,5%` the comma is a decimal one, and the 1 is refused for having no unit.
    text.split(',')
        .try_fold(Margin::default(), add)
        .ok_or("expected a share such as 2.5%, a time such as 2ms, or both: 10%,2ms")
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Print the results as one JSON object, which `tickwire report` can merge
    #[arg(long)]
    json: bool,
    /// Write a page with charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Exit with 3 unless this holds, such as 'p99<80ms' or 'login.failed<1%'; give any number
    #[arg(long, value_name = "CONDITION")]
    pub threshold: Vec<Threshold>,
    /// Compare with these results of an earlier run, and exit with 3 if a figure is worse by more than the
    /// margin. Repeat it for each generator's file
    #[arg(long, value_name = "OLD.json")]
    baseline: Vec<PathBuf>,
    /// How much worse than the baseline a figure may be: a share, and for latencies also a time, of which the
    /// larger counts [default: 20%,5ms]
    #[arg(long, requires = "baseline", value_parser = margin, value_name = "SHARE,T")]
    margin: Option<Margin>,
}

pub struct Output {
    json: bool,
    baseline: Option<(Report, Margin)>,
    /// The destination of `--report`, and the context for its errors.
    page: Option<(Destination, String)>,
}

impl OutputArgs {
    /// Reads the baseline, and checks where `--report` will write. It refuses to replace any of the `inputs`.
    pub fn open(&self, inputs: &[PathBuf]) -> anyhow::Result<Output> {
        let inputs = &[inputs, &self.baseline].concat();
        let open = |path: &PathBuf| {
            let name = format!("cannot write --report {}", escaped(tickwire::redacted(path.display())));
            match Destination::new(path, inputs) {
                Ok(destination) => Ok((destination, name)),
                Err(cause) => Err(usage(format_args!("{name}: {cause}"))),
            }
        };
        let page = self.report.as_ref().map(open).transpose()?;
        let baseline = (!self.baseline.is_empty()).then(|| read_results(&self.baseline)).transpose()?;
        Ok(Output { json: self.json, page, baseline: baseline.zip(Some(self.margin.unwrap_or_default())) })
    }
}

impl Output {
    /// Prints the results and writes the page. Neither is lost because the other fails. Returns them with
    /// their baseline, which is part of the verdict.
    pub fn write(&self, mut report: Report) -> anyhow::Result<Report> {
        if let Some((baseline, margin)) = self.baseline.clone() {
            report.set_baseline(baseline, margin);
        }
        let printed = if self.json { say(report.to_json()) } else { say(&report) };
        if let Some((destination, name)) = &self.page {
            destination.write(&report.to_html(&[])).with_context(|| name.clone())?;
        }
        printed.map(|()| report).context("cannot print the results")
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
