//! Batches of datagrams in and out of the kernel.

#[cfg(target_os = "linux")]
mod linux;
mod portable;
pub(crate) mod thread;

use std::io;

#[cfg(target_os = "linux")]
pub(crate) use linux::{Batching, Bell, Mmsg, Sockets, Uring};
pub(crate) use portable::{Portable, address_of_self, dialling_address};

use crate::datagram::{Outbox, Path};
use crate::time::Micros;

/// What a back end has counted.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    pub system_calls: u64,
    pub send_errors: u64,
    /// Datagrams that were larger than the largest allowed, and dropped.
    pub oversized: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct SocketOptions {
    pub buffer: usize,
    pub ipv6_only: bool,
}

/// Where received datagrams go.
pub(crate) trait Sink {
    /// A datagram that will be taken soon, so that what it needs can be fetched meanwhile.
    fn expect(&self, _datagram: &[u8]) {}
    fn take(&mut self, path: &Path, datagram: &mut [u8]);
}

/// Moves datagrams without ever blocking. An error means that the back end is beyond use; trouble
/// with one datagram or one peer is only counted.
pub(crate) trait Io {
    /// Passes on one batch of what has arrived. Returns whether more may be waiting.
    fn receive(&mut self, sink: &mut impl Sink) -> io::Result<bool>;

    /// The kernel has finished with the outbox when this returns.
    fn send(&mut self, outbox: &Outbox) -> io::Result<()>;

    fn take_tally(&mut self) -> Tally;

    /// How many datagrams the kernel has dropped since the last call.
    #[cfg(target_os = "linux")]
    fn take_kernel_drops(&mut self) -> u64 {
        0
    }
}

/// A back end that a thread can sleep on.
pub(crate) trait Sleep {
    /// Sleeps until a datagram arrives, the bell rings or `timeout` has passed.
    fn sleep(&mut self, timeout: Option<Micros>) -> io::Result<()>;

    /// Lets datagrams gather for `span` without being woken for each.
    #[cfg(target_os = "linux")]
    fn nap(&mut self, span: Micros) -> io::Result<()> {
        self.sleep(Some(span))
    }
}
