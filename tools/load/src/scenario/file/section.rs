//! The tables of a scenario file. Keys are read in any letter case, and an error names its line.

use std::fmt::Display;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use crate::error::{Error, invalid};
use crate::spelling::suggestion;

/// A TOML table of the file, with what is needed to name a line in an error.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub table: &'a DeTable<'a>,
    pub offset: usize,
}

pub fn error_at(path: &Path, text: &str, offset: usize, problem: impl Display) -> Error {
    let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    invalid(format_args!("{}:{line}: {problem}", path.display()))
}

fn normalise(key: &str) -> String {
    key.to_ascii_lowercase().replace('-', "_")
}

impl<'a> Section<'a> {
    pub fn error(&self, offset: usize, problem: impl Display) -> Error {
        error_at(self.path, self.text, offset, problem)
    }

    /// What the paths in the file are relative to.
    pub fn folder(&self) -> &'a Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Refuses a key that is not one of these, or that is there in two spellings.
    pub fn allowing(self, keys: &[&str]) -> Result<Self, Error> {
        let mut spellings = vec![None; keys.len()];
        for key in self.table.keys() {
            let (name, plain) = (key.get_ref(), normalise(key.get_ref()));
            let problem = match keys.iter().position(|known| *known == plain) {
                Some(index) => match spellings[index].replace(name) {
                    Some(other) => {
                        format!("`{other}` and `{name}` are the same key; write `{plain}` for both")
                    }
                    None => continue,
                },
                None if plain == "thresholds" => {
                    "`thresholds` must come before the file's first [table]".to_owned()
                }
                None => format!("there is no `{name}` here; {}", suggestion(&plain, keys)),
            };
            return Err(self.error(key.span().start, problem));
        }
        Ok(self)
    }

    fn find(&self, key: &str) -> Option<&'a Spanned<DeValue<'a>>> {
        self.table.iter().find(|(name, _)| normalise(name.get_ref()) == key).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.find(key).is_some()
    }

    /// A key's value, or each of them if it has a list.
    fn values(&self, key: &str) -> &'a [Spanned<DeValue<'a>>] {
        match self.find(key).map(|value| (value, value.get_ref())) {
            Some((_, DeValue::Array(items))) => items,
            Some((value, _)) => std::slice::from_ref(value),
            None => &[],
        }
    }

    pub fn limit(&self, key: &str, limit: usize) -> Result<(), Error> {
        match self.values(key).get(limit) {
            Some(extra) => {
                Err(self.error(extra.span().start, format_args!("`{key}` takes at most {limit} entries")))
            }
            None => Ok(()),
        }
    }

    /// Refuses an empty list, or one of several values.
    fn require_single(&self, key: &str) -> Result<(), Error> {
        let wrong = match self.values(key) {
            [] => self.find(key),
            values => values.get(1),
        };
        wrong.map_or(Ok(()), |value| {
            Err(self.error(value.span().start, format_args!("`{key}` takes one value")))
        })
    }

    pub fn list<T, E: Display>(
        &self,
        key: &str,
        mut parse: impl FnMut(&str) -> Result<T, E>,
    ) -> Result<Vec<T>, Error> {
        let read = |value: &Spanned<DeValue>| {
            let wrong = |problem: &dyn Display| {
                self.error(value.span().start, format_args!("invalid `{key}`: {problem}"))
            };
            let text = match value.get_ref() {
                DeValue::String(text) => text.to_string(),
                DeValue::Table(_) | DeValue::Array(_) => return Err(wrong(&"expected a number or a text")),
                _ => self.text[value.span()].replace('_', ""),
            };
            parse(&text).map_err(|problem| wrong(&problem))
        };
        self.values(key).iter().map(read).collect()
    }

    pub fn get<T, E: Display>(
        &self,
        key: &str,
        parse: impl FnMut(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        self.require_single(key)?;
        Ok(self.list(key, parse)?.pop())
    }

    /// As [`list`](Self::list), for messages. A bare 1 could be meant as a digit or as a byte, so it is refused.
    pub fn texts<T, E: Display>(
        &self,
        key: &str,
        parse: impl FnMut(&str) -> Result<T, E>,
    ) -> Result<Vec<T>, Error> {
        match self.values(key).iter().find(|value| !value.get_ref().is_str()) {
            Some(value) => Err(self.error(
                value.span().start,
                format_args!("`{key}` takes a text in quotes, such as \"{{1:u8}}\""),
            )),
            None => self.list(key, parse),
        }
    }

    pub fn text<T, E: Display>(
        &self,
        key: &str,
        parse: impl FnMut(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        self.require_single(key)?;
        Ok(self.texts(key, parse)?.pop())
    }

    /// Its keys and values, as `delay 40ms, loss 3%, then 2 more`.
    pub fn describe(&self) -> String {
        let mut entries: Vec<_> = self.table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entry = |(key, value): (&Spanned<DeString>, &Spanned<DeValue>)| match value.get_ref() {
            DeValue::String(text) => format!("{} {text}", key.get_ref()),
            DeValue::Array(items) => format!("{} {} more", key.get_ref(), items.len()),
            _ => format!("{} {}", key.get_ref(), &self.text[value.span()]),
        };
        entries.into_iter().map(entry).collect::<Vec<_>>().join(", ")
    }

    pub fn require<T, E: Display>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<T, Error> {
        self.get(key, parse)?.ok_or_else(|| self.error(self.offset, format_args!("`{key}` is missing")))
    }

    pub fn section(&self, key: &str, keys: &[&str]) -> Result<Option<Self>, Error> {
        self.require_single(key)?;
        Ok(self.sections(key, keys)?.pop())
    }

    pub fn sections(&self, key: &str, keys: &[&str]) -> Result<Vec<Self>, Error> {
        let open = |value: &'a Spanned<DeValue<'a>>| match value.get_ref() {
            DeValue::Table(table) => Self { table, offset: value.span().start, ..*self }.allowing(keys),
            _ => Err(self.error(
                value.span().start,
                format_args!("`{key}` is a table with the keys {}", keys.join(", ")),
            )),
        };
        self.values(key).iter().map(open).collect()
    }
}
