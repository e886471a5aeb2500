//! `tickwire load` and `tickwire report`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use tickwire::{Mode, PublicKey};
use tickwire_load::units::positive_duration;
use tickwire_load::{LoadTest, Preset, Progress, Report, Scenario, Threshold};

use crate::options::{Wire, read_secret};
use crate::{Missed, say, usage};

#[derive(clap::Args)]
pub struct Args {
    /// The server
    #[arg(value_name = "ADDR")]
    address: String,
    /// What the clients do: tick, echo, bulk, churn, idle, or a scenario file
    #[arg(long, default_value = "echo", value_name = "NAME|FILE")]
    scenario: String,
    /// How many clients; a file's stages are scaled to this peak [default: 100]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    clients: Option<u32>,
    /// How long to measure, from when all have connected [default: 10s]
    #[arg(long, value_parser = positive_duration, value_name = "T")]
    duration: Option<Duration>,
    /// Echo: send on a schedule, this many messages per second from each client
    #[arg(long, value_name = "HZ")]
    rate: Option<f64>,
    /// Echo, bulk and churn: the size of a message [default: 64, or 1048576 in bulk]
    #[arg(long, value_name = "B")]
    size: Option<usize>,
    /// Echo, bulk and churn: the delivery mode [default: reliable-ordered]
    #[arg(long, value_name = "M")]
    mode: Option<Mode>,
    /// Find the most clients, up to N, that meet the thresholds and keep their connections
    #[arg(long, num_args = 0..=1, default_missing_value = "100000", conflicts_with = "generators", value_name = "N")]
    search: Option<usize>,
    /// How many generators share the test
    #[arg(long, requires = "index", value_name = "N")]
    generators: Option<usize>,
    /// Which of them this is, from 0
    #[arg(long, requires = "generators", value_name = "N")]
    index: Option<usize>,
    /// Begin at this time, such as 2030-01-01T12:00:00Z
    #[arg(long, value_parser = humantime::parse_rfc3339_weak, value_name = "TIME")]
    start_at: Option<SystemTime>,
    /// The number of network threads for each group
    #[arg(long, default_value_t = 1, value_name = "N")]
    shards: usize,
    /// Trust only the server with this public key
    #[arg(long, value_name = "KEY")]
    server_key: Option<PublicKey>,
    /// Give each client a connect token, sealed with the key in this file
    #[arg(long, value_name = "FILE", requires = "server_key")]
    token_key: Option<PathBuf>,
    /// Show no progress
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    wire: Wire,
}

#[derive(clap::Args)]
struct Output {
    /// Print the results as one JSON object, which `tickwire report` can merge
    #[arg(long)]
    json: bool,
    /// Write a page with charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Exit with 3 unless this holds, such as 'p99<80ms' or 'loss<1%'; give any number
    #[arg(long, value_name = "CONDITION")]
    threshold: Vec<Threshold>,
}

impl Output {
    /// Finds a path that cannot be written before the test, and not after it.
    fn check(&self) -> anyhow::Result<()> {
        let open = |path: &PathBuf| {
            std::fs::File::options()
                .append(true)
                .create(true)
                .open(path)
                .map(drop)
                .map_err(|cause| usage(format_args!("cannot write {}: {cause}", path.display())))
        };
        self.report.iter().try_for_each(open)
    }

