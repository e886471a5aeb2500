//! The command line's choices that apply to every workload.

use std::time::Duration;

use crate::libraries::Library;

pub struct Options {
    pub rounds: usize,
    pub duration: Duration,
    pub only: Vec<String>,
}

impl Options {
    pub fn select(&self, libraries: impl IntoIterator<Item = Library>) -> Vec<Library> {
        let is_named = |name: String| self.only.iter().any(|word| name.contains(&word.to_lowercase()));
        let is_wanted =
            |library: &Library| self.only.is_empty() || is_named(library.to_string().to_lowercase());
        libraries.into_iter().filter(is_wanted).collect()
    }
}
