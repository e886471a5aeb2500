//! Clients that misbehave on purpose, to show what they cost the healthy ones.

mod kind;
mod runner;

pub use kind::Misbehavior;
pub(crate) use runner::MisbehavingClients;
