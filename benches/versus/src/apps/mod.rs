//! The games: written once, and run on every library.

mod clients;
mod messages;
mod outcome;
mod servers;

pub use clients::{Behaviour, ONE_WAY_RATE};
pub use messages::{EVENT, INPUT, TICK, TICK_RATE, message, now, number};
pub use outcome::Outcome;
pub use servers::App;
