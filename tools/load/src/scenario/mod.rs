//! Tests that need no code: the presets, and scenario files.

mod bot;
mod definition;
mod file;
mod journey;
mod payload;
mod script;
mod steps;
mod stream;
mod template;
mod ticks;
mod world_client;

#[cfg(test)]
pub(crate) use definition::idle_group;
pub use definition::{Preset, Scenario};
