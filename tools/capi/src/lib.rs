//! The C API. `include/tickwire.h` is generated from these items and their comments.
#![allow(unsafe_code, non_camel_case_types, reason = "it is a C interface")]
#![allow(clippy::missing_safety_doc, reason = "the header states the rules once: pointers are null or valid")]
#![allow(unsafe_op_in_unsafe_fn, reason = "what is unsafe is C's pointers, under those rules")]
#![allow(dead_code, reason = "some constants are there for C alone")]

mod config;
mod connection;
mod event_queue;
mod events;
mod host;
mod log;
mod pointers;
mod poll;
mod reasons;
mod recorder;
mod send;
mod stats;
mod status;
mod tokens;
mod verdicts;
