//! The ways in which a client can misbehave.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickwire::sim::Link;

use crate::error::{Error, invalid};

const CRAWL_BITS_PER_SECOND: u64 = 256_000;
/// The longest wait in a crawling link's queue.
const CRAWL_BUFFER: Duration = Duration::from_millis(100);

/// What the clients of [`LoadTest::misbehave`](crate::LoadTest::misbehave) do from a third of the way
/// through the test. It parses from its name, in any letter case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Misbehavior {
    /// They send nothing more, not even an ack or a close. Their bots are no longer called.
    Vanish,
    /// Their links fall to 256 kbit/s each way.
    Crawl,
    /// They go on sending and answering packets, but pause receiving. Their bots are still woken, and get
    /// no more messages.
    Deaf,
}

impl Misbehavior {
    const ALL: [Self; 3] = [Self::Vanish, Self::Crawl, Self::Deaf];

    fn name(self) -> &'static str {
        match self {
            Self::Vanish => "vanish",
            Self::Crawl => "crawl",
            Self::Deaf => "deaf",
        }
    }

    /// What it adds to a client's link, towards the server and towards the client.
    pub(crate) fn links(self) -> Option<[Link; 2]> {
        let slow = || Link::default().bandwidth(CRAWL_BITS_PER_SECOND, CRAWL_BUFFER);
        match self {
            // The server's datagrams still arrive, so that the report can give its reason for a close.
            Self::Vanish => Some([Link::default().loss(1.0), Link::default()]),
            Self::Crawl => Some([slow(), slow()]),
            Self::Deaf => None,
        }
    }
}

impl fmt::Display for Misbehavior {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Misbehavior {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let kind = Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
        kind.ok_or_else(|| invalid("the kinds of misbehavior are vanish, crawl and deaf"))
    }
}
