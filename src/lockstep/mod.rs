//! Deterministic lockstep: every player steps the same game with the same inputs.
//!
//! Implement [`Game`], and give it to a [`Member`](crate::lobby::Member) of a [`lobby`](crate::lobby).
//! Only inputs and checksums cross the network, so the server does not need the game. [`check`] tests a
//! game for non-determinism, a [`Save`] resumes a match, and a [`Recorder`] writes a [`Replay`].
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
//! # Ok::<(), lockstep::CheckError>(())
//! ```

mod check;
mod client;
mod file;
mod frame;
mod game;
mod history;
mod input;
mod limits;
mod message;
pub(crate) mod message_queue;
mod name;
mod params;
mod seating;
mod server;
mod snapshot;

pub use check::{CheckError, check};
pub use client::MatchStats;
pub use file::{FileError, Playback, Recorder, Replay, ReplayEvent, Save};
pub use game::{Game, LoadError, Rules, Tick, checksum_of_save};
pub use limits::{MAX_INPUT_BITS, MAX_SEATS, MAX_TICK_RATE};

pub(crate) use client::{MatchClient, MatchEvent, Timing};
pub(crate) use message::{ClientMessage, Desync, ServerMessage};
pub(crate) use message_queue::{MessageQueue, OutgoingMessage};
pub(crate) use name::{Name, is_printable};
pub(crate) use params::MatchParams;
pub(crate) use seating::{Identity, Seating};
pub(crate) use server::MatchServer;
pub(crate) use snapshot::Snapshot;
