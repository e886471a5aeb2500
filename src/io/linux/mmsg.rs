//! The back end on `recvmmsg` and `sendmmsg`.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::epoll::Epoll;
use super::event_fd::wait_for;
use super::headers::Headers;
use super::msghdr::RecvHeader;
use super::{
    Batching, EventFd, Io, IoCounters, RECV_BUFFER_SIZE, ReceiveErrors, Sink, Sleep, Sockets, check,
};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::Preallocator;
use crate::base::time::{Micros, unix_micros};

/// Turns the kernel's wall-clock timestamps into times on the host's clock.
#[derive(Default)]
struct ArrivalClock {
    now: Micros,
    /// What the wall clock read at `now`, once a timestamp has needed it.
    wall_now: Option<u64>,
    latest: Micros,
}

impl ArrivalClock {
    /// The bounds keep arrivals in order when the wall clock is stepped.
    #[inline]
    fn arrived_at(&mut self, timestamp: Option<u64>) -> Micros {
        let Some(timestamp) = timestamp else { return self.now };
        let age =
            self.wall_now.get_or_insert_with(|| unix_micros(SystemTime::now())).saturating_sub(timestamp);
        self.latest = self.now.saturating_sub(age).max(self.latest);
        self.latest
    }
}

pub(crate) struct Mmsg {
    sockets: Sockets,
    event_fd: Option<Arc<EventFd>>,
    epoll: Option<Epoll>,
    batch: usize,
    buffers: Box<[u8]>,
    incoming: Headers,
    /// How many incoming headers the kernel has changed, which must be set up again.
    used_headers: usize,
    /// The socket that was read last, and the buffers of it that have not been passed on.
    unread: (u32, Range<usize>),
    is_reading: bool,
    arrivals: ArrivalClock,
    outbox: Outbox,
    outgoing: Headers,
    errors: ReceiveErrors,
    counters: IoCounters,
}

impl Mmsg {
    pub fn new(
        sockets: Sockets,
        event_fd: Option<Arc<EventFd>>,
        batching: Batching,
        memory: &mut Preallocator,
    ) -> io::Result<Self> {
        let epoll = (sockets.len() > 1).then(|| Epoll::new(sockets.fds(), batching.datagrams)).transpose()?;
        let Batching { datagrams, buffers, .. } = batching;
        Ok(Self {
            sockets,
            epoll,
            event_fd,
            batch: datagrams,
            buffers: memory.zeroed(buffers * RECV_BUFFER_SIZE)?,
            incoming: Headers::new(buffers),
            used_headers: buffers,
            unread: (0, 0..0),
            is_reading: true,
            arrivals: ArrivalClock::default(),
            outbox: batching.new_outbox(memory)?,
            outgoing: Headers::new(datagrams),
            errors: ReceiveErrors::default(),
            counters: IoCounters::default(),
        })
    }

    pub fn event_fd(&self) -> Option<&EventFd> {
        self.event_fd.as_deref()
    }

    pub(super) fn is_failing(&self) -> bool {
        self.errors.is_repeating()
    }

    pub(super) fn fds(&self) -> impl Iterator<Item = RawFd> {
        self.sockets.fds()
    }

    /// Copies a datagram of another back end's into the outbox, which is sent first if it is full.
    pub(super) fn queue(&mut self, path: &Path, datagram: &[u8]) -> io::Result<()> {
        if self.outbox.is_full() {
            self.send()?;
        }
        if let Some(space) = self.outbox.space() {
            space[..datagram.len()].copy_from_slice(datagram);
            self.outbox.commit(path, datagram.len());
        }
        Ok(())
    }

