//! Tests that need no code: the presets, and scenario files.

mod bot;
mod definition;
mod file;
mod payload;
mod section;
mod ticks;
mod tokens;

pub use definition::{Preset, Scenario};
