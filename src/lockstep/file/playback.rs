//! Steps a game through a replay.

use super::error::{FileError, require_game};
use super::replay::{Replay, Segment};
use crate::lockstep::game::Game;
use crate::lockstep::snapshot::MatchPosition;

/// Plays a [`Replay`] in a game, at the pace at which the caller steps it.
#[derive(Debug)]
pub struct Playback<G> {
    replay: Replay,
    game: G,
    /// The index of the segment that is being played.
    segment: usize,
    position: MatchPosition,
}

impl Replay {
    /// Loads the first snapshot into `game`.
    pub fn play<G: Game>(self, game: G) -> Result<Playback<G>, FileError> {
        require_game::<G>(&self.params)?;
        let mut playback = Playback { replay: self, game, segment: 0, position: MatchPosition::default() };
        playback.load_segment(0).map(|()| playback)
    }
}

impl<G: Game> Playback<G> {
    /// Plays the next tick and compares its checksum with the recorded one. Returns `false` at the end.
    /// After a [`Desync`](FileError::Desync) error the tick has still been played, and stepping can
    /// continue.
    pub fn step(&mut self) -> Result<bool, FileError> {
        while self.position.tick == self.segments()[self.segment].end {
            if self.segment + 1 == self.segments().len() {
                return Ok(false);
            }
            self.load_segment(self.segment + 1)?;
        }
        let (segment, tick) = (&self.replay.segments[self.segment], self.position.tick);
        let checksum = self.position.step(&mut self.game, &self.replay.params, segment.delta(tick));
        match segment.checksum(tick) {
            Some(recorded) if checksum != Some(recorded) => Err(FileError::Desync { tick }),
            _ => Ok(true),
        }
    }

    /// Seeks to just before a tick, or to the nearest recorded one. Seeking backwards replays from a
    /// snapshot, so it takes as long as stepping through those ticks.
    pub fn seek(&mut self, tick: u32) -> Result<(), FileError> {
        let segment = self.segments().iter().rposition(|segment| segment.start() <= tick).unwrap_or(0);
        if segment != self.segment || tick < self.position.tick {
            self.load_segment(segment)?;
        }
        while self.position.tick < tick.min(self.segments()[segment].end) {
            self.step()?;
        }
        Ok(())
    }

    fn segments(&self) -> &[Segment] {
        &self.replay.segments
    }

    fn load_segment(&mut self, segment: usize) -> Result<(), FileError> {
        let Segment { snapshot, .. } = &self.replay.segments[segment];
        self.position = snapshot.restore(&mut self.game).map_err(FileError::Load)?;
        self.segment = segment;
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
