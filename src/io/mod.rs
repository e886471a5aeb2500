//! Batches of datagrams in and out of the kernel.

mod address;
#[cfg(all(feature = "system", target_os = "linux"))]
mod linux;
#[cfg(feature = "system")]
mod plain;
#[cfg(feature = "system")]
mod portable;
#[cfg(feature = "system")]
mod receive_errors;
#[cfg(feature = "system")]
mod waiter;

use std::io;

pub(crate) use address::{address_of_self, dialling_address};
#[cfg(all(feature = "hot-restart", target_os = "linux"))]
pub(crate) use linux::SocketGroup;
#[cfg(all(feature = "shards", target_os = "linux"))]
pub(crate) use linux::{EventFd, Uring, Xdp, XdpOptions, XdpQueues};
#[cfg(all(feature = "system", target_os = "linux"))]
pub(crate) use linux::{Mmsg, Sockets, time_since_boot};
#[cfg(feature = "system")]
pub(crate) use plain::PlainSocket;
#[cfg(feature = "system")]
pub(crate) use portable::Portable;
#[cfg(feature = "system")]
use receive_errors::ReceiveErrors;
#[cfg(feature = "system")]
pub(crate) use waiter::Waiter;

use crate::base::Counter;
use crate::base::datagram::{Outbox, RecvMeta};
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::time::Micros;

/// A receive buffer holds all that the kernel may merge (GRO). The odd size spreads the buffers'
/// first bytes, which are all that most datagrams use, over the cache's sets.
pub(crate) const RECV_BUFFER_SIZE: usize = (64 << 10) + 7 * 64;

/// The room for one frame of XDP's, of which the kernel keeps 256 bytes in front of a received one.
pub(crate) const XDP_CHUNK: usize = 2048;
pub(crate) const XDP_SENDING_FRAMES: usize = 1024;

/// The sizes of a back end's buffers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Batching {
    /// The most datagrams in one receive, and in one send.
    pub datagrams: usize,
    pub largest_datagram: usize,
    /// How many receive buffers there are: a power of two.
    pub buffers: usize,
}

impl Batching {
    pub fn new_outbox(&self, memory: &mut Preallocator) -> Result<Outbox, OutOfMemory> {
        Outbox::new(self.datagrams, self.largest_datagram, memory)
    }
}

/// What a back end has counted.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct IoCounters {
    pub system_calls: u64,
    pub send_errors: u64,
    /// Datagrams that were dropped for being larger than allowed, or for their headers.
    pub malformed: u64,
    /// In the order of [`RECEIVE_ERRORS`].
    pub receive_errors: [u64; RECEIVE_ERRORS.len()],
    /// The system's number for an error that every receive meets.
    pub repeating_error: Option<i32>,
}

const RECEIVE_ERRORS: [Counter; 4] = [
    Counter::ReceiveErrorsNoBuffer,
    Counter::ReceiveErrorsNetwork,
    Counter::ReceiveErrorsMemory,
    Counter::ReceiveErrorsOther,
];

impl IoCounters {
    fn count_receive_error(&mut self, kind: Counter) {
        let kinds = RECEIVE_ERRORS.iter().zip(&mut self.receive_errors);
        kinds.for_each(|(&other, count)| *count += u64::from(other == kind));
    }

    /// Passes on what each of a host's counters gains.
    #[inline]
    pub fn for_each(&self, mut add: impl FnMut(Counter, u64)) {
        add(Counter::SystemCalls, self.system_calls);
        add(Counter::SendErrors, self.send_errors);
        add(Counter::DatagramsReceived, self.malformed);
        add(Counter::DroppedMalformed, self.malformed);
        RECEIVE_ERRORS.into_iter().zip(self.receive_errors).for_each(|(kind, count)| add(kind, count));
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            system_calls: self.system_calls + other.system_calls,
            send_errors: self.send_errors + other.send_errors,
            malformed: self.malformed + other.malformed,
            receive_errors: std::array::from_fn(|kind| {
                self.receive_errors[kind] + other.receive_errors[kind]
            }),
            repeating_error: self.repeating_error.or(other.repeating_error),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct SocketOptions {
    pub buffer: usize,
    pub ipv6_only: bool,
}

/// Where received datagrams go.
pub(crate) trait Sink {
    /// A datagram that will be taken soon, so that what it needs can be fetched meanwhile.
    fn prefetch(&mut self, _datagram: &[u8]) {}

    /// The bytes may be decrypted in place. An answer that needs no connection goes into `outbox`.
    fn on_datagram(&mut self, meta: &RecvMeta, datagram: &mut [u8], outbox: &mut Outbox);
}

/// Moves datagrams without ever blocking. An error means that the back end is beyond use; trouble
/// with one datagram or one peer is only counted.
pub(crate) trait Io {
    /// Passes on one batch of what has arrived. Returns whether more may be waiting. Arrival times
    /// are on the clock of `now`, and never later.
    fn receive(&mut self, now: Micros, sink: &mut impl Sink) -> io::Result<bool>;

    /// Where outgoing datagrams are written. The back end owns it, so that it can be memory which the
    /// kernel or the network card reads directly, with space for headers in front of each datagram.
    fn outbox(&mut self) -> &mut Outbox;

    /// Sends what is in the outbox, and empties it.
    fn send(&mut self) -> io::Result<()>;

    fn take_counters(&mut self) -> IoCounters;

    /// While it is off, `receive` passes on only what has already left the socket, and leaves the rest there.
    #[cfg(target_os = "linux")]
    fn set_reading(&mut self, _is_reading: bool) -> io::Result<()> {
        Ok(())
    }

    /// How many datagrams the kernel has dropped since the last call.
    #[cfg(target_os = "linux")]
    fn take_kernel_drops(&mut self) -> u64 {
        0
    }
}

/// A back end that a thread can sleep on.
pub(crate) trait Sleep {
    /// Sleeps until a datagram arrives, its eventfd is signalled or `timeout` has passed.
    fn sleep(&mut self, timeout: Option<Micros>) -> io::Result<()>;

    /// Lets datagrams gather for `span` without being woken for each.
    #[cfg(target_os = "linux")]
    fn gather(&mut self, span: Micros) -> io::Result<()> {
        self.sleep(Some(span))
    }
}
