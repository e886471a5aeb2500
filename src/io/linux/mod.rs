//! The back ends that move many datagrams in one system call.
#![allow(unsafe_code)]

mod clock;
mod epoll;
mod event_fd;
mod headers;
mod mmsg;
mod msghdr;
pub(super) mod single;
mod socket;
#[cfg(test)]
mod tests;
#[cfg(feature = "shards")]
mod uring;
#[cfg(feature = "shards")]
mod xdp;

use std::io;

pub(crate) use clock::time_since_boot;
pub(crate) use event_fd::EventFd;
pub(crate) use mmsg::Mmsg;
pub(crate) use socket::Sockets;
#[cfg(feature = "hot-restart")]
pub(crate) use socket::group::SocketGroup;
#[cfg(feature = "shards")]
pub(crate) use uring::Uring;
#[cfg(feature = "shards")]
pub(crate) use xdp::{Xdp, XdpOptions, XdpQueues};

use super::{Batching, Io, IoCounters, RECV_BUFFER_SIZE, ReceiveErrors, Sink, Sleep, SocketOptions};

/// Turns a C function's -1 into the error in `errno`.
fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}
