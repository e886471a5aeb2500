//! The engine on real sockets, on every back end.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod addresses;
mod agones;
mod drivers;
mod lifecycle;
mod operations;
mod protocols;
mod start_up;
#[path = "../support/mod.rs"]
mod support;
mod traffic;
mod xdp;
