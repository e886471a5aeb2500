//! Saves and replays: two kinds of file, made of the same checksummed records.

mod error;
mod format;
mod playback;
mod recorder;
mod records;
mod replacement;
mod replay;
mod save;

pub use error::FileError;
pub use playback::Playback;
pub use recorder::Recorder;
pub use replay::{Replay, ReplayEvent};
pub use save::Save;
