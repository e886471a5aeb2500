//! `tickwire load` and `tickwire report`.

mod output;
mod page;
mod report;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use tickwire::settings::{parse_positive_duration, parse_size};
use tickwire::{Mode, PublicKey, redacted};
use tickwire_load::limits::{MAX_CLIENTS, MAX_GENERATORS, MAX_SHARDS};
use tickwire_load::{LoadTest, Misbehavior, Preset, Progress, Report, Scenario, Verdict};

use crate::error::{Missed, usage};
use crate::options::{ConnectionArgs, count_up_to, read_secret};
pub use output::require_pass;
use output::{Output, OutputArgs};
pub use report::{ReportArgs, report};

const NONE_PASSED: &str = "no number of clients met the thresholds";

/// A time without a zone could be local, and generators in two zones would not begin together.
fn utc_time(text: &str) -> Result<SystemTime, &'static str> {
    let time =
        humantime::parse_rfc3339_weak(text).ok().filter(|_| text.ends_with('Z') || text.ends_with("+00:00"));
    time.ok_or("expected a time in UTC, such as 2030-01-01T12:00:00Z")
}

fn misbehaving_clients(text: &str) -> Result<(Misbehavior, usize), String> {
    let (kind, count) = text.split_once('=').ok_or("expected vanish=N, crawl=N or deaf=N")?;
    let kind = kind.trim().parse::<Misbehavior>().map_err(|problem| problem.to_string())?;
    let count = count.trim().parse().ok().filter(|count| (1..=MAX_CLIENTS).contains(count));
    Ok((kind, count.ok_or_else(|| format!("N must be a number of clients from 1 to {MAX_CLIENTS}"))?))
}

