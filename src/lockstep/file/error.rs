//! The error of saves and replays.

use std::io;

use super::format::VERSION;
use crate::lockstep::game::{Game, LoadError};
use crate::lockstep::params::MatchParams;

/// A save or a replay could not be written, read or played.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The operating system reported an error.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file does not start with this format's magic bytes.
    #[error("this is not a Tickwire {expected}")]
    #[non_exhaustive]
    Foreign {
        /// "save" or "replay".
        expected: &'static str,
    },
    /// The file's format version is newer than this library reads.
    #[error(
        "the file has format version {version}, and this program reads up to {}; use a newer one",
        VERSION
    )]
    #[non_exhaustive]
    Newer {
        /// The file's format version.
        version: u16,
    },
    /// The file is corrupt.
    #[error("the file is damaged at byte {offset}: {problem}")]
    #[non_exhaustive]
    Damaged {
        /// Where the record starts.
        offset: usize,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A replay was truncated before its first snapshot, so there is nothing to play.
    #[error("the recording stopped before the match began")]
    Empty,
    /// The game's name, tick rate or input size differs from the file's, or it has too few seats.
    #[error("the file is from another game or version: {game_name}")]
    #[non_exhaustive]
    OtherGame {
        /// The name of the file's game.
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

/// Fails unless a file with these parameters was written by this game.
pub(super) fn require_game(params: &MatchParams, game: &impl Game) -> Result<(), FileError> {
    if params.is_for(game) {
        Ok(())
    } else {
        Err(FileError::OtherGame { game_name: params.game.to_string() })
    }
}
