//! Saves and replays: two kinds of file, made of the same checksummed records.

mod playback;
mod recorder;
mod records;
mod replay;
mod save;

use std::io;

pub use playback::Playback;
pub use recorder::Recorder;
pub use replay::{Incident, Replay};
pub use save::Save;

use super::{Game, LoadError, Terms};

/// A save or a replay could not be written, read or played.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is of another kind than the one named.
    #[error("this is not a Tickwire {0}")]
    Foreign(&'static str),
    /// The file has this format version, which is later than the library's.
    #[error("the file has format version {0}, and this program reads up to {known}; use a newer one", known = records::VERSION)]
    Newer(u16),
    /// Something in the file has changed since it was written.
    #[error("the file is damaged at byte {offset}: {problem}")]
    #[non_exhaustive]
    Damaged {
        /// Where the record starts.
        offset: usize,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A replay was cut short before its first snapshot, so there is nothing to play.
    #[error("the recording stopped before the match began")]
    Empty,
    /// The file is from the game with this name, and its name, tick rate or input size differs.
    #[error("the file is from another game or version: {0}")]
    OtherGame(String),
    /// The game refused a snapshot in the file.
    #[error("the game cannot load the file's state: {0}")]
    Load(LoadError),
    /// After this tick, the game's checksum was not the recorded one.
    #[error(
        "tick {0} came out differently from the recording; the game has changed, or is not deterministic"
    )]
    Desync(u32),
}

fn require_game<G: Game>(terms: &Terms) -> Result<(), FileError> {
    if terms.are_for::<G>() { Ok(()) } else { Err(FileError::OtherGame(terms.game.to_string())) }
}
