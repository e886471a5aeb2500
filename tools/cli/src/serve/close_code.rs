//! The codes with which `serve` closes connections.

/// The server is shutting down.
pub const SHUTTING_DOWN: u32 = 0;
/// The client does not read fast enough.
pub const TOO_SLOW: u32 = 1;
