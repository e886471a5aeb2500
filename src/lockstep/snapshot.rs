//! A game's position in its match, and snapshots of it. Live play, playback and `check` all step the
//! game through `MatchPosition`, so they cannot differ.

use super::frame::InputFrame;
use super::game::{Game, LoadError, Tick};
use super::limits::read_tick;
use super::params::MatchParams;
use crate::base::bits::Zero;
use crate::base::bytes::{Reader, VecWriter};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct MatchPosition {
    /// The next tick to play.
    pub tick: u32,
    /// The previous tick's frame, which the next delta applies to.
    pub frame: InputFrame,
    /// How its inputs are unpacked. A replay must have them as its match did.
    pub zero: Zero,
}

impl MatchPosition {
    /// Plays one tick, and returns the checksum after it. `None` if the delta is malformed.
    pub fn step<G: Game>(&mut self, game: &mut G, params: &MatchParams, mut delta: &[u8]) -> Option<u32> {
        let before = self.frame.present();
        self.frame.apply(params, &mut delta)?;
        game.step(&Tick::new(self.tick, before, &self.frame, self.zero));
        self.tick += 1;
        Some(game.checksum())
    }

    pub fn snapshot(&self, game: &impl Game) -> Snapshot {
        let mut state: Vec<u8> = Vec::new();
        game.save(&mut state);
        Snapshot { position: self.clone(), checksum: game.checksum(), state }
    }
}

/// Everything needed to continue a match from between two ticks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Snapshot {
    position: MatchPosition,
    pub(super) checksum: u32,
    state: Vec<u8>,
}

impl Snapshot {
    pub fn tick(&self) -> u32 {
        self.position.tick
    }

    /// The frame of the tick before [`tick`](Self::tick).
    pub(super) fn frame(&self) -> &InputFrame {
        &self.position.frame
    }

    /// The size of the game's own state, in bytes.
    pub fn size(&self) -> usize {
        self.state.len()
    }

    pub fn restore(&self, game: &mut impl Game) -> Result<MatchPosition, LoadError> {
        game.load(&self.state)?;
        if game.checksum() != self.checksum {
            return Err("the checksum after loading is not the one that was saved".into());
        }
        Ok(self.position.clone())
    }

    pub fn to_bytes(&self, params: &MatchParams) -> Vec<u8> {
        VecWriter::collect(|out| {
            out.u32(self.tick()).u32(self.checksum);
            self.frame().write_delta(&InputFrame::default(), params, out);
            out.bytes(&self.state);
        })
    }

    pub fn from_bytes(bytes: &[u8], params: &MatchParams) -> Option<Self> {
        let (mut reader, mut frame) = (Reader(bytes), InputFrame::default());
        let (tick, checksum) = (read_tick(&mut reader)?, reader.u32()?);
        frame.apply(params, &mut reader.0)?;
        Some(Self {
            position: MatchPosition { tick, frame, zero: Zero::Exact },
            checksum,
            state: reader.rest().to_vec(),
        })
    }
}
