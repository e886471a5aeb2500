//! `tickwire trace`: draws a flight recorder's trace as one page.

mod charts;
mod file;
mod page;
mod snapshot_age;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use file::Trace;
use tickwire::escaped;
use tickwire::settings::{parse_duration, read_text_up_to};

use crate::error::usage;
use crate::page::Destination;
use crate::stdout::say;

/// Ten times a full trace.
const MAX_MEBIBYTES: u32 = 64;

#[derive(clap::Args)]
pub struct Args {
    /// A .twtrace file, from `tickwire record` or from a flight recorder
    file: PathBuf,
    /// The page to write [default: the trace's name, ending in .html]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Draw only from this long after the trace's start
    #[arg(long, default_value = "0s", value_parser = parse_duration, value_name = "T")]
    from: Duration,
    /// Draw only until this long after its start
    #[arg(long, value_parser = parse_duration, value_name = "T")]
    to: Option<Duration>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let text = read_text_up_to(&args.file, MAX_MEBIBYTES)?;
    let trace =
        Trace::parse(&text).map_err(|problem| usage(format_args!("{}: {problem}", args.file.display())))?;
    let span = args.from.as_secs_f64()..args.to.map_or(trace.length, |to| to.as_secs_f64().min(trace.length));
    if span.is_empty() {
        return Err(usage(format_args!(
            "there is nothing to draw there; the trace is {:.1} s long",
            trace.length
        )));
    }
    let path = args.output.clone().unwrap_or_else(|| args.file.with_extension("html"));
    let cannot_write = || format!("cannot write {}", path.display());
    let destination = Destination::new(&path, std::slice::from_ref(&args.file));
    let destination = destination.map_err(|cause| usage(format_args!("{}: {cause}", cannot_write())))?;
    destination.write(&page::draw(&trace, span)).with_context(cannot_write)?;
    if !matches!(destination, Destination::Stdout) {
        say(escaped(path.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    tickwire_fuzz::target!(fuzz_trace_files, |text: &str| {
        let Some(trace) = Trace::parse(text).ok().filter(|trace| trace.length > 0.0) else { return };
        let page = page::draw(&trace, 0.0..trace.length);
        assert!(page.len() < 4 << 20 && !page.contains("<script"));
    });
}
