//! One seed picks a configuration, a workload and the faults. Every event is checked against the
//! promises; then the network heals, and everything must drain.
//!
//! `TICKWIRE_SEEDS=0..100000` runs other seeds, and `TICKWIRE_SEEDS=7` just one.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod choices;
mod cluster;
mod conversation;
mod flow;
mod single;
#[path = "../support/mod.rs"]
mod support;

/// The milliseconds of the steps in which a healed network must drain: 200 s in all.
fn lengthening_steps() -> impl Iterator<Item = u64> {
    (10..).map(|span| span.min(100)).take(2040)
}
