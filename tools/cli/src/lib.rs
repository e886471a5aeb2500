//! The implementation of the `tickwire` command. This is not a stable API: only the command's flags and
//! output are.

mod cat;
mod demo;
mod doctor;
mod error;
mod keys;
mod load;
mod log;
mod options;
mod relay;
mod replay;
mod serve;
mod stdout;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tickwire::{escaped, redacted};
use tracing::Level;

use error::exit_status;

/// A reliable-UDP game networking engine: try it, serve with it, and test with it.
#[derive(Parser)]
#[command(name = "tickwire", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The least important messages to log: error, warn, info, debug or trace
    #[arg(long, global = true, default_value = "info", value_name = "LEVEL")]
    log: Level,
}

#[derive(Subcommand)]
enum Command {
    /// Run a world server and a swarm against it on loopback, and print what was measured
    Demo(demo::Args),
    /// Run a server
    Serve(serve::Args),
    /// Put a server under load from many clients
    Load(Box<load::Args>),
    /// Merge the results of several load generators
    Report(load::ReportArgs),
    /// Print the settings that `serve` would use, as TOML
    Config(serve::Args),
    /// Check whether this machine suits those settings
    Doctor(serve::Args),
    /// Send each line of standard input as a message, and print each message received
    Cat(cat::Args),
    /// Forward UDP through a bad network
    Relay(Box<relay::Args>),
    /// Describe a recorded match, and check its records
    Replay(replay::Args),
    /// Write a new server key or token key to a file that only its owner can read
    Keygen(keys::KeygenArgs),
    /// Print a connect token
    Token(keys::TokenArgs),
}

/// Runs the command with these arguments, of which the first is the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => return report_usage_error(&error),
        Err(help) => help.exit(),
    };
    if let Err(error) = log::start(cli.log) {
        let _ = writeln!(std::io::stderr(), "error: cannot start the log's thread: {error}");
        return ExitCode::FAILURE;
    }
    let status = dispatch(cli.command).map_or_else(
        |error| {
            log::line(redacted(format_args!("error: {error:#}")));
            exit_status(&error)
        },
        |()| 0,
    );
    log::flush();
    ExitCode::from(status)
}

/// clap quotes the arguments, which may hold a secret or control characters.
fn report_usage_error(error: &clap::Error) -> ExitCode {
    for line in redacted(error.render()).lines() {
        let _ = writeln!(std::io::stderr(), "{}", escaped(line));
    }
    ExitCode::from(2)
}

fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(args) => demo::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Load(args) => load::run(&args),
        Command::Report(args) => load::report(&args),
        Command::Config(args) => serve::print_config(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Cat(args) => cat::run(&args),
        Command::Relay(args) => relay::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Keygen(args) => keys::keygen(&args),
        Command::Token(args) => keys::token(&args),
    }
}
