//! Where a game has got to in its match. Live play, playback and the check all step through here.

use super::frame::Frame;
use super::put::read_tick;
use super::{Game, LoadError, Put, Terms, Tick};
use crate::base::bytes::Reader;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Stage {
    /// The next tick to play.
    pub tick: u32,
    /// That of the tick before, which the next patch applies to.
    pub frame: Frame,
}

impl Stage {
    /// Plays one tick, and returns the checksum after it. `None` if the patch is not one.
    pub fn step<G: Game>(&mut self, game: &mut G, terms: &Terms, mut patch: &[u8]) -> Option<u32> {
        let before = self.frame.present();
        self.frame.apply(terms, &mut patch)?;
        game.step(&Tick::new(self.tick, before, &self.frame));
        self.tick += 1;
        Some(game.checksum())
    }

    pub fn snapshot(&self, game: &impl Game) -> Snapshot {
        let mut state: Vec<u8> = Vec::new();
        game.save(&mut state);
        Snapshot { stage: self.clone(), checksum: game.checksum(), state }
    }
}

/// All that it takes to play on from between two ticks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Snapshot {
    pub(super) stage: Stage,
    pub(super) checksum: u32,
    state: Vec<u8>,
}

impl Snapshot {
    pub fn tick(&self) -> u32 {
        self.stage.tick
    }

    /// The bytes of the game's own state.
    pub fn size(&self) -> usize {
        self.state.len()
    }

    pub fn restore(&self, game: &mut impl Game) -> Result<Stage, LoadError> {
        game.load(&self.state)?;
        if game.checksum() != self.checksum {
            return Err("the checksum after loading is not the one that was saved".into());
        }
        Ok(self.stage.clone())
    }

    pub fn to_bytes(&self, terms: &Terms) -> Vec<u8> {
        let mut bytes: Vec<u8> = Vec::new();
        self.stage.frame.write_patch(&Frame::default(), terms, bytes.u32(self.stage.tick).u32(self.checksum));
        bytes.bytes(&self.state);
        bytes
    }

    pub fn from_bytes(bytes: &[u8], terms: &Terms) -> Option<Self> {
        let (mut reader, mut frame) = (Reader(bytes), Frame::default());
        let (tick, checksum) = (read_tick(&mut reader)?, reader.u32()?);
        frame.apply(terms, &mut reader.0)?;
        Some(Self { stage: Stage { tick, frame }, checksum, state: reader.rest().to_vec() })
    }
}
