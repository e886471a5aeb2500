//! A hot restart, apart from what carries its messages. `docs/restart-format.md` specifies it.

mod description;
mod exchange;
mod state;

pub(super) use description::Description;
pub(super) use exchange::{Channel, Kind, Message, NewProcess, OldProcess};
pub(super) use state::{restore, save};

use crate::base::Error;
use crate::base::saved::RestoreError;

/// That of the description and the state. A release reads every earlier one.
const VERSION: u32 = 1;

impl From<RestoreError> for Error {
    fn from(error: RestoreError) -> Self {
        Self::Restart(error.to_string())
    }
}
