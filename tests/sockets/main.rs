//! The engine on real loopback sockets, on both back ends.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod drivers;
mod lifecycle;
mod operations;
mod protocols;
mod start_up;
#[path = "../support/mod.rs"]
mod support;
mod traffic;
