//! Steps a game through a replay.

use super::{FileError, Replay, require_game};
use crate::lockstep::Game;
use crate::lockstep::stage::Stage;

/// A game that plays a [`Replay`], at whatever pace it is stepped.
#[derive(Debug)]
pub struct Playback<G> {
    replay: Replay,
    game: G,
    run: usize,
    stage: Stage,
}

impl Replay {
    /// Loads the first snapshot into `game`.
    pub fn play<G: Game>(self, game: G) -> Result<Playback<G>, FileError> {
        require_game::<G>(&self.terms)?;
        let mut playback = Playback { replay: self, game, run: 0, stage: Stage::default() };
        playback.enter(0).map(|()| playback)
    }
}

impl<G: Game> Playback<G> {
    /// Plays the next tick and compares its checksum with the recorded one. Returns `false` at the
    /// end. After a [`Desync`](FileError::Desync) the tick has been played, and stepping can go on.
    pub fn step(&mut self) -> Result<bool, FileError> {
        while self.stage.tick == self.replay.runs[self.run].end {
            if self.run + 1 == self.replay.runs.len() {
                return Ok(false);
            }
            self.enter(self.run + 1)?;
        }
        let (run, tick) = (&self.replay.runs[self.run], self.stage.tick);
        let patch = run.frames.get(tick..tick + 1).unwrap_or_default();
        let checksum = self.stage.step(&mut self.game, &self.replay.terms, patch);
        match run.checksums.get((tick - run.snapshot.tick()) as usize) {
            Some(&recorded) if checksum != Some(recorded) => Err(FileError::Desync { tick }),
            _ => Ok(true),
        }
    }

    /// Goes to just before a tick, or as near as the recording has. Going back plays again from a
    /// snapshot, so it takes as long as those ticks do.
    pub fn seek(&mut self, tick: u32) -> Result<(), FileError> {
        let run = self.replay.runs.iter().rposition(|run| run.snapshot.tick() <= tick).unwrap_or(0);
        if run != self.run || tick < self.stage.tick {
            self.enter(run)?;
        }
        while self.stage.tick < tick.min(self.replay.runs[run].end) {
            self.step()?;
        }
        Ok(())
    }

    fn enter(&mut self, run: usize) -> Result<(), FileError> {
        self.stage = self.replay.runs[run].snapshot.restore(&mut self.game).map_err(FileError::Load)?;
        self.run = run;
        Ok(())
    }

    /// The next tick to be played.
    pub fn tick(&self) -> u32 {
        self.stage.tick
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
