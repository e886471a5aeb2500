//! The lobby, lockstep, saves and replays, tested through the public API in the simulator.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod chaos;
mod check;
mod desyncs;
mod figures;
mod files;
mod hostile;
mod inputs;
mod overwriting;
mod pacing;
mod party;
mod resuming;
mod rooms;
mod seats;
#[path = "../support/tally.rs"]
mod tally;
mod users;
