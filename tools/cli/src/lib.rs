//! The `tickwire` command, and [`load()`], which gives a program with bots of its own the same flags and output.

mod cat;
mod demo;
mod doctor;
mod error;
mod inspect;
mod keys;
mod load;
mod log;
mod options;
mod page;
mod record;
mod relay;
mod replay;
mod serve;
mod stdout;
mod top;
mod trace;
mod wireshark;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tickwire::{Config, escaped, redacted};
use tickwire_load::Group;
use tracing::Level;

use error::exit_status;

/// A reliable-UDP game networking engine: try it, serve with it, and test with it.
#[derive(Parser)]
#[command(name = "tickwire", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: Logging,
}

#[derive(clap::Args, Clone, Copy)]
struct Logging {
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
    /// Merge the results of load generators, judge them again, or compare them with an earlier run
    Report(load::ReportArgs),
    /// Print the settings that `serve` would use, as TOML
    Config(serve::Args),
    /// Check whether this machine suits those settings
    Doctor(serve::Args),
    /// Send each line of standard input as a message, and print each message received
    Cat(cat::Args),
    /// Forward UDP through a bad network
    Relay(Box<relay::Args>),
    /// List a server's worst connections with their verdicts, and open one
    Top(top::Args),
    /// Turn a server's flight recorder on for one connection, and fetch its trace
    Record(record::Args),
    /// Draw a flight recorder's trace as one HTML page
    Trace(trace::Args),
    /// Decrypt a packet capture with a key log, for Wireshark
    Decrypt(wireshark::Args),
    /// Print the Wireshark dissector, a Lua script
    Dissector,
    /// Describe a recorded match, and check its records
    Replay(replay::Args),
    /// Write a new server key or token key to a file that only its owner can read
    Keygen(keys::KeygenArgs),
    /// Print a connect token
    Token(keys::TokenArgs),
}

/// The flags of a program that has bots of its own.
#[derive(Parser)]
#[command(about = "Put a server under load from many clients")]
struct LoadCli {
    #[command(flatten)]
    args: load::Args,
    #[command(flatten)]
    logging: Logging,
}

/// Runs the command with these arguments, of which the first is the program's name.
#[doc(hidden)]
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    Cli::try_parse_from(arguments)
        .map_or_else(|error| report_usage_error(&error), |cli| execute(cli.logging, || dispatch(cli.command)))
}

/// Makes a program `tickwire load` with these groups of bots, with all its flags, its thresholds, its report
/// and its exit status. `config` has the clients' settings, which flags such as `--protocol` override.
///
/// With `--scenario FILE`, the bots run in the file's groups that have no steps or streams.
///
/// ```no_run
/// # #[derive(Default)]
/// # struct Player;
/// # impl tickwire_load::Bot for Player {
/// #     fn wake(&mut self, _: &mut tickwire_load::Context) {}
/// # }
/// use tickwire_load::Group;
///
/// fn main() -> std::process::ExitCode {
///     tickwire_cli::load(tickwire::Config::default(), [Group::new("players", Player::default)])
/// }
/// ```
pub fn load(config: Config, groups: impl IntoIterator<Item = Group>) -> ExitCode {
    match LoadCli::try_parse() {
        Ok(cli) => execute(cli.logging, || load::run(&cli.args, config, groups.into_iter().collect())),
        Err(error) => report_usage_error(&error),
    }
}

fn execute(logging: Logging, command: impl FnOnce() -> anyhow::Result<()>) -> ExitCode {
    if let Err(error) = log::start(logging.log) {
        let _ = writeln!(std::io::stderr(), "error: cannot start the log's thread: {error}");
        return ExitCode::FAILURE;
    }
    let status = command().map_or_else(
        |error| {
            log::line(redacted(format_args!("error: {error:#}")));
            exit_status(&error)
        },
        |()| 0,
    );
    log::flush();
    ExitCode::from(status)
}

/// Prints the help if that was asked for. Otherwise clap quotes the arguments, which may hold a secret or control characters.
fn report_usage_error(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        error.exit();
    }
    for line in redacted(error.render()).lines() {
        let _ = writeln!(std::io::stderr(), "{}", escaped(line));
    }
    ExitCode::from(2)
}

fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(args) => demo::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Load(args) => load::run(&args, Config::default(), Vec::new()),
        Command::Report(args) => load::report(&args),
        Command::Config(args) => serve::print_config(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Cat(args) => cat::run(&args),
        Command::Relay(args) => relay::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Record(args) => record::run(&args),
        Command::Trace(args) => trace::run(&args),
        Command::Decrypt(args) => wireshark::decrypt(&args),
        Command::Dissector => wireshark::print_dissector(),
        Command::Replay(args) => replay::run(&args),
        Command::Keygen(args) => keys::keygen(&args),
        Command::Token(args) => keys::token(&args),
    }
}
