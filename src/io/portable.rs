//! The back end on `std::net`, for every system: one call for each datagram.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use socket2::{Domain, Protocol, Socket, Type};

use super::address::address_of_self;
use super::{Batching, Io, IoCounters, PlainSocket, Sink, Sleep, SocketOptions, Waiter};
use crate::base::datagram::{Outbox, RecvMeta};
use crate::base::memory::Preallocator;
use crate::base::time::Micros;

pub(crate) struct Portable {
    plain: PlainSocket,
    waiter: Waiter,
    /// One byte longer than the largest datagram, so that a longer one shows.
    buffer: Box<[u8]>,
    batch: usize,
    outbox: Outbox,
    counters: IoCounters,
}

impl Portable {
    pub fn bind(address: SocketAddr, options: SocketOptions, batching: Batching) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
        if address.is_ipv6() {
            socket.set_only_v6(options.ipv6_only)?;
        }
        // Some systems refuse a size over their limit, and their default is then as good as any.
        let _ = socket.set_recv_buffer_size(options.buffer).and(socket.set_send_buffer_size(options.buffer));
        socket.bind(&address.into())?;
        let plain = PlainSocket::new(socket.into())?;
        plain.forbid_fragments()?;
        Ok(Self {
            waiter: Waiter::new(&plain.socket)?,
            plain,
            buffer: vec![0; batching.largest_datagram + 1].into(),
            batch: batching.datagrams,
            outbox: batching.new_outbox(&mut Preallocator::on_demand())?,
            counters: IoCounters::default(),
        })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.plain.address
    }

    /// A function that ends a sleep from any thread, with an empty datagram.
    pub fn waker(&self) -> io::Result<impl Fn() + Send + Sync + use<>> {
        let target = address_of_self(self.plain.address);
        let socket = UdpSocket::bind((target.ip(), 0))?;
        // If it is lost, the socket is full, and nobody is asleep on it.
        Ok(move || _ = socket.send_to(&[], target))
    }
}

impl Io for Portable {
    fn receive(&mut self, now: Micros, sink: &mut impl Sink) -> io::Result<bool> {
        for _ in 0..self.batch {
            match self.plain.receive(&mut self.buffer, &mut self.counters) {
                Ok((0, _)) | Err(true) => {}
                Ok((len, _)) if len == self.buffer.len() => self.counters.malformed += 1,
                Ok((len, path)) => {
                    let meta = RecvMeta { path, arrived_at: now };
                    sink.on_datagram(&meta, &mut self.buffer[..len], &mut self.outbox);
                }
                Err(false) => return Ok(false),
            }
        }
        Ok(true)
    }

    #[inline]
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn send(&mut self) -> io::Result<()> {
        for (path, bytes) in self.outbox.datagrams() {
            self.counters.system_calls += 1;
            self.counters.send_errors += u64::from(self.plain.send(path, bytes).is_err());
        }
        self.outbox.clear();
        Ok(())
    }

    fn take_counters(&mut self) -> IoCounters {
        std::mem::take(&mut self.counters)
    }
}

impl Sleep for Portable {
    fn sleep(&mut self, timeout: Option<Micros>) -> io::Result<()> {
        if let Some(pause) = self.plain.errors.pause(timeout) {
            std::thread::sleep(Duration::from_micros(pause));
            return Ok(());
        }
        self.counters.system_calls += 1;
        self.waiter.wait(&self.plain.socket, timeout.map_or(Duration::MAX, Duration::from_micros))
    }
}
