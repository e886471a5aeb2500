//! The runs of a search, and what ended it.

use serde::{Deserialize, Serialize};

use super::bounded::at_most;

/// Doubling to the most clients and bisecting take fewer than 50.
const MAX_RUNS: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SearchRun {
    pub clients: usize,
    pub passed: bool,
    /// Its operations, and why it failed.
    pub notes: String,
}

/// Why a search got no further than its best run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SearchLimit {
    Server,
    Generator,
    /// The most clients that it was allowed to try passed.
    Maximum,
    /// It was interrupted, lost its server or met an error.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SearchResults {
    pub limited_by: SearchLimit,
    #[serde(deserialize_with = "at_most::<MAX_RUNS, _, _>")]
    pub runs: Vec<SearchRun>,
}

impl SearchResults {
    /// The server's capacity, if the search found it.
    pub(super) fn capacity(&self) -> Option<usize> {
        self.most_passed().filter(|_| self.limited_by == SearchLimit::Server)
    }

    fn most_passed(&self) -> Option<usize> {
        self.runs.iter().filter(|run| run.passed).map(|run| run.clients).max()
    }

    pub(super) fn describe(&self) -> String {
        let Some(clients) = self.most_passed() else { return "no run passed".to_owned() };
        let unknown = |cause: &str| format!("the capacity is unknown: {clients} clients passed, and {cause}");
        match self.limited_by {
            SearchLimit::Server => format!("the server's capacity is {clients} clients"),
            SearchLimit::Generator => unknown("the generator could not run more"),
            SearchLimit::Maximum => unknown("the search was to try no more"),
            SearchLimit::Unknown => unknown("the search ended early"),
        }
    }
}
