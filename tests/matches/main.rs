//! The lobby, lockstep, saves and replays, tested through the public API in the simulator.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod chaos;
mod check;
mod desyncs;
mod figures;
mod files;
#[cfg(unix)]
mod fork;
mod harness;
mod hash_game;
mod hostile;
mod inputs;
mod names;
mod overwriting;
mod pacing;
mod resuming;
mod rooms;
mod seats;
mod users;
