//! How the built-in scenarios, and the apps that answer them, make do on each protocol.

use tickwire::{Mode, Protocol};

/// What goes before each message. Of the first bytes that RakNet leaves to applications, this is
/// the one that every implementation passes on.
pub fn prefix(protocol: Protocol) -> &'static [u8] {
    if protocol == Protocol::RakNet { &[0xFE] } else { &[] }
}

/// A message without its prefix. One that has none is left whole.
pub fn strip(protocol: Protocol, message: &[u8]) -> &[u8] {
    message.strip_prefix(prefix(protocol)).unwrap_or(message)
}

/// The wanted mode if the protocol has it, and otherwise the one that it does have.
pub fn nearest_mode(protocol: Protocol, wanted: Mode) -> Mode {
    if protocol.modes().contains(&wanted) { wanted } else { protocol.modes()[0] }
}
