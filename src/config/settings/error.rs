//! The error for a bad setting or an unreadable file.

use std::fmt::Display;

use crate::base::text::escaped;
use crate::security::redacted;

/// A setting is unknown or has a bad value, or its file cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct SettingsError {
    place: String,
    problem: String,
}

impl SettingsError {
    /// Both arguments may quote user input, so secrets are redacted and control characters escaped.
    pub(super) fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: escaped(redacted(place)).to_string(), problem: escaped(redacted(problem)).to_string() }
    }
}
