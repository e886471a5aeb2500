//! Saves and replays: two kinds of file, made of the same checksummed records.

mod playback;
mod recorder;
mod records;
mod replacement;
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
    /// The file is of another kind.
    #[error("this is not a Tickwire {expected}")]
    #[non_exhaustive]
    Foreign {
        /// "save" or "replay".
        expected: &'static str,
    },
    /// The file's format is later than the library's.
    #[error(
        "the file has format version {version}, and this program reads up to {}; use a newer one",
        records::VERSION
    )]
    #[non_exhaustive]
    Newer {
        /// The file's.
        version: u16,
    },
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
    /// The game's name, tick rate or input size differs from the file's, or it has too few seats.
    #[error("the file is from another game or version: {game_name}")]
    #[non_exhaustive]
    OtherGame {
        /// The file's.
        game_name: String,
    },
    /// The game refused a snapshot in the file. Its reason may quote the file, so it is shown escaped.
    #[error("the game cannot load the file's state: {}", .0.to_string().escape_debug())]
    Load(LoadError),
    /// The game's checksum was not the recorded one.
    #[error(
        "tick {tick} came out differently from the recording; the game has changed, or is not deterministic"
    )]
    #[non_exhaustive]
    Desync {
        /// The tick after which it differed.
        tick: u32,
    },
}

fn require_game<G: Game>(terms: &Terms) -> Result<(), FileError> {
    if terms.are_for::<G>() {
        Ok(())
    } else {
        Err(FileError::OtherGame { game_name: terms.game.to_string() })
    }
}
