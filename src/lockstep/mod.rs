//! Deterministic lockstep: every player steps the same game with the same inputs.
//!
//! Implement [`Game`], and give it to a [`Member`](crate::lobby::Member) of a
//! [`lobby`](crate::lobby). Only inputs and checksums cross the network, and the server does not
//! need the game. [`check`] finds a game's own non-determinism, a [`Save`] resumes a match, and a
//! [`Recorder`] writes a [`Replay`].
//!
//! ```
//! use tickwire::lockstep::{self, Game, LoadError, Tick};
//!
//! /// Even seats pull one way, and odd seats the other.
//! #[derive(Default)]
//! struct TugOfWar {
//!     rope: i32,
//! }
//!
//! impl Game for TugOfWar {
//!     const NAME: &str = "tug of war 1";
//!     const INPUT_BITS: usize = 1;
//!     type Input = bool;
//!
//!     fn step(&mut self, tick: &Tick<bool>) {
//!         for (seat, _) in tick.inputs().filter(|(_, pulls)| **pulls) {
//!             self.rope += if seat % 2 == 0 { -1 } else { 1 };
//!         }
//!     }
//!
//!     fn save(&self, bytes: &mut Vec<u8>) {
//!         bytes.extend(self.rope.to_le_bytes());
//!     }
//!
//!     fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError> {
//!         self.rope = i32::from_le_bytes(bytes.try_into()?);
//!         Ok(())
//!     }
//! }
//!
//! lockstep::check(TugOfWar::default, 4, 1000, |game, seat| game.rope % 3 != seat as i32)?;
//! # Ok::<(), lockstep::Flaw>(())
//! ```

mod check;
mod client;
mod file;
mod frame;
mod game;
mod history;
mod message;
mod name;
mod outbox;
mod put;
mod seating;
mod server;
mod stage;
mod terms;

pub use check::{Flaw, check};
pub use client::MatchStats;
pub use file::{FileError, Incident, Playback, Recorder, Replay, Save};
pub use game::{Game, LoadError, Tick};

pub(crate) use client::{Outcome, Session, Timing};
pub(crate) use message::{Desync, FromSeat, ToSeat};
pub(crate) use name::{Name, is_printable};
pub(crate) use outbox::{CHANNELS, Outbox, Outgoing};
pub(crate) use put::{Put, whole};
pub(crate) use seating::{Identity, Seating};
pub(crate) use server::Conductor;
pub(crate) use stage::Snapshot;
pub(crate) use terms::Terms;

/// The most players in a match.
pub const MAX_SEATS: usize = 16;
/// The most that [`Game::INPUT_BITS`] can be.
pub const MAX_INPUT_BITS: usize = 256;
/// The most that [`Game::TICK_RATE`] can be.
pub const MAX_TICK_RATE: u32 = 120;

/// A match ends here, after 207 days at the highest rate, so sums of ticks cannot overflow.
const LAST_TICK: u32 = 1 << 31;

/// Microseconds on one end's clock. Signed, since a resumed match's tick 0 can be before the clock's.
type Moment = i64;
