//! Helpers for running the same bot or server on every [`Protocol`]. The built-in scenarios and the apps
//! of `tickwire serve` use them.

use tickwire::{Mode, Protocol};

/// The bytes to put before each message: 0xFE on RakNet, and none otherwise.
///
/// RakNet reads a message's first byte as its type. Of the values left to applications, 0xFE is the one
/// that every implementation delivers.
pub fn prefix(protocol: Protocol) -> &'static [u8] {
    if protocol == Protocol::RakNet { &[0xFE] } else { &[] }
}

/// A message without its [`prefix`]. One that lacks the prefix is returned unchanged.
pub fn strip_prefix(protocol: Protocol, message: &[u8]) -> &[u8] {
    message.strip_prefix(prefix(protocol)).unwrap_or(message)
}

/// `wanted` if the protocol has that mode, and otherwise the protocol's first mode. For example, every
/// mode becomes `Reliable` on Radon.
pub fn nearest_mode(protocol: Protocol, wanted: Mode) -> Mode {
    if protocol.modes().contains(&wanted) { wanted } else { protocol.modes()[0] }
}
