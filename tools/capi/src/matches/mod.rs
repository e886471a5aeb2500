//! The lobby, and lockstep matches. They use channels 30 and 31.

mod files;
mod game;
mod lobby;
mod member;
mod notices;
