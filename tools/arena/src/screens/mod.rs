//! What the window can show, and what keys do there.

mod chat;
mod files;
mod keyboard;
mod network_stats;
mod online;
mod viewer;

pub use files::Files;
pub use online::Online;
pub use viewer::Viewer;
