//! The C API. `include/tickwire.h` is generated from these items and their comments.
#![allow(unsafe_code, non_camel_case_types, reason = "it is a C interface")]
#![allow(clippy::missing_safety_doc, reason = "the header states the rules once: pointers are null or valid")]
#![allow(unsafe_op_in_unsafe_fn, reason = "what is unsafe is C's pointers, under those rules")]
#![allow(dead_code, reason = "some constants are there for C alone")]

mod bits;
mod callbacks;
mod config;
mod connection;
mod credentials;
mod event_queue;
mod events;
#[cfg(all(feature = "server", target_os = "linux"))]
mod handler;
mod host;
mod log;
mod matches;
mod metrics;
mod peers;
mod pointers;
mod poll;
mod reasons;
mod recorder;
mod replication;
mod restart;
mod send;
mod server;
#[cfg(feature = "server")]
mod services;
mod simulator;
mod stats;
mod status;
mod tokens;
mod transport;
mod unavailable;
mod user_pointers;
mod verdicts;
mod workers;
