//! Connections' ids.

/// Names one connection, and never a later one. Its low 32 bits are an index below `max_connections`.
pub type tickwire_connection = u64;

/// An id that no connection has. Use it for "none", since 0 is a valid id.
pub const TICKWIRE_NO_CONNECTION: u64 = 0xFFFF_FFFF_FFFF_FFFF;