    fn give(&self, report: &Report, thresholds: &[Threshold]) -> anyhow::Result<()> {
        if let Some(path) = &self.report {
            std::fs::write(path, report.to_html(thresholds))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.json {
            say(report.to_json())?;
        } else {
            say(report)?;
            thresholds.iter().try_for_each(|threshold| say(threshold.verdict(report)))?;
        }
        check_survival(report)?;
        match thresholds.iter().find(|threshold| !threshold.is_met(report)) {
            Some(threshold) => Err(Missed(threshold.verdict(report)).into()),
            None => Ok(()),
        }
    }
}

/// A run that kept no connection has measured nothing.
pub fn check_survival(report: &Report) -> anyhow::Result<()> {
    match report.last_drop() {
        Some(reason)
            if report.dropped_connections().saturating_sub(report.failed_dials()) >= report.connections() =>
        {
            bail!("every connection was dropped: {reason}")
        }
        _ => Ok(()),
    }
}

impl Args {
    fn scenario(&self) -> anyhow::Result<Scenario> {
        let Some(preset) = Preset::named(&self.scenario) else {
            if !Path::new(&self.scenario).exists() {
                return Err(usage(format_args!(
                    "{:?} is neither a file nor one of tick, echo, bulk, churn and idle",
                    self.scenario
                )));
            } else if self.duration.is_some()
                || self.rate.is_some()
                || self.size.is_some()
                || self.mode.is_some()
            {
                return Err(usage("a scenario file sets the duration, rates, sizes and modes itself"));
            }
            return Ok(Scenario::from_file(&self.scenario)?);
        };
        if self.rate.is_some() && preset != Preset::Echo {
            return Err(usage("--rate is for the echo scenario"));
        } else if matches!(preset, Preset::Tick | Preset::Idle)
            && (self.size.is_some() || self.mode.is_some())
        {
            return Err(usage("--size and --mode are for the echo, bulk and churn scenarios"));
        }
        let mut scenario = Scenario::preset(preset, 100, self.duration.unwrap_or(Duration::from_secs(10)));
        scenario.adjust(self.rate, self.size, self.mode);
        Ok(scenario)
    }

    fn test(&self, mut scenario: Scenario) -> anyhow::Result<LoadTest> {
        if let (Some(file), Some(server_key)) = (&self.token_key, self.server_key) {
            scenario.use_tokens(read_secret(file)?, server_key);
        }
        let credentials = self.wire.trust(self.server_key);
        let mut test = scenario
            .against(&self.address, self.wire.config())?
            .shards(self.shards)
            .credentials(move |_| Ok(credentials.clone()));
        test = self.clients.into_iter().fold(test, |test, clients| test.scaled_to(clients as usize));
        test = self.start_at.into_iter().fold(test, LoadTest::start_at);
        test = test.part(self.index.unwrap_or(0), self.generators.unwrap_or(1));
        Ok(test.progress(if self.quiet { Progress::Silent } else { Progress::Auto }).stop_on_interrupt()?)
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let scenario = args.scenario()?;
    let thresholds = [scenario.thresholds(), &args.output.threshold].concat();
    let test = args.test(scenario)?;
    args.output.check()?;
    let Some(limit) = args.search else { return args.output.give(&test.run()?, &thresholds) };
    if thresholds.is_empty() {
        return Err(usage("--search needs a --threshold, such as 'p99<80ms'"));
    }
    let best = test.search(&thresholds, limit, |clients, outcome, passed| {
        let verdicts = |report: &Report| {
            let dropped = report.last_drop().map(|reason| format!("connections were dropped: {reason}"));
            let strain = report
                .generator_bottleneck()
                .map(|signs| format!("the generator was the bottleneck: {signs}"));
            thresholds
                .iter()
                .map(|threshold| threshold.verdict(report))
                .chain(dropped)
                .chain(strain)
                .collect::<Vec<_>>()
                .join("; ")
        };
        tracing::info!(
            "{clients} clients {} ({})",
            if passed { "pass" } else { "fail" },
            outcome.map_or_else(ToString::to_string, verdicts)
        );
    })?;
    args.output
        .give(&best.ok_or_else(|| Missed("no number of clients met the thresholds".to_owned()))?, &thresholds)
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// What each generator's `load --json` printed
    #[arg(required = true, value_name = "FILE.json")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn report(args: &ReportArgs) -> anyhow::Result<()> {
    let mut merged: Option<Report> = None;
    for path in &args.files {
        let at_fault = |problem: &dyn std::fmt::Display| usage(format_args!("{}: {problem}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|cause| at_fault(&cause))?;
        let report =
            Report::from_json(text.trim_start_matches('\u{feff}')).map_err(|problem| at_fault(&problem))?;
        match &mut merged {
            Some(merged) => merged.merge(&report).map_err(|problem| at_fault(&problem))?,
            None => merged = Some(report),
        }
    }
    let merged = merged.context("there are no results")?;
    if args.output.json && merged.missing_generators() > 0 {
        tracing::warn!("the results of {} generator(s) are missing", merged.missing_generators());
    }
    args.output.give(&merged, &args.output.threshold)
}
