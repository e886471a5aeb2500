//! The crate's error.

use tickwire::{DenyReason, DisconnectReason};

/// A test could not be set up or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The test, or a file that describes one or holds its results, is wrong.
    #[error("{0}")]
    Invalid(String),
    /// Not all the clients that the test starts with could connect.
    #[error("only {connected} of {wanted} clients connected: {reason}{}", connect_advice(*.connected, .reason))]
    #[non_exhaustive]
    Connect {
        /// How many connected.
        connected: usize,
        /// How many should have.
        wanted: usize,
        /// Why one of the others failed.
        reason: DisconnectReason,
    },
    /// This machine cannot run so many clients. That says nothing about the server.
    #[error("a limit of the generator, not of the server: {0}")]
    Generator(String),
    /// The swarm failed, or the game of a simulated test.
    #[error(transparent)]
    Swarm(#[from] tickwire::Error),
    /// A group's impaired link, the reading of a server's metrics or the handling of Ctrl-C, could not be set up.
    #[error("cannot set up the test: {0}")]
    System(std::io::Error),
}

/// By hand, since a derived one would make the cause a source too, and a chain of errors would show it twice.
impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::System(cause)
    }
}

/// What a user most often has to change when no client connects.
fn connect_advice(connected: usize, reason: &DisconnectReason) -> &'static str {
    match reason {
        DisconnectReason::NoAnswer if connected == 0 => "; check the address and the protocol",
        DisconnectReason::Denied(DenyReason::Refused(_)) if connected == 0 => {
            "; the game may want another hello"
        }
        _ => "",
    }
}

/// The message may quote user input, even a key that was given in place of a path, so it is redacted and
/// escaped.
pub(crate) fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::Invalid(tickwire::escaped(tickwire::redacted(problem)).to_string())
}
