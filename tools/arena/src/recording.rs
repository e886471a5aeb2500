//! Records each round to a file of its own. Players and bots share it.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tickwire::lobby::{Member, Notice};
use tickwire::lockstep::{Recorder, Save};

use crate::game::Arena;

/// The default records nothing.
#[derive(Default)]
pub struct Recording {
    path: Option<PathBuf>,
    rounds: u32,
}

impl Recording {
    /// A path that cannot be written is an error here, and not once the round has begun.
    pub fn to(path: &Path) -> anyhow::Result<Self> {
        // Skip the trial for a pipe, whose reader would take the trial's close for the end of the
        // replay.
        if path.is_file() || path.is_dir() || !path.exists() {
            ensure!(Save::open(path).is_err(), "{path:?} is a save; record to another file");
            Recorder::create(path).with_context(|| format!("cannot record to {path:?}"))?;
        }
        Ok(Self { path: Some(path.to_owned()), rounds: 0 })
    }

    pub fn on_notice(&mut self, notice: &Notice, member: &mut Member<Arena>) -> io::Result<()> {
        match notice {
            Notice::Started { .. } => self.start(member),
            Notice::Ended { .. } => Self::finish(member),
            _ => Ok(()),
        }
    }

    /// Rounds after the first get their number before the extension.
    fn start(&mut self, member: &mut Member<Arena>) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        self.rounds += 1;
        let path = if self.rounds == 1 {
            path.clone()
        } else {
            path.with_extension(format!("{}.twreplay", self.rounds))
        };
        Recorder::create(path).map(|recorder| member.record(recorder))
    }

    pub fn finish(member: &mut Member<Arena>) -> io::Result<()> {
        member.take_recorder().map_or(Ok(()), Recorder::finish)
    }
}
