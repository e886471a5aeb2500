//! Load-tests a game that runs on Tickwire.
//!
//! Write a [`Bot`], put it in a [`Group`], and give that to a [`LoadTest`], which keeps the
//! schedule and makes the [`Report`]. A [`Scenario`] builds a test from a file instead.
//!
//! ```no_run
//! use std::time::Duration;
//! use tickwire::{Message, Mode};
//! use tickwire_load::{Bot, Context, Group, LoadTest, Verdict};
//!
//! /// Asks once a second, and times the answer.
//! struct Asker(Duration);
//!
//! impl Bot for Asker {
//!     fn wake(&mut self, cx: &mut Context) {
//!         self.0 = cx.due();
//!         cx.request(Mode::Reliable, b"what time is it?");
//!         cx.wake_at(cx.due() + Duration::from_secs(1));
//!     }
//!
//!     fn message(&mut self, cx: &mut Context, message: &Message) {
//!         cx.count(message, None);
//!         cx.answered(self.0);
//!     }
//! }
//!
//! let report = LoadTest::new("127.0.0.1:7777")
//!     .group(Group::new("askers", || Asker(Duration::ZERO)))
//!     .stage(Duration::from_secs(30), 5000)
//!     .run()?;
//! println!("{report}");
//! assert_eq!(report.verdict(), Verdict::Passed);
//! # Ok::<(), tickwire_load::Error>(())
//! ```

// What is hidden here is shared with the `tickwire` command, and is not part of the API.
mod bot;
mod crowd;
#[doc(hidden)]
pub mod dialect;
mod group;
mod interrupt;
mod ledger;
#[doc(hidden)]
pub mod limits;
mod progress;
mod relay;
mod report;
mod run;
mod scenario;
mod schedule;
mod search;
mod session;
mod stall;
mod test;
#[doc(hidden)]
pub mod units;
#[doc(hidden)]
pub mod world;

pub use bot::{Bot, Context};
pub use group::Group;
#[doc(hidden)]
pub use interrupt::stop_flag;
#[doc(hidden)]
pub use relay::{Relay, raise_file_limit};
pub use report::{Counts, Report, Threshold, Verdict};
pub use scenario::{Preset, Scenario};
pub use test::{LoadTest, Progress};

/// A test could not be set up or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The test, or a file that describes one or holds its results, is wrong.
    #[error("{0}")]
    Invalid(String),
    /// Not all the clients that the test starts with could connect.
    #[error("only {connected} of {wanted} clients connected: {reason}")]
    #[non_exhaustive]
    Connect {
        /// How many had.
        connected: usize,
        /// How many should have.
        wanted: usize,
        /// Why one could not.
        reason: tickwire::DisconnectReason,
    },
    /// The swarm failed.
    #[error(transparent)]
    Swarm(#[from] tickwire::Error),
    /// A group's impaired link, or the handling of Ctrl-C, could not be set up.
    #[error("cannot set up the test: {0}")]
    System(#[from] std::io::Error),
}

/// The problem may quote a name, a path or a key given in place of one.
fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::Invalid(tickwire::escaped(tickwire::redacted(problem)).to_string())
}
