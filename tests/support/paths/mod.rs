//! Plays a game over a simulated path, and measures what the player gets. The tests and
//! `cargo bench --bench paths` share it.
#![allow(dead_code, reason = "the tests and the benchmark each use their own part")]

pub mod game;
pub mod outcome;
pub mod rows;
pub mod scenario;
pub mod synthetic;

use std::time::Duration;

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
