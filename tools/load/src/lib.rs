//! Load-tests a game that runs on Tickwire.
//!
//! Write a [`Bot`], put it in a [`Group`], and give that to a [`LoadTest`], which keeps the
//! schedule and makes the [`Report`]. A [`Scenario`] builds a test from a file instead, and a
//! [`Relay`] puts a bad network between any UDP client and server.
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

mod bot;
mod cohort;
mod error;
mod group;
mod interrupt;
pub mod limits;
mod link;
mod load_test;
mod login;
mod misbehavior;
pub mod protocols;
mod relay;
mod report;
mod run;
mod scenario;
mod schedule;
mod search;
mod spelling;
mod summary;
mod trace_file;
mod units;
mod validate;
pub mod world;
pub mod zone;

pub use bot::{Bot, BotLibrary, Context, Operation};
pub use error::Error;
pub use group::Group;
pub use interrupt::interrupt_flag;
pub use link::LinkBuilder;
pub use load_test::{LoadTest, Progress};
pub use misbehavior::Misbehavior;
pub use relay::{Relay, RelayCounts};
/// The command draws its other pages with these.
#[doc(hidden)]
pub use report::html::{chart, page};
pub use report::{Counts, Margin, MisbehavingCounts, OperationStats, Report, Threshold, Verdict};
pub use scenario::{Preset, Scenario};
