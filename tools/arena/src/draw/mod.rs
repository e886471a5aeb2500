//! Drawing. It is done in software, on a page of a fixed size that is scaled to the window.

mod canvas;
pub mod chat;
pub mod colour;
pub mod field;
mod glyphs;
pub mod hud;
pub mod lobby;
mod names;
pub mod overlay;

pub use canvas::{Canvas, HEIGHT, WIDTH};
pub use names::names;
