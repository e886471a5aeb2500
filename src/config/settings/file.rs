//! Reads a TOML file, whatever its encoding and line endings.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::entry::Entry;
use super::error::SettingsError;
use super::name::{MAX_NAME, normalise};

/// The most settings in one file, which is about ten times as many as the engine has.
const MAX_SETTINGS: usize = 4096;

/// Reads a text file of up to 1 MiB in UTF-8, or in UTF-16 with a byte order mark as PowerShell
/// writes it. The result has no mark, and `\n` for every kind of line end.
pub fn read_text(path: &Path) -> Result<String, SettingsError> {
    read_text_up_to(path, 1)
}

/// As [`read_text`], with another limit in MiB.
pub fn read_text_up_to(path: &Path, mebibytes: u32) -> Result<String, SettingsError> {
    let (mut bytes, limit) = (Vec::new(), u64::from(mebibytes) << 20);
    let read = std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| SettingsError::new(path.display(), cause))? as u64 > limit {
        return Err(SettingsError::new(path.display(), format!("it is larger than {mebibytes} MiB")));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(SettingsError::new(path.display(), "it is not text; save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

struct Document<'a> {
    name: &'a str,
    text: &'a str,
    /// The offset of each line's end.
    line_ends: Vec<usize>,
    entries: BTreeMap<String, Entry>,
}

/// Flattens the file's tables: `weight` under `[channel.3]` becomes `channel_3_weight`.
pub(super) fn parse(name: &str, text: &str) -> Result<BTreeMap<String, Entry>, SettingsError> {
    let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut document = Document { name, text, line_ends, entries: BTreeMap::new() };
    let table = DeTable::parse(text).map_err(|error| {
        let place = document.place(error.span().map_or(0, |span| span.start));
        SettingsError::new(
            place,
            format_args!("{}; a line is like `shards = 2` or `timeout = \"10s\"`", error.message()),
        )
    })?;
    document.add("", table.get_ref())?;
    Ok(document.entries)
}

impl Document<'_> {
    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.name, 1 + self.line_ends.partition_point(|&end| end < offset))
    }

    fn add(&mut self, prefix: &str, table: &DeTable) -> Result<(), SettingsError> {
        for (key, value) in table {
            let (name, place) =
                (normalise(&format!("{prefix}{}", key.get_ref())), self.place(key.span().start));
            if name.len() > MAX_NAME {
                return Err(SettingsError::new(
                    place,
                    format_args!("the name is longer than {MAX_NAME} bytes"),
                ));
            } else if self.entries.len() == MAX_SETTINGS {
                return Err(SettingsError::new(
                    place,
                    format_args!("there are more than {MAX_SETTINGS} settings"),
                ));
            }
            let items = match value.get_ref() {
                DeValue::Table(inner) => {
                    self.add(&format!("{name}_"), inner)?;
                    continue;
                }
                DeValue::Array(items) => items.iter().collect(),
                _ => vec![value],
            };
            let values = items
                .into_iter()
                .map(|item| item.get_ref().as_str().unwrap_or(&self.text[item.span()]).to_owned())
                .collect();
            if let Some(other) = self
                .entries
                .insert(name.clone(), Entry { values, place: place.clone(), from_environment: false })
            {
                return Err(SettingsError::new(
                    place,
                    format_args!("`{name}` is set at {} too", other.place),
                ));
            }
        }
        Ok(())
    }
}
