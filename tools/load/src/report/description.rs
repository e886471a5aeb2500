//! What a report says of its test, so that it can be read without the command that made it.

use serde::{Deserialize, Serialize};

use super::bounded::at_most;
use crate::limits::{MAX_GROUPS, MAX_SERVERS};

/// One for each group, and some for the test.
const MAX_SETTINGS: usize = MAX_GROUPS + 100;
const DIFFERS: &str = "differs between the generators";

/// Format 1 has none of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// When the first stage began, in UTC as RFC 3339 writes it.
    pub started_at: Option<String>,
    /// The addresses as they were given.
    #[serde(deserialize_with = "at_most::<MAX_SERVERS, _, _>")]
    pub servers: Vec<String>,
    /// Each a name and a value. None holds a key or the content of a message.
    #[serde(deserialize_with = "at_most::<MAX_SETTINGS, _, _>")]
    pub settings: Vec<(String, String)>,
    /// The seconds in an interval of a group's or an operation's timeline.
    pub interval: u64,
}

impl Description {
    /// Generators may know a server by different addresses, so only the number of servers must agree.
    pub fn is_of_same_test(&self, other: &Self) -> bool {
        (self.servers.len(), self.interval) == (other.servers.len(), other.interval)
    }

    pub fn add(&mut self, other: &Self) {
        self.started_at = self.started_at.take().into_iter().chain(other.started_at.clone()).min();
        for (own, other) in self.settings.iter_mut().zip(&other.settings) {
            if own != other {
                own.1 = DIFFERS.to_owned();
            }
        }
    }
}
