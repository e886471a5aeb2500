//! `tickwire replay`: describes a recorded match, and checks its records.

use std::path::PathBuf;

use anyhow::Context;
use tickwire::lockstep::{FileError, Replay, ReplayEvent};

use crate::error::usage;
use crate::stdout::say;

#[derive(clap::Args)]
pub struct Args {
    /// A .twreplay file. The exit status is 0 if it is whole or was cut short, and 1 if it is damaged
    file: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let name = args.file.display().to_string().escape_debug().to_string();
    let replay = match Replay::open(&args.file) {
        Err(FileError::Empty) => return Ok(say("file     cut short before its first tick")?),
        Err(FileError::Io(cause)) => return Err(usage(format!("cannot read {name}: {cause}"))),
        opened => opened.context(name)?,
    };
    let (ticks, rate) = (replay.ticks(), replay.tick_rate());
    say(format!("game     {}", replay.game_name()))?;
    say(format!(
        "file     {}",
        if replay.is_whole() { "whole" } else { "cut short; it plays up to its last whole record" }
    ))?;
    say(format!(
        "length   {}, ticks {} to {} at {rate} Hz",
        clock(ticks.end - ticks.start, rate),
        ticks.start,
        ticks.end
    ))?;
    replay.players().try_for_each(|(seat, name)| say(format!("seat {seat:<3} {name}")))?;
    for (tick, event) in replay.events() {
        say(format!("{:<8} tick {tick}: {}", clock(tick - ticks.start.min(tick), rate), describe(event)))?;
    }
    Ok(())
}

fn clock(ticks: u32, rate: u32) -> String {
    let seconds = ticks / rate;
    format!("{}:{:02}", seconds / 60, seconds % 60)
}

fn describe(event: ReplayEvent) -> String {
    match event {
        ReplayEvent::Joined { seat, .. } => format!("seat {seat} joined"),
        ReplayEvent::Left { seat, .. } => format!("seat {seat} left"),
        ReplayEvent::Desync { seat, .. } => format!("seat {seat} fell out of step"),
        ReplayEvent::UndecidedDesync => "the players fell out of step; undecided who was right".to_owned(),
        ReplayEvent::Restored => "the recording goes on from a snapshot".to_owned(),
        other => format!("{other:?}"),
    }
}
