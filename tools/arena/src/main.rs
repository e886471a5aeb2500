//! A small game on Tickwire's lobby and lockstep. `game` has the rules, and `connection` all of the
//! networking.

mod autopilot;
mod bots;
mod connection;
mod draw;
mod game;
mod local;
mod recording;
mod screens;
mod window;

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Parser, Subcommand, value_parser};
use tickwire::PublicKey;
use tickwire::lockstep::{self, Game, Playback, Replay, Save};

use connection::{ReconnectingMember, RoomOptions};
use game::{Arena, SEATS};
use recording::Recording;
use screens::{Files, Online, Viewer};

/// Fly, shoot and bounce, in lockstep. With no arguments, play against bots on this machine.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    play: Play,
}

#[derive(Subcommand)]
enum Command {
    /// Run bots without a window, and print how each round ends
    Bots(Bots),
    /// Watch a replay
    Watch { file: PathBuf },
    /// Play a replay without a window, and compare every checksum
    Verify { file: PathBuf },
    /// Look for non-determinism in the game
    Check,
}

#[derive(Args)]
struct Common {
    /// A server that runs `tickwire serve --app lobby` [default: one inside this process]
    #[arg(long, value_name = "ADDR")]
    server: Option<String>,
    /// The key that the server must have; without it, any is trusted
    #[arg(long, value_name = "KEY", requires = "server")]
    server_key: Option<PublicKey>,
    /// The room to join or open
    #[arg(long, default_value = "arena")]
    room: String,
    /// How long a round lasts, if this is the room's leader
    #[arg(long, default_value_t = 90, value_parser = value_parser!(u16).range(1..=1800))]
    seconds: u16,
    /// Record each round as a replay. Those after the first get a number
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

#[derive(Args)]
struct Play {
    #[command(flatten)]
    common: Common,
    /// What the others call you
    #[arg(long, default_value = "Pilot")]
    name: String,
    /// How many bots to bring [default: 3, or none with --server]
    #[arg(long, value_parser = value_parser!(u8).range(..SEATS as i64))]
    bots: Option<u8>,
    /// Where F5 saves the match
    #[arg(long, default_value = "arena.twsave", value_name = "FILE")]
    save: PathBuf,
    /// Go on from a save, as the room's leader
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
}

#[derive(Args)]
struct Bots {
    #[command(flatten)]
    common: Common,
    /// How many bots
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u8).range(1..=SEATS as i64))]
    count: u8,
    /// How many rounds they play
    #[arg(long, default_value_t = 1)]
    rounds: u32,
}

impl Common {
    fn room_options(&self, min_players: usize) -> anyhow::Result<RoomOptions> {
        let (server, server_key) = match &self.server {
            Some(name) => (
                name.to_socket_addrs().with_context(|| format!("cannot resolve {name:?}"))?.collect(),
                self.server_key,
            ),
            None => local::serve().map(|(address, key)| (vec![address], Some(key)))?,
        };
        if server_key.is_none() {
            eprintln!("warning: trusting any server key; pass --server-key to be sure who answers");
        }
        Ok(RoomOptions {
            server,
            server_key,
            room: self.room.clone(),
            min_players,
            round_seconds: self.seconds,
        })
    }
}

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    match cli.command {
        None => play(cli.play),
        Some(Command::Bots(Bots { common, count, rounds })) => {
            let options = common.room_options(count.into())?;
            bots::run(&options, count.into(), rounds, common.record.as_deref(), |result| println!("{result}"))
        }
        Some(Command::Watch { file }) => window::show(&mut Viewer::new(open_replay(&file)?)),
        Some(Command::Verify { file }) => verify(open_replay(&file)?),
        Some(Command::Check) => check(),
    }
}

fn play(args: Play) -> anyhow::Result<()> {
    let open_save = |path: &PathBuf| Save::open(path).with_context(|| format!("cannot resume {path:?}"));
    let to_resume = args.resume.as_ref().map(open_save).transpose()?;
    let recording = args.common.record.as_deref().map(Recording::to).transpose()?.unwrap_or_default();
    let files = Files::new(args.save, recording, to_resume);
    let bots = args.bots.unwrap_or(if args.common.server.is_some() { 0 } else { 3 });
    let options = args.common.room_options(if args.common.server.is_some() || bots > 0 { 2 } else { 1 })?;
    let mut screen = Online::new(ReconnectingMember::new(&args.name, options.clone())?, files, move || {
        std::thread::spawn(move || {
            bots::run(&options, bots.into(), u32::MAX, None, |_| {}).map_err(|error| eprintln!("{error}"))
        });
    });
    window::show(&mut screen).and(screen.close())
}

fn open_replay(path: &Path) -> anyhow::Result<Playback<Arena>> {
    Replay::open(path)
        .and_then(|replay| replay.play(Arena::default()))
        .with_context(|| format!("cannot play {path:?}"))
}

fn verify(mut playback: Playback<Arena>) -> anyhow::Result<()> {
    while playback.step()? {}
    println!("ended at tick {} with checksum {:08x}", playback.tick(), playback.game().checksum());
    Ok(())
}

fn check() -> anyhow::Result<()> {
    const SECONDS: u16 = 300;
    let ticks = u32::from(SECONDS + 10) * Arena::TICK_RATE;
    lockstep::check(|| Arena::new(SECONDS), SEATS, ticks, autopilot::steer)?;
    println!("no non-determinism in {ticks} ticks of {SEATS} bots");
    Ok(())
}