#[derive(clap::Args)]
pub struct Args {
    /// The server
    #[arg(value_name = "ADDR")]
    address: String,
    /// What the clients do: tick, echo, bulk, churn, idle, or a scenario file
    #[arg(long, default_value = "echo", value_name = "NAME|FILE")]
    scenario: String,
    /// How many clients; a file's stages are scaled to this peak [default: 100]
    #[arg(long, value_parser = count_up_to(MAX_CLIENTS), value_name = "N")]
    clients: Option<usize>,
    /// Add N clients that vanish, crawl or turn deaf a third of the way through, such as deaf=10. It can
    /// be repeated
    #[arg(long, value_parser = misbehaving_clients, value_name = "KIND=N")]
    misbehave: Vec<(Misbehavior, usize)>,
    /// How long to measure, from when all have connected [default: 10s]
    #[arg(long, value_parser = parse_positive_duration, value_name = "T")]
    duration: Option<Duration>,
    /// Echo: send on a schedule, this many messages per second from each client
    #[arg(long, value_name = "HZ")]
    rate: Option<f64>,
    /// Echo, bulk and churn: the size of a message [default: 64, or 1048576 in bulk]
    #[arg(long, value_parser = parse_size, value_name = "B")]
    size: Option<usize>,
    /// Echo, bulk and churn: the delivery mode [default: reliable-ordered]
    #[arg(long, value_name = "M")]
    mode: Option<Mode>,
    /// Find the most clients, up to N, that meet the thresholds and keep their connections
    #[arg(long, num_args = 0..=1, default_missing_value = "100000", conflicts_with = "generators", value_name = "N")]
    #[arg(value_parser = count_up_to(MAX_CLIENTS))]
    search: Option<usize>,
    /// How many generators share the test
    #[arg(long, requires = "index", value_parser = count_up_to(MAX_GENERATORS), value_name = "N")]
    generators: Option<usize>,
    /// Which of them this is, from 0
    #[arg(long, requires = "generators", value_name = "N")]
    index: Option<usize>,
    /// Begin at this time, such as 2030-01-01T12:00:00Z
    #[arg(long, value_parser = utc_time, value_name = "TIME")]
    start_at: Option<SystemTime>,
    /// The number of network threads for each group
    #[arg(long, default_value_t = 1, value_parser = count_up_to(MAX_SHARDS), value_name = "N")]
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
    output: OutputArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Args {
    fn scenario(&self) -> anyhow::Result<Scenario> {
        let Some(preset) = Preset::named(&self.scenario) else {
            if !Path::new(&self.scenario).exists() {
                return Err(usage(format_args!(
                    "{:?} is neither a file nor one of tick, echo, bulk, churn and idle",
                    redacted(&self.scenario)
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
        if let Some(rate) = self.rate {
            scenario.set_echo_rate(rate);
        }
        if let Some(size) = self.size {
            scenario.set_echo_size(size);
        }
        if let Some(mode) = self.mode {
            scenario.set_echo_mode(mode);
        }
        Ok(scenario)
    }

    fn test(&self, mut scenario: Scenario) -> anyhow::Result<LoadTest> {
        if let (Some(file), Some(server_key)) = (&self.token_key, self.server_key) {
            scenario.use_tokens(read_secret(file)?, server_key);
        }
        let credentials = self.connection.trust(self.server_key);
        let mut test = scenario
            .against(&self.address, self.connection.config())?
            .shards(self.shards)
            .thresholds(&self.output.threshold)
            .credentials(move |_| Ok(credentials.clone()));
        if let Some(clients) = self.clients {
            test = test.scaled_to(clients);
        }
        for &(kind, clients) in &self.misbehave {
            test = test.misbehave(kind, clients);
        }
        if let Some(time) = self.start_at {
            test = test.start_at(time);
        }
        test = test.generator(self.index.unwrap_or(0), self.generators.unwrap_or(1));
        Ok(test.progress(if self.quiet { Progress::Silent } else { Progress::Auto }).stop_on_interrupt()?)
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let scenario = args.scenario()?;
    if args.search.is_some() && scenario.thresholds().is_empty() && args.output.threshold.is_empty() {
        return Err(usage("--search needs a --threshold, such as 'p99<80ms'"));
    }
    let output = args.output.open(&[scenario.files(), args.token_key.as_slice()].concat())?;
    let test = args.test(scenario)?;
    if let Some(limit) = args.search {
        return search(&test, limit, &output);
    }
    let report = test.run()?;
    output.write(&report)?;
    // One generator of several succeeds on its own. `tickwire report` checks that none is missing.
    if report.verdict() == Verdict::Partial { Ok(()) } else { require_pass(&report) }
}

fn search(test: &LoadTest, limit: usize, output: &Output) -> anyhow::Result<()> {
    let mut last_failed = None;
    let found = test.search(&[], limit, |clients, outcome, passed| {
        let notes = outcome.map_or_else(ToString::to_string, describe);
        tracing::info!("{clients} clients {} ({notes})", if passed { "pass" } else { "fail" });
        last_failed = outcome.ok().filter(|_| !passed).cloned().or(last_failed.take());
    });
    if let Ok(Some(best)) = &found {
        output.write(best)?;
        return require_pass(best);
    }
    if let Some(report) = &last_failed {
        output.write(report)?;
    }
    found?;
    if let Some(report) = &last_failed {
        require_pass(report).context(NONE_PASSED)?;
    }
    Err(Missed(NONE_PASSED.to_owned()).into())
}

/// One run of a search, on one line.
fn describe(report: &Report) -> String {
    let met = report.thresholds().iter().filter(|threshold| threshold.is_met(report));
    let dropped = report.last_drop().map(|reason| format!("connections were dropped: {reason}"));
    let bottleneck =
        report.generator_bottleneck().map(|reasons| format!("the generator was the bottleneck: {reasons}"));
    let notes = report.failures().into_iter().chain(met.map(|threshold| threshold.describe(report)));
    notes.chain(dropped).chain(bottleneck).collect::<Vec<_>>().join("; ")
}