    /// A descriptor that is readable while a datagram is waiting or the eventfd is signalled.
    pub fn readiness(&mut self) -> Option<BorrowedFd<'_>> {
        if self.epoll.is_none() {
            let event_fd = self.event_fd.insert(Arc::new(EventFd::new().ok()?));
            self.epoll = Epoll::new(self.sockets.fds().chain([event_fd.as_fd().as_raw_fd()]), 1).ok();
        }
        self.epoll.as_ref().map(Epoll::as_fd)
    }

    /// Returns whether it filled every buffer.
    fn read(&mut self, socket: u32) -> bool {
        let Headers { storages, headers } = &mut self.incoming;
        let buffers = self.buffers.chunks_exact_mut(RECV_BUFFER_SIZE);
        for ((header, storage), buffer) in
            headers.iter_mut().zip(storages.iter_mut()).zip(buffers).take(self.used_headers)
        {
            header.msg_hdr = storage.for_receiving(buffer);
        }
        self.counters.system_calls += 1;
        let (fd, flags) = (self.sockets.fd(socket), libc::MSG_DONTWAIT);
        // SAFETY: each header points at its own storage and buffer.
        let count = check(unsafe {
            libc::recvmmsg(fd, headers.as_mut_ptr(), headers.len() as _, flags as _, std::ptr::null_mut())
        });
        self.errors.record(count.as_ref().err(), &mut self.counters);
        self.used_headers = count.unwrap_or(0) as usize;
        self.unread = (socket, 0..self.used_headers);
        self.used_headers == headers.len()
    }

    fn payload(&self, index: usize) -> Range<usize> {
        index * RECV_BUFFER_SIZE..index * RECV_BUFFER_SIZE + self.incoming.headers[index].msg_len as usize
    }

    /// Passes on what has been read, for as long as there is room in the batch.
    fn deliver(&mut self, room: &mut usize, sink: &mut impl Sink) {
        while *room > 0
            && let Some(index) = self.unread.1.next()
        {
            if !self.unread.1.is_empty() {
                sink.prefetch(&self.buffers[self.payload(index + 1)]);
            }
            let (header, storage) = (&self.incoming.headers[index].msg_hdr, &self.incoming.storages[index]);
            let header = RecvHeader::read(
                self.unread.0,
                &storage.name,
                &storage.control[..header.msg_controllen as _],
            )
            .filter(|_| header.msg_flags & libc::MSG_TRUNC == 0);
            let payload = self.payload(index);
            let count = header.and_then(|header| {
                let arrived_at = self.arrivals.arrived_at(header.timestamp);
                header.deliver(&mut self.buffers[payload], arrived_at, sink, &mut self.outbox)
            });
            self.counters.malformed += u64::from(count.is_none());
            *room = room.saturating_sub(count.unwrap_or(1));
        }
    }

    fn drain(&mut self, socket: u32, room: &mut usize, sink: &mut impl Sink) {
        let mut more = true;
        while more && *room > 0 {
            more = self.read(socket);
            self.deliver(room, sink);
        }
    }
}

impl Io for Mmsg {
    fn receive(&mut self, now: Micros, sink: &mut impl Sink) -> io::Result<bool> {
        (self.arrivals.now, self.arrivals.wall_now) = (now, None);
        let mut room = self.batch;
        self.deliver(&mut room, sink);
        if !self.is_reading {
            return Ok(room == 0);
        }
        let Some(mut epoll) = self.epoll.take_if(|_| self.sockets.len() > 1) else {
            self.drain(0, &mut room, sink);
            return Ok(room == 0);
        };
        self.counters.system_calls += 1;
        epoll.ready()?.for_each(|socket| self.drain(socket, &mut room, sink));
        self.epoll = Some(epoll);
        Ok(room == 0)
    }

    #[inline]
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn send(&mut self) -> io::Result<()> {
        self.outgoing.send(&mut self.sockets, &mut self.outbox, &mut self.counters);
        Ok(())
    }

    fn set_reading(&mut self, is_reading: bool) -> io::Result<()> {
        self.is_reading = is_reading;
        Ok(())
    }

    fn take_kernel_drops(&mut self) -> u64 {
        self.sockets.take_drops(&mut self.counters)
    }

    fn take_counters(&mut self) -> IoCounters {
        std::mem::take(&mut self.counters)
    }
}

impl Sleep for Mmsg {
    fn sleep(&mut self, timeout: Option<Micros>) -> io::Result<()> {
        let many =
            self.epoll.as_ref().filter(|_| self.sockets.len() > 1).map(|epoll| epoll.as_fd().as_raw_fd());
        self.counters.system_calls += 1;
        match self.errors.pause(timeout) {
            None => wait_for(self.event_fd.as_deref(), many.or(self.sockets.fds().next()), timeout),
            pause => wait_for(self.event_fd.as_deref(), None, pause),
        }
        Ok(())
    }

    fn gather(&mut self, span: Micros) -> io::Result<()> {
        self.counters.system_calls += 1;
        std::thread::sleep(Duration::from_micros(span));
        Ok(())
    }
}
