//! One setting as text, with the file line, variable or flag that it came from.

use std::fmt::Display;

use super::error::SettingsError;

#[derive(Clone)]
pub(super) struct Entry {
    /// One value, or the items of a list.
    pub values: Vec<String>,
    pub place: String,
    pub from_environment: bool,
}

/// Leaves out the values, which may be secrets.
impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entry").field("place", &self.place).finish_non_exhaustive()
    }
}

impl Entry {
    pub fn blank(&self, name: &str) -> SettingsError {
        SettingsError::new(&self.place, format_args!("`{name}` has a blank value; give it one, or remove it"))
    }

    pub fn only_value(&self, name: &str) -> Result<&str, SettingsError> {
        match &self.values[..] {
            [value] => Ok(value),
            _ => Err(SettingsError::new(&self.place, format_args!("`{name}` takes one value"))),
        }
    }

    pub fn parse<T, E: Display>(
        &self,
        name: &str,
        text: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, SettingsError> {
        parse(text.trim()).map_err(|problem| {
            SettingsError::new(&self.place, format_args!("invalid `{name}` \"{text}\": {problem}"))
        })
    }
}
