//! `tickwire record`: turns a connection's flight recorder on, and fetches its trace.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use minreq::Method;
use tickwire::escaped;
use tickwire::settings::parse_duration;
use tickwire_load::interrupt_flag;

use crate::inspect::{Inspector, NotFound, selector};
use crate::options::Address;
use crate::stdout::say;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// The server's --inspect address; a port alone is on loopback
    #[arg(value_name = "ADDR")]
    server: Address,
    /// A connection id such as 3.0, a user id, or an IP address with or without a port
    #[arg(value_parser = selector)]
    connection: String,
    /// How long to record; Ctrl-C, or the end of the connection, stops it sooner
    #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "T")]
    duration: Duration,
    /// Leave the recorder on and return at once. The server writes the trace if the connection fails, and
    /// a later `record --duration 0s` fetches it
    #[arg(long, conflicts_with_all = ["duration", "output"])]
    detach: bool,
    /// A new file for the trace [default: tickwire-TIME-ID.twtrace]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn default_name(id: &str) -> PathBuf {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    format!("tickwire-{seconds}-{id}.twtrace").into()
}

/// It never replaces a file, since a trace cannot be had again.
pub fn create(path: &Path) -> anyhow::Result<File> {
    File::create_new(path).with_context(|| format!("cannot create {}", path.display()))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let inspector = Inspector(args.server.clone());
    let (id, is_open) = match inspector.find(&args.connection) {
        // The recorder of a connection that has ended is still there, under its id.
        Err(error) if error.is::<NotFound>() && !args.detach => (
            inspector.trace(Method::Get, &args.connection).map(|_| args.connection.clone()).or(Err(error))?,
            false,
        ),
        found => (found?, true),
    };
    if args.detach {
        inspector.trace(Method::Put, &id)?;
        return Ok(say(format_args!("recording connection {id}"))?);
    }
    let path = args.output.clone().unwrap_or_else(|| default_name(&id));
    let mut file = create(&path)?;
    let recorded = if is_open { record(&inspector, &id, args.duration) } else { Ok(()) };
    let trace = recorded
        .and_then(|()| inspector.trace(Method::Get, &id))
        .inspect_err(|_| _ = std::fs::remove_file(&path))?;
    file.write_all(trace.as_bytes()).context("cannot write the trace")?;
    inspector.trace(Method::Delete, &id)?;
    Ok(say(escaped(path.display()))?)
}

fn record(inspector: &Inspector, id: &str, duration: Duration) -> anyhow::Result<()> {
    let (started, stop) = (Instant::now(), interrupt_flag()?);
    inspector.trace(Method::Put, id)?;
    tracing::info!("recording connection {id} for {}", humantime::format_duration(duration));
    while started.elapsed() < duration && !stop.load(Ordering::Relaxed) {
        match inspector.detail(id) {
            Err(error) if error.is::<NotFound>() => break,
            outcome => drop(outcome?),
        }
        std::thread::sleep(POLL_INTERVAL.min(duration.saturating_sub(started.elapsed())));
    }
    Ok(())
}
