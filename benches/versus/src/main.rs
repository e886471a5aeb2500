//! Runs the same workloads on Tickwire, on other libraries and on bare sockets.
//!
//! Where CPU is measured, each server and each set of clients is a process of its own, started from
//! this program.

mod affinity;
mod apps;
mod chart;
#[path = "../../../tests/support/paths/mod.rs"]
mod harness;
mod job;
mod libraries;
mod process;
mod table;
#[path = "../../paths/traces.rs"]
mod traces;
mod veth;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use workloads::{Options, Workload};

#[derive(Parser)]
#[command(about)]
struct Args {
    /// The workloads to run [default: all]
    workloads: Vec<Workload>,
    /// How many interleaved runs each median is taken from
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// The seconds measured in each run
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    seconds: u8,
    /// Leave out the libraries whose name has none of these words
    #[arg(long, value_delimiter = ',', conflicts_with = "write")]
    only: Vec<String>,
    /// For paths: leave out the rows whose name has none of these words
    #[arg(long, value_delimiter = ',', conflicts_with = "write")]
    rows: Vec<String>,
    /// For paths: a folder with NAME.down.gz and NAME.up.gz for each recorded link
    #[arg(long, value_name = "FOLDER")]
    traces: Option<PathBuf>,
    /// For handshakes: the `tickwire` command of another release, to compare with
    #[arg(long, value_name = "PROGRAM")]
    baseline: Option<PathBuf>,
    /// Put the tables and the chart into docs/
    #[arg(long)]
    write: bool,
}

fn compare(args: Args) -> anyhow::Result<()> {
    process::raise_file_limit()?;
    let duration = Duration::from_secs(args.seconds.into());
    let options = Options {
        rounds: args.rounds.into(),
        duration,
        only: args.only,
        rows: args.rows,
        traces: args.traces,
        baseline: args.baseline,
    };
    let chosen = if args.workloads.is_empty() { Workload::value_variants() } else { &args.workloads };
    for workload in chosen {
        let table = workload.run(&options)?;
        println!("{}\n\n{table}", table.name);
        if args.write {
            table.write_into_docs()?;
        }
    }
    Ok(())
}

fn main() -> anyhow::Result<ExitCode> {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [word, job] if word == process::JOB => job::run(job)?,
        [word, ..] if word == process::TICKWIRE => return Ok(tickwire_cli::run(std::env::args_os().skip(1))),
        _ => compare(Args::parse())?,
    }
    Ok(ExitCode::SUCCESS)
}
