//! A player's saves and replays.

use std::io;
use std::path::PathBuf;
use std::thread::JoinHandle;

use tickwire::lobby::{Member, Notice};
use tickwire::lockstep::Save;

use super::chat::Chat;
use crate::game::Arena;
use crate::recording::Recording;

pub struct Files {
    save_path: PathBuf,
    recording: Recording,
    to_resume: Option<Save>,
    writing: Vec<JoinHandle<io::Result<()>>>,
}

impl Files {
    pub fn new(save_path: PathBuf, recording: Recording, to_resume: Option<Save>) -> Self {
        Self { save_path, recording, to_resume, writing: Vec::new() }
    }

    pub(super) fn on_notice(&mut self, notice: &Notice, member: &mut Member<Arena>, chat: &mut Chat) {
        let outcome = self.recording.on_notice(notice, member);
        outcome.unwrap_or_else(|error| chat.warn(format!("Cannot record: {error}")));
        if let Some(save) = self.to_resume.take_if(|_| member.player().is_some()) {
            let tick = save.tick();
            match member.resume(save) {
                Ok(()) => chat.info(format!("The next round goes on from tick {tick} of the save")),
                Err(refusal) => chat.warn(format!("Cannot resume: {refusal}")),
            }
        }
    }

    pub(super) fn save(&mut self, member: &Member<Arena>, chat: &mut Chat) {
        match member.save().map(|save| save.write_in_background(&self.save_path)) {
            Some(Ok(thread)) => self.writing.push(thread),
            Some(Err(error)) => chat.warn(format!("Cannot save: {error}")),
            None => {}
        }
    }

    pub(super) fn update(&mut self, chat: &mut Chat) {
        for outcome in self.writing.extract_if(.., |thread| thread.is_finished()).map(join_writer) {
            match outcome {
                Ok(()) => chat.info(format!("Saved to {}", self.save_path.display())),
                Err(error) => chat.warn(format!("Cannot save to {}: {error}", self.save_path.display())),
            }
        }
    }

    /// Waits for what is still being written.
    pub(super) fn close(&mut self, member: &mut Member<Arena>) -> io::Result<()> {
        self.writing.drain(..).map(join_writer).fold(Recording::finish(member), Result::and)
    }
}

fn join_writer(thread: JoinHandle<io::Result<()>>) -> io::Result<()> {
    thread.join().unwrap_or_else(|_| Err(io::Error::other("the writer panicked")))
}
