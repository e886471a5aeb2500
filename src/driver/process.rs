//! Tells a forked child from the process that made a host.

use crate::base::Error;

/// The process that made something. After a `fork`, the child has a copy of it but none of its threads.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        Self(std::process::id())
    }

    pub fn is_current(self) -> bool {
        self.0 == std::process::id()
    }

    /// Refuses to use a host in a forked child. Its copy has the parent's socket, keys and packet
    /// numbers, so it would take the parent's datagrams and repeat its nonces.
    pub fn check(self) -> Result<(), Error> {
        if self.is_current() { Ok(()) } else { Err(Error::Forked) }
    }
}
