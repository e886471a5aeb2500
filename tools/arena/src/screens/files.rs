//! A player's saves and replays.

use std::io;
use std::path::PathBuf;
use std::thread::JoinHandle;

use tickwire::lobby::{Member, Notice};
use tickwire::lockstep::{Recorder, Save};

use super::chat::Chat;
use crate::game::Arena;

pub struct Files {
    save_path: PathBuf,
    replay_path: Option<PathBuf>,
    to_resume: Option<Save>,
    writing: Option<JoinHandle<io::Result<()>>>,
    rounds: u32,
}

impl Files {
    pub fn new(save_path: PathBuf, replay_path: Option<PathBuf>, to_resume: Option<Save>) -> Self {
        Self { save_path, replay_path, to_resume, writing: None, rounds: 0 }
    }

    pub(super) fn on_notice(&mut self, notice: &Notice, member: &mut Member<Arena>, chat: &mut Chat) {
        let outcome = match notice {
            Notice::Started { .. } => self.start_recording(member),
            Notice::Ended { .. } => Self::finish_recording(member),
            _ => Ok(()),
        };
        outcome.unwrap_or_else(|error| chat.warn(format!("Cannot record: {error}")));
        if let Some(save) = self.to_resume.take_if(|_| member.player().is_some()) {
            let tick = save.tick();
            match member.resume(save) {
                Ok(()) => chat.tell(format!("The next round goes on from tick {tick} of the save")),
                Err(refusal) => chat.warn(format!("Cannot resume: {refusal}")),
            }
        }
    }

    /// Rounds after the first get their number before the extension.
    fn start_recording(&mut self, member: &mut Member<Arena>) -> io::Result<()> {
        let Some(path) = &self.replay_path else { return Ok(()) };
        self.rounds += 1;
        let path = if self.rounds == 1 {
            path.clone()
        } else {
            path.with_extension(format!("{}.twreplay", self.rounds))
        };
        Recorder::create(path).map(|recorder| member.record(recorder))
    }

    fn finish_recording(member: &mut Member<Arena>) -> io::Result<()> {
        member.take_recorder().map_or(Ok(()), Recorder::finish)
    }

    pub(super) fn save(&mut self, member: &Member<Arena>, chat: &mut Chat) {
        match member
            .save()
            .filter(|_| self.writing.is_none())
            .map(|save| save.write_in_background(&self.save_path))
        {
            Some(Ok(thread)) => self.writing = Some(thread),
            Some(Err(error)) => chat.warn(format!("Cannot save: {error}")),
            None => {}
        }
    }

    pub(super) fn update(&mut self, chat: &mut Chat) {
        match self.writing.take_if(|thread| thread.is_finished()).map(joined) {
            Some(Ok(())) => chat.tell(format!("Saved to {}", self.save_path.display())),
            Some(Err(error)) => chat.warn(format!("Cannot save to {}: {error}", self.save_path.display())),
            None => {}
        }
    }

    /// Waits for what is still being written.
    pub(super) fn close(&mut self, member: &mut Member<Arena>) -> io::Result<()> {
        self.writing.take().map_or(Ok(()), joined).and(Self::finish_recording(member))
    }
}

fn joined(thread: JoinHandle<io::Result<()>>) -> io::Result<()> {
    thread.join().unwrap_or_else(|_| Err(io::Error::other("the writer panicked")))
}
