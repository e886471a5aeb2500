//! The protocol's promises, tested through the public API in the simulator.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod admission;
mod back_pressure;
mod bits;
mod bundles;
mod clock;
mod congestion;
mod connections;
mod crowds;
mod encryption;
mod hard_paths;
mod hostile;
mod links;
mod loss;
mod modes;
mod options;
mod pair;
mod parameters;
#[path = "../support/paths/mod.rs"]
mod path_harness;
mod path_measures;
mod paths;
mod radon;
mod raknet;
mod recorded;
mod redirects;
mod reset;
mod restarts;
mod statistics;
#[path = "../support/mod.rs"]
mod support;
mod tokens;
mod verdicts;
mod workers;
