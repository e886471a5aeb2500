//! Replication's promises, tested through the public API in the simulator.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod chaos;
mod fields;
mod interest;
mod kinds;
mod layouts;
mod malformed;
mod playout;
mod priority;
mod rig;
#[path = "../support/mod.rs"]
mod support;
mod workers;
