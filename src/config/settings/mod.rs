//! Settings from a file, the environment and flags. It needs the `settings` feature.
//!
//! A later source overrides an earlier one. A game can keep its own settings in the same sources: it
//! removes those with [`Settings::take`], and [`Settings::apply`] reads the rest as the engine's.
//!
//! ```
//! use tickwire::Config;
//! use tickwire::settings::Settings;
//!
//! let mut settings = Settings::default()
//!     .toml("game.toml", "max_connections = 5000\nmap = 'harbour'")?
//!     .environment()
//!     .flags(["--timeout", "20s"])?;
//! let map: Option<String> = settings.take("map")?;
//! let config = settings.apply(Config::default())?;
//! assert_eq!(map.as_deref(), Some("harbour"));
//! assert!(config.to_toml().contains("max_connections = 5000"));
//! # Ok::<(), tickwire::settings::SettingsError>(())
//! ```

mod entry;
mod environment;
mod error;
mod file;
mod name;
mod quoting;
mod table;
mod units;
mod value;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use entry::Entry;
use environment::{is_about_security, is_service_link, setting_name};
pub use error::SettingsError;
pub use file::{read_text, read_text_up_to};
use name::{MAX_NAME, normalise};
pub use quoting::{escape_controls, quote};
pub use table::Description;
pub use units::{parse_duration, parse_positive_duration, parse_size};

use crate::base::Error;
use crate::config::Config;

/// Settings as unparsed text, each with the file line, variable or flag that it came from.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Settings {
    entries: BTreeMap<String, Entry>,
    /// The names of the game's own settings, which are candidates for "did you mean".
    game_names: Vec<String>,
}

impl Settings {
    /// Adds a TOML file.
    pub fn file(self, path: impl AsRef<Path>) -> Result<Self, SettingsError> {
        self.toml(&path.as_ref().display().to_string(), &read_text(path.as_ref())?)
    }

    /// Adds TOML text. Errors show `name` in place of a file name.
    pub fn toml(mut self, name: &str, text: &str) -> Result<Self, SettingsError> {
        self.entries.append(&mut file::parse(name, text)?);
        Ok(self)
    }

    /// Adds the variables such as `TICKWIRE_MAX_CONNECTIONS`. Commas separate a list's items.
    ///
    /// Other programs set such variables too, so an unknown one is an error only if it looks like a
    /// misspelling, or like a security setting such as `TICKWIRE_TOKEN_KEY_FILE`. An empty variable
    /// counts as not set, except for a security setting, where it is an error.
    pub fn environment(mut self) -> Self {
        for (variable, value) in std::env::vars_os() {
            let (place, values) =
                (variable.to_string_lossy().into_owned(), vec![value.to_string_lossy().into_owned()]);
            if let Some(name) =
                setting_name(&place).filter(|name| !value.is_empty() || is_about_security(name))
            {
                self.entries.insert(name, Entry { values, place, from_environment: true });
            }
        }
        self
    }

    /// Adds flags: `--max-connections 5000` or `--max-connections=5000`. One without a value is
    /// `true`, and one that is repeated makes a list.
    pub fn flags(
        mut self,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, SettingsError> {
        let (mut arguments, mut given) = (arguments.into_iter().map(Into::into).peekable(), BTreeMap::new());
        while let Some(argument) = arguments.next() {
            let flag = argument
                .strip_prefix("--")
                .ok_or_else(|| SettingsError::new(&argument, "expected a flag such as --shards"))?;
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, value.to_owned()),
                None => (
                    flag,
                    arguments.next_if(|next: &String| !next.starts_with("--")).unwrap_or("true".to_owned()),
                ),
            };
            let empty = Entry { values: Vec::new(), place: format!("--{name}"), from_environment: false };
            given.entry(normalise(name)).or_insert(empty).values.push(value);
        }
        self.entries.append(&mut given);
        Ok(self)
    }

    /// Removes and parses one of the game's own settings. A blank value is an error if the name is that
    /// of a security setting, such as `token_key` or `admin_password`.
    pub fn take<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>, SettingsError> {
        let Some(entry) = self.take_entry(name) else { return Ok(None) };
        let value = entry.only_value(name)?;
        if value.trim().is_empty() && is_about_security(&normalise(name)) {
            return Err(entry.blank(name));
        }
        entry.parse(name, value, str::parse).map(Some)
    }

    /// Removes and parses one of the game's own settings that is a list. A value without items is an
    /// error, not an empty list, because a shell turns `--block="$UNSET"` into just that.
    pub fn take_list<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Vec<T>, SettingsError> {
        let Some(entry) = self.take_entry(name) else { return Ok(Vec::new()) };
        if entry.values.iter().any(|value| items(value).next().is_none()) {
            return Err(entry.blank(name));
        }
        entry
            .values
            .iter()
            .flat_map(|value| items(value))
            .map(|item| entry.parse(name, item, str::parse))
            .collect()
    }

    fn take_entry(&mut self, name: &str) -> Option<Entry> {
        self.game_names.push(normalise(name));
        self.entries.remove(&normalise(name))
    }

    /// Applies all remaining settings to `config`, and validates the result.
    pub fn apply(self, mut config: Config) -> Result<Config, SettingsError> {
        for (name, entry) in &self.entries {
            match table::find(name) {
                Some(setting) => {
                    let text =
                        if setting.is_list() { &entry.values.join(",") } else { entry.only_value(name)? };
                    config = entry.parse(name, text, |text| setting.set(config, text))?;
                }
                None => self.check_unknown(name, entry)?,
            }
        }
        match config.validate() {
            Err(ref error @ Error::Config { setting, .. }) => {
                let source = self.entries.get(setting).or_else(|| {
                    self.entries.iter().find(|(name, _)| name.contains(setting)).map(|found| found.1)
                });
                Err(SettingsError::new(source.map_or("the settings", |entry| &entry.place), error))
            }
            _ => Ok(config),
        }
    }

    fn check_unknown(&self, name: &str, entry: &Entry) -> Result<(), SettingsError> {
        let problem = match self.nearest_name(name) {
            _ if entry.from_environment && is_service_link(name) => return Ok(()),
            Some(known) => format!("did you mean `{known}`?"),
            None if entry.from_environment && !is_about_security(name) => return Ok(()),
            None => "`tickwire config` lists them all".to_owned(),
        };
        Err(SettingsError::new(&entry.place, format_args!("there is no setting `{name}`; {problem}")))
    }

    /// The known setting to suggest for an unknown name: one within a few typos, or a security setting
    /// that the name contains, as `token_key_file` contains `token_key`.
    fn nearest_name(&self, name: &str) -> Option<String> {
        let known =
            || table::names().chain(self.game_names.iter().cloned()).filter(|_| name.len() <= MAX_NAME);
        let nearest = known().map(|known| (strsim::damerau_levenshtein(name, &known), known)).min();
        let within = || known().filter(|known| is_about_security(known) && name.contains(known));
        let misspelt = nearest.filter(|(distance, _)| *distance <= 1 + name.len() / 4);
        misspelt.map(|(_, known)| known).or_else(|| within().max_by_key(String::len))
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|item| !item.trim().is_empty())
}
