//! The crate's error.

/// A test could not be set up or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The test, or a file that describes one or holds its results, is wrong.
    #[error("{0}")]
    Invalid(String),
    /// Not all the clients that the test starts with could connect.
    #[error("only {connected} of {wanted} clients connected: {reason}")]
    #[non_exhaustive]
    Connect {
        /// How many connected.
        connected: usize,
        /// How many should have.
        wanted: usize,
        /// Why one of the others failed.
        reason: tickwire::DisconnectReason,
    },
    /// This machine cannot run so many clients. That says nothing about the server.
    #[error("a limit of the generator, not of the server: {0}")]
    Generator(String),
    /// The swarm failed, or the game of a simulated test.
    #[error(transparent)]
    Swarm(#[from] tickwire::Error),
    /// A group's impaired link, the reading of a server's metrics or the handling of Ctrl-C, could not be set up.
    #[error("cannot set up the test: {0}")]
    System(#[from] std::io::Error),
}

/// The message may quote user input, even a key that was given in place of a path, so it is redacted and
/// escaped.
pub(crate) fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::Invalid(tickwire::escaped(tickwire::redacted(problem)).to_string())
}
