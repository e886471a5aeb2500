//! `tickwire load` and `tickwire report`.

mod output;
mod report;
mod results;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use tickwire::settings::{parse_positive_duration, parse_size};
use tickwire::{Config, Mode, PublicKey, redacted};
use tickwire_load::limits::{MAX_CLIENTS, MAX_GENERATORS, MAX_SHARDS};
use tickwire_load::{BotLibrary, Group, LoadTest, Misbehavior, Preset, Progress, Report, Scenario, Verdict};

use crate::error::{Missed, usage};
use crate::options::{Address, ConnectionArgs, count_up_to, read_secret, warn_of_trust};
pub use output::require_pass;
use output::{Output, OutputArgs};
pub use report::{ReportArgs, report};

const NONE_PASSED: &str = "no number of clients met the thresholds";
const DEFAULT_CLIENTS: usize = 100;
const DEFAULT_DURATION: Duration = Duration::from_secs(10);

/// A time without a zone could be local, and generators in two zones would not begin together.
fn utc_time(text: &str) -> Result<SystemTime, &'static str> {
    let time =
        humantime::parse_rfc3339_weak(text).ok().filter(|_| text.ends_with('Z') || text.ends_with("+00:00"));
    time.ok_or("expected a time in UTC, such as 2030-01-01T12:00:00Z")
}

fn address_or_url(text: &str) -> Result<String, &'static str> {
    if text.contains("://") { Ok(text.to_owned()) } else { text.parse().map(|Address(address)| address) }
}

fn misbehaving_clients(text: &str) -> Result<(Misbehavior, usize), String> {
    let (kind, count) = text.split_once('=').ok_or("expected vanish=N, crawl=N or deaf=N")?;
    let kind = kind.trim().parse::<Misbehavior>().map_err(|problem| problem.to_string())?;
    let count = count.trim().parse().ok().filter(|count| (1..=MAX_CLIENTS).contains(count));
    Ok((kind, count.ok_or_else(|| format!("N must be a number of clients from 1 to {MAX_CLIENTS}"))?))
}

#[derive(clap::Args)]
pub struct Args {
    /// The server, or several to divide the clients among
    #[arg(required = true, value_name = "ADDR")]
    addresses: Vec<Address>,
    /// What the clients do: tick, echo, bulk, churn, idle, zone, or a scenario file [default: echo, or the bot]
    #[arg(long, value_name = "NAME|FILE")]
    scenario: Option<String>,
    /// Run the C or C++ bot in this library; with a scenario file, in its groups that have no steps or streams
    #[arg(long, value_name = "LIBRARY.so")]
    bot: Option<PathBuf>,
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
    /// The number of network threads
    #[arg(long, default_value_t = 1, value_parser = count_up_to(MAX_SHARDS), value_name = "N")]
    shards: usize,
    /// Each network thread's memory for messages over 4 KiB, each way [default: what the scenario needs]
    #[arg(long, value_parser = parse_size, value_name = "B")]
    large_message_pool: Option<usize>,
    /// Repeat the random payloads and think times of the run whose report has this seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Put the server's own figures in the report, from its metrics at this address. It can be repeated
    #[arg(long, value_parser = address_or_url, value_name = "ADDR")]
    metrics: Vec<String>,
    /// Trust only the server with this public key; give one, or one for each server
    #[arg(long, value_name = "KEY")]
    server_key: Vec<PublicKey>,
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
    fn has_message_flags(&self) -> bool {
        self.rate.is_some() || self.size.is_some() || self.mode.is_some()
    }

    /// The bot of `--bot`, or those of the program.
    #[allow(unsafe_code, reason = "it loads the user's library")]
    fn bots(&self, own: Vec<Group>) -> anyhow::Result<Vec<Group>> {
        let Some(path) = &self.bot else { return Ok(own) };
        if !own.is_empty() {
            return Err(usage("this program has a bot of its own, so it takes no --bot"));
        }
        // SAFETY: running this library's code is what the user asks for.
        let library = unsafe { BotLibrary::open(path) }?;
        Ok(vec![library.group(path.file_stem().unwrap_or_default().to_string_lossy())])
    }

