//! Settings from a file, the environment and flags. It needs the `settings` feature.
//!
//! Each source that is added wins over those before it. A game can keep settings of its own in the
//! same places: it takes those out first.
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

mod file;
mod table;
mod units;
mod value;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

pub use file::read_text;
pub use table::Description;
pub use units::{parse_duration, parse_size};

use crate::config::Config;
use crate::error::Error;
use crate::security::redacted;
use crate::text::escaped;

const PREFIX: &str = "TICKWIRE_";

/// A setting is unknown or has a bad value, or its file cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct SettingsError {
    place: String,
    problem: String,
}

impl SettingsError {
    /// Both may quote what a user wrote.
    fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: escaped(redacted(place)).to_string(), problem: escaped(redacted(problem)).to_string() }
    }
}

#[derive(Debug, Clone)]
struct Entry {
    /// One, unless it is a list.
    values: Vec<String>,
    place: String,
    from_environment: bool,
}

/// Settings as text, each with the place that it came from.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Settings {
    entries: BTreeMap<String, Entry>,
    /// The names that the game has asked for, which a misspelt one may have meant.
    own_names: Vec<String>,
}

fn normalise(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '.'], "_")
}

impl Settings {
    /// Adds a TOML file.
    pub fn file(self, path: impl AsRef<Path>) -> Result<Self, SettingsError> {
        self.toml(&path.as_ref().display().to_string(), &read_text(path.as_ref())?)
    }

    /// Adds TOML text. `name` stands for it in errors.
    pub fn toml(mut self, name: &str, text: &str) -> Result<Self, SettingsError> {
        self.entries.append(&mut file::parse(name, text)?);
        Ok(self)
    }

    /// Adds the variables such as `TICKWIRE_MAX_CONNECTIONS`. Commas separate a list's items.
    ///
    /// An unknown one is an error only if it looks like a misspelling, because Kubernetes sets
    /// variables after the names of services.
    pub fn environment(mut self) -> Self {
        for (variable, value) in std::env::vars_os() {
            let (place, values) =
                (variable.to_string_lossy().into_owned(), vec![value.to_string_lossy().into_owned()]);
            if let Some(name) = place.strip_prefix(PREFIX).filter(|_| !value.is_empty()) {
                self.entries.insert(normalise(name), Entry { values, place, from_environment: true });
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

    /// Takes out one of the game's own settings.
    pub fn take<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>, SettingsError> {
        self.own_names.push(normalise(name));
        let entry = self.entries.remove(&normalise(name));
        entry.map(|entry| entry.parse(name, entry.only_value(name)?, str::parse)).transpose()
    }

    /// Takes out one of the game's own settings that is a list. A blank value is an error and not
    /// an empty list, since it is what a shell makes of a variable that is not set.
    pub fn take_list<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Vec<T>, SettingsError> {
        self.own_names.push(normalise(name));
        let Some(entry) = self.entries.remove(&normalise(name)) else { return Ok(Vec::new()) };
        if entry.values.iter().any(|value| value.trim().is_empty()) {
            return Err(SettingsError::new(&entry.place, format_args!("`{name}` has a blank value")));
        }
        let items =
            entry.values.iter().flat_map(|value| value.split(',')).filter(|item| !item.trim().is_empty());
        items.map(|item| entry.parse(name, item, str::parse)).collect()
    }

    /// Changes `config` by all the settings that are left, and validates it.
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
                let culprit = self.entries.get(setting).or_else(|| {
                    self.entries.iter().find(|(name, _)| name.contains(setting)).map(|found| found.1)
                });
                Err(SettingsError::new(culprit.map_or("the settings", |entry| &entry.place), error))
            }
            _ => Ok(config),
        }
    }

    fn check_unknown(&self, name: &str, entry: &Entry) -> Result<(), SettingsError> {
        let known = table::names().chain(self.own_names.iter().cloned());
        let nearest = known.map(|known| (strsim::damerau_levenshtein(name, &known), known)).min();
        let problem = match nearest {
            Some((distance, known)) if distance <= 1 + name.len() / 4 => format!("did you mean `{known}`?"),
            _ if entry.from_environment => return Ok(()),
            _ => "`tickwire config` lists them all".to_owned(),
        };
        Err(SettingsError::new(&entry.place, format_args!("there is no setting `{name}`; {problem}")))
    }
}

impl Entry {
    fn only_value(&self, name: &str) -> Result<&str, SettingsError> {
        match &self.values[..] {
            [value] => Ok(value),
            _ => Err(SettingsError::new(&self.place, format_args!("`{name}` takes one value"))),
        }
    }

    fn parse<T, E: Display>(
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
