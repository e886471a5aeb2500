//! Steps a game through a replay.

use super::error::{FileError, require_game};
use super::replay::{Replay, Section};
use crate::lockstep::game::Game;
use crate::lockstep::snapshot::MatchPosition;

/// Plays a [`Replay`] in a game, at the pace at which the caller steps it.
#[derive(Debug)]
pub struct Playback<G> {
    replay: Replay,
    game: G,
    /// The index of the section that is being played.
    section: usize,
    position: MatchPosition,
}

impl Replay {
    /// Loads the first snapshot into `game`.
    pub fn play<G: Game>(self, game: G) -> Result<Playback<G>, FileError> {
        require_game(&self.params, &game)?;
        let mut playback = Playback { replay: self, game, section: 0, position: MatchPosition::default() };
        playback.load_section(0).map(|()| playback)
    }
}

impl<G: Game> Playback<G> {
    /// Plays the next tick and compares its checksum with the recorded one. Returns `false` at the end.
    /// After a [`Desync`](FileError::Desync) error the tick has still been played, and stepping can
    /// continue.
    pub fn step(&mut self) -> Result<bool, FileError> {
        while self.position.tick == self.sections()[self.section].end {
            if self.section + 1 == self.sections().len() {
                return Ok(false);
            }
            self.load_section(self.section + 1)?;
        }
        let (section, tick) = (&self.replay.sections[self.section], self.position.tick);
        let checksum = self.position.step(&mut self.game, &self.replay.params, section.delta(tick));
        match section.checksum(tick) {
            Some(recorded) if checksum != Some(recorded) => Err(FileError::Desync { tick }),
            _ => Ok(true),
        }
    }

    /// Seeks to just before a tick, or to the nearest recorded one. Seeking backwards replays from a
    /// snapshot, so it takes as long as stepping through those ticks.
    pub fn seek(&mut self, tick: u32) -> Result<(), FileError> {
        let section = self.sections().iter().rposition(|section| section.start() <= tick).unwrap_or(0);
        if section != self.section || tick < self.position.tick {
            self.load_section(section)?;
        }
        while self.position.tick < tick.min(self.sections()[section].end) {
            self.step()?;
        }
        Ok(())
    }

    fn sections(&self) -> &[Section] {
        &self.replay.sections
    }

    fn load_section(&mut self, section: usize) -> Result<(), FileError> {
        let Section { snapshot, .. } = &self.replay.sections[section];
        self.position = snapshot.restore(&mut self.game).map_err(FileError::Load)?;
        (self.section, self.position.zero) = (section, self.replay.zero);
        Ok(())
    }

    /// The next tick to be played.
    pub fn tick(&self) -> u32 {
        self.position.tick
    }

    /// The game, after the last tick played.
    pub fn game(&self) -> &G {
        &self.game
    }

    /// What is being played.
    pub fn replay(&self) -> &Replay {
        &self.replay
    }
}