    fn scenario(&self, bots: Vec<Group>) -> anyhow::Result<Scenario> {
        let duration = self.duration.unwrap_or(DEFAULT_DURATION);
        match (self.scenario.as_deref(), self.scenario.as_deref().and_then(Preset::named)) {
            (Some(file), None) => self.scenario_file(file, &bots),
            (_, preset) if bots.is_empty() => self.preset(preset.unwrap_or(Preset::Echo), duration),
            (None, _) if !self.has_message_flags() => {
                let names: Vec<&str> = bots.iter().map(Group::name).collect();
                Ok(Scenario::of_bots(&names.join(", "), bots.clone(), DEFAULT_CLIENTS, duration))
            }
            _ => Err(usage("a bot sends its own messages, so it takes no preset, --rate, --size or --mode")),
        }
    }

    fn scenario_file(&self, file: &str, bots: &[Group]) -> anyhow::Result<Scenario> {
        if !Path::new(file).exists() {
            let file = redacted(file);
            return Err(usage(format_args!(
                "{file:?} is neither a file nor one of tick, echo, bulk, churn, idle and zone"
            )));
        } else if self.duration.is_some() || self.has_message_flags() {
            return Err(usage("a scenario file sets the duration, rates, sizes and modes itself"));
        }
        let mut scenario = Scenario::from_file(file)?;
        if !bots.is_empty() {
            scenario.use_bots(bots)?;
        }
        Ok(scenario)
    }

    fn preset(&self, preset: Preset, duration: Duration) -> anyhow::Result<Scenario> {
        if self.rate.is_some() && preset != Preset::Echo {
            return Err(usage("--rate is for the echo scenario"));
        } else if matches!(preset, Preset::Tick | Preset::Idle | Preset::Zone)
            && (self.size.is_some() || self.mode.is_some())
        {
            return Err(usage("--size and --mode are for the echo, bulk and churn scenarios"));
        }
        let mut scenario = Scenario::preset(preset, DEFAULT_CLIENTS, duration);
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

    fn with_credentials(&self, test: LoadTest, config: &Config) -> anyhow::Result<LoadTest> {
        Ok(match &self.token_key {
            Some(file) => test.tokens(read_secret(file)?, &self.server_key),
            None if !self.server_key.is_empty() => test.trust(&self.server_key),
            None if test.trusts_any_key() => {
                warn_of_trust(config);
                test.trust_anyone()
            }
            None => test,
        })
    }

    fn test(&self, scenario: &Scenario, config: Config) -> anyhow::Result<LoadTest> {
        let (first, others) = self.addresses.split_first().context("there is no server")?;
        let test = others
            .iter()
            .map(|other| &other.0)
            .fold(scenario.against(&first.0, config.clone())?, LoadTest::server);
        let test = self.metrics.iter().fold(test, LoadTest::metrics);
        let mut test =
            self.with_credentials(test, &config)?.shards(self.shards).thresholds(&self.output.threshold);
        if let Some(bytes) = self.large_message_pool {
            test = test.large_message_pool(bytes);
        }
        if let Some(seed) = self.seed {
            test = test.seed(seed);
        }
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

/// `config` and `bots` are those of a program that has bots of its own.
pub fn run(args: &Args, config: Config, bots: Vec<Group>) -> anyhow::Result<()> {
    let scenario = args.scenario(args.bots(bots)?)?;
    if args.search.is_some() && scenario.thresholds().is_empty() && args.output.threshold.is_empty() {
        return Err(usage("--search needs a --threshold, such as 'p99<80ms'"));
    }
    let output =
        args.output.open(&[scenario.files(), args.token_key.as_slice(), args.bot.as_slice()].concat())?;
    let test = args.test(&scenario, args.connection.apply(config))?;
    if let Some(limit) = args.search {
        return search(&test, limit, &output);
    }
    let report = output.write(test.run()?)?;
    // One generator of several succeeds on its own. `tickwire report` checks that none is missing.
    if report.verdict() == Verdict::Partial { Ok(()) } else { require_pass(&report) }
}

fn search(test: &LoadTest, limit: usize, output: &Output) -> anyhow::Result<()> {
    let mut last_failed = None;
    let found = test.search(&[], limit, |clients, outcome, passed| {
        let notes = outcome.map_or_else(ToString::to_string, Report::summary);
        tracing::info!("{clients} clients {} ({notes})", if passed { "pass" } else { "fail" });
        last_failed = outcome.ok().filter(|_| !passed).cloned().or(last_failed.take());
    });
    if let Ok(Some(best)) = found {
        return require_pass(&output.write(best)?);
    }
    let last_failed = last_failed.map(|report| output.write(report)).transpose()?;
    found?;
    if let Some(report) = &last_failed {
        require_pass(report).context(NONE_PASSED)?;
    }
    Err(Missed(NONE_PASSED.to_owned()).into())
}
