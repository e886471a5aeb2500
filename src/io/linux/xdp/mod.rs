//! The back end on AF_XDP, which takes frames from the driver and hands them to it, around the kernel's IP and UDP.
//!
//! The ordinary socket stays open beside it. It holds the port, and carries whatever XDP does not in either direction.

mod assembler;
mod bpf;
mod frame;
mod hops;
mod interface;
mod program;
mod ring;
mod setup;
mod socket;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;

use hops::Hops;
pub(crate) use setup::{XdpOptions, XdpQueues};
use socket::XdpSocket;

use super::event_fd::Watchlist;
use super::{Batching, Io, IoCounters, Mmsg, Sink, Sleep};
use crate::base::datagram::{Outbox, Path, RecvMeta};
use crate::base::memory::Preallocator;
use crate::base::time::{MILLISECOND, Micros};

/// The longest sleep while the driver has had no room for some frames.
const RETRY_SENDING: Micros = MILLISECOND;

pub(crate) struct Xdp {
    queues: XdpQueues,
    ordinary: Mmsg,
    hops: Hops,
    batch: usize,
    /// The queue that is read first, which goes round so that a busy one starves no other.
    first: usize,
    outbox: Outbox,
    watchlist: Watchlist,
    counters: IoCounters,
}

impl XdpQueues {
    /// As the ordinary socket would give it, so that a connection can take either way.
    #[inline]
    fn path(&self, received: &frame::Received, hops: &mut Hops) -> Path {
        let mut remote = received.remote;
        if let SocketAddr::V6(remote) = &mut remote
            && remote.ip().is_unicast_link_local()
        {
            remote.set_scope_id(self.interface);
        }
        let local = self.address.ip().is_unspecified().then_some(received.hop.local);
        Path { remote, local, socket: 0, next_hop: hops.number_of(&received.hop) }
    }
}

impl Xdp {
    pub fn new(
        queues: XdpQueues,
        ordinary: Mmsg,
        batching: Batching,
        memory: &mut Preallocator,
    ) -> io::Result<Self> {
        let watched = ordinary.fds().chain(queues.sockets.iter().map(XdpSocket::fd));
        Ok(Self {
            watchlist: Watchlist::new(ordinary.event_fd(), watched),
            outbox: batching.new_outbox(memory)?,
            batch: batching.datagrams,
            hops: Hops::new(),
            first: 0,
            counters: IoCounters::default(),
            queues,
            ordinary,
        })
    }

    fn receive_from(
        &mut self,
        socket: &mut XdpSocket,
        limit: usize,
        now: Micros,
        sink: &mut impl Sink,
    ) -> usize {
        let mut malformed = 0;
        let count = socket.receive(limit, &mut self.counters, |bytes, next| {
            let received = frame::read(bytes, self.queues.checks_payload);
            let Some(received) = received.filter(|received| received.payload.len() <= self.outbox.largest())
            else {
                return malformed += 1;
            };
            // The next frame's headers are almost always as long.
            sink.prefetch(next.get(received.payload.start..).unwrap_or_default());
            let meta = RecvMeta { path: self.queues.path(&received, &mut self.hops), arrived_at: now };
            sink.on_datagram(&meta, &mut bytes[received.payload], &mut self.outbox);
        });
        self.counters.malformed += malformed;
        count
    }

    /// `None` if it must go through the kernel.
    #[inline]
    fn queue(queues: &mut XdpQueues, hops: &Hops, path: &Path, datagram: &[u8]) -> Option<()> {
        let fits = frame::packet_len(path.remote, datagram.len()) <= queues.mtu.min(frame::MAX_PACKET);
        let (hop, port) = (hops.get(path.next_hop).filter(|_| fits)?, queues.address.port());
        queues.sockets.first_mut()?.queue(|bytes| frame::write(bytes, hop, (port, path.remote), datagram))
    }

    fn flush(&mut self) {
        if let Some(socket) = self.queues.sockets.first_mut() {
            socket.flush(&mut self.counters);
        }
    }

    fn has_unsent(&self) -> bool {
        self.queues.sockets.first().is_some_and(XdpSocket::has_unsent)
    }
}

impl Io for Xdp {
    fn receive(&mut self, now: Micros, sink: &mut impl Sink) -> io::Result<bool> {
        if self.has_unsent() {
            self.flush();
        }
        let (mut sockets, mut room) = (std::mem::take(&mut self.queues.sockets), self.batch);
        self.first = (self.first + 1) % sockets.len().max(1);
        for index in (self.first..sockets.len()).chain(0..self.first) {
            room -= self.receive_from(&mut sockets[index], room, now, sink);
        }
        self.queues.sockets = sockets;
        // Answers go into the one outbox, whichever way their questions came.
        std::mem::swap(&mut self.outbox, self.ordinary.outbox());
        let has_more = self.ordinary.receive(now, sink);
        std::mem::swap(&mut self.outbox, self.ordinary.outbox());
        Ok(has_more? || room == 0)
    }

    #[inline]
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn send(&mut self) -> io::Result<()> {
        for (path, datagram) in self.outbox.datagrams() {
            if Self::queue(&mut self.queues, &self.hops, path, datagram).is_none() {
                self.ordinary.queue(path, datagram)?;
            }
        }
        self.outbox.clear();
        self.flush();
        self.ordinary.send()
    }

    fn take_counters(&mut self) -> IoCounters {
        std::mem::take(&mut self.counters).plus(self.ordinary.take_counters())
    }

    /// The frames in the queues are read regardless, since no other process could have them.
    fn set_reading(&mut self, is_reading: bool) -> io::Result<()> {
        self.ordinary.set_reading(is_reading)
    }

    fn take_kernel_drops(&mut self) -> u64 {
        let own: u64 =
            self.queues.sockets.iter_mut().map(|socket| socket.take_drops(&mut self.counters)).sum();
        own + self.ordinary.take_kernel_drops()
    }
}

impl Sleep for Xdp {
    fn sleep(&mut self, timeout: Option<Micros>) -> io::Result<()> {
        if self.ordinary.is_failing() {
            return self.ordinary.sleep(timeout);
        }
        let retry = self.has_unsent().then_some(RETRY_SENDING);
        self.counters.system_calls += 1;
        self.watchlist.wait(self.ordinary.event_fd(), timeout.into_iter().chain(retry).min());
        Ok(())
    }

    fn gather(&mut self, span: Micros) -> io::Result<()> {
        self.ordinary.gather(span)
    }
}
