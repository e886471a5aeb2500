//! Rooms with a roster and chat, in which [`lockstep`](crate::lockstep) matches are played.
//!
//! A server has one [`Lobby`], which does not need the game. Each player has a [`Member`], which owns a
//! copy of the game. A match starts when everybody in a room is ready. Both types are state machines
//! over messages on channels 30 and 31 of the native protocol, and their `update` methods connect them
//! to a host.
//!
//! ```
//! # use tickwire::lockstep::{Game, LoadError, Tick};
//! # #[derive(Default)]
//! # struct TugOfWar { rope: i32 }
//! # impl Game for TugOfWar {
//! #     const NAME: &str = "tug of war 1";
//! #     const INPUT_BITS: usize = 1;
//! #     type Input = bool;
//! #     fn step(&mut self, tick: &Tick<bool>) { self.rope -= i32::from(tick.input(0) == Some(&true)) }
//! #     fn save(&self, bytes: &mut Vec<u8>) { bytes.extend(self.rope.to_le_bytes()) }
//! #     fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError> { Ok(self.rope = i32::from_le_bytes(bytes.try_into()?)) }
//! # }
//! use std::time::Duration;
//! use tickwire::lobby::{Lobby, Member, Notice, Room};
//! use tickwire::{Config, Credentials, sim::Simulator};
//!
//! let (here, there) = ("192.0.2.1:7777".parse()?, "198.51.100.9:4000".parse()?);
//! let mut sim = Simulator::new(42);
//! let mut server = sim.server(here, Config::default())?;
//! let mut client = sim.client(there, here, &Credentials::trust_anyone(), Config::default())?;
//!
//! let mut lobby = Lobby::default();
//! let mut ada = Member::new("Ada", TugOfWar::default())?;
//! ada.join(Room::new("practice").min_players(1))?;
//! ada.set_ready(true);
//!
//! while ada.game().rope > -100 {
//!     let events = server.poll()?;
//!     lobby.update(&mut server, events);
//!
//!     let events = client.poll()?;
//!     ada.update(&mut client, events, |_game| true);
//!     while let Some(notice) = ada.next_notice() {
//!         if let Notice::Removed(refusal) = notice {
//!             return Err(refusal.into());
//!         }
//!     }
//!     sim.advance(Duration::from_millis(16));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod event_queue;
mod limits;
mod member;
mod message;
mod refusal;
mod room;
mod roster;
mod server;
mod update;

pub use limits::{Limits, MAX_CHAT};
pub use member::{Member, Notice};
pub use refusal::Refusal;
pub use room::{Room, Ticket};
pub use roster::Player;
pub use server::{Activity, JoinRequest, Lobby};

pub use crate::lockstep::message_queue::CHANNELS;
