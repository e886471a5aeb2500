//! The command line's choices for the workloads.

use std::path::PathBuf;
use std::time::Duration;

use crate::libraries::Library;

pub struct Options {
    pub rounds: usize,
    pub duration: Duration,
    pub only: Vec<String>,
    pub rows: Vec<String>,
    pub traces: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
}

/// No words choose everything.
fn is_chosen(name: &str, words: &[String]) -> bool {
    words.is_empty() || words.iter().any(|word| name.to_lowercase().contains(&word.to_lowercase()))
}

impl Options {
    pub fn select(&self, libraries: impl IntoIterator<Item = Library>) -> Vec<Library> {
        libraries.into_iter().filter(|library| self.wants_library(&library.to_string())).collect()
    }

    pub fn wants_library(&self, name: &str) -> bool {
        is_chosen(name, &self.only)
    }

    pub fn wants_row(&self, name: &str) -> bool {
        is_chosen(name, &self.rows)
    }
}
