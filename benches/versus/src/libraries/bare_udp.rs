//! No library at all: what the kernel alone costs.
//!
//! A tick's messages for one client share a datagram, each after a byte that gives its length.

use std::io::{IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrIn, recvmmsg, sendmmsg};

use super::host::{Host, OnMessage, Reliability};

const BATCH: usize = 256;
const LARGEST: usize = 512;

fn frame(datagram: &mut Vec<u8>, message: &[u8]) {
    datagram.push(message.len() as u8);
    datagram.extend_from_slice(message);
}

fn messages(mut datagram: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = *datagram.split_off_first()?;
        datagram.split_off(..usize::from(len))
    })
}

/// A server on `recvmmsg` and `sendmmsg`.
pub struct Batched {
    socket: UdpSocket,
    by_port: Vec<Option<u16>>,
    addresses: Vec<Option<SockaddrIn>>,
    outgoing: Vec<Vec<u8>>,
    buffers: Vec<[u8; LARGEST]>,
    receiving: MultiHeaders<SockaddrIn>,
    sending: MultiHeaders<SockaddrIn>,
}

impl Batched {
    pub fn new(socket: UdpSocket) -> Self {
        Self {
            socket,
            by_port: vec![None; 1 << 16],
            addresses: Vec::new(),
            outgoing: Vec::new(),
            buffers: vec![[0; LARGEST]; BATCH],
            receiving: MultiHeaders::preallocate(BATCH, None),
            sending: MultiHeaders::preallocate(BATCH, None),
        }
    }
}

impl Host for Batched {
    fn connections(&self) -> usize {
        self.addresses.len()
    }

    fn send(&mut self, to: usize, _: Reliability, bytes: &[u8]) {
        frame(&mut self.outgoing[to], bytes);
    }

    fn flush(&mut self) {
        for (datagrams, addresses) in self.outgoing.chunks_mut(BATCH).zip(self.addresses.chunks(BATCH)) {
            let slices: Vec<[IoSlice; 1]> =
                datagrams.iter().map(|datagram| [IoSlice::new(datagram)]).collect();
            // What is not sent shows as loss.
            let _ = sendmmsg(
                self.socket.as_raw_fd(),
                &mut self.sending,
                &slices,
                addresses,
                [],
                MsgFlags::empty(),
            );
            datagrams.iter_mut().for_each(Vec::clear);
        }
    }

    fn poll(&mut self, _: Duration, on_message: OnMessage) {
        let mut count = BATCH;
        while count == BATCH {
            let mut slices: Vec<[IoSliceMut; 1]> =
                self.buffers.iter_mut().map(|buffer| [IoSliceMut::new(buffer)]).collect();
            let batch =
                recvmmsg(self.socket.as_raw_fd(), &mut self.receiving, &mut slices, MsgFlags::empty(), None);
            count = 0;
            for datagram in batch.into_iter().flatten() {
                let (Some(address), Some(bytes)) = (datagram.address, datagram.iovs().next()) else {
                    continue;
                };
                let client = *self.by_port[usize::from(address.port())].get_or_insert_with(|| {
                    self.addresses.push(Some(address));
                    self.outgoing.push(Vec::new());
                    self.addresses.len() as u16 - 1
                });
                messages(bytes).for_each(|message| _ = on_message(client.into(), message));
                count += 1;
            }
        }
    }
}

/// A client of [`Batched`].
pub struct Plain {
    socket: UdpSocket,
    outgoing: Vec<u8>,
}

impl Plain {
    pub fn new(socket: UdpSocket, server: SocketAddr) -> anyhow::Result<Self> {
        socket.connect(server)?;
        Ok(Self { socket, outgoing: Vec::new() })
    }
}

impl Host for Plain {
    fn connections(&self) -> usize {
        1
    }

    fn send(&mut self, _: usize, _: Reliability, bytes: &[u8]) {
        frame(&mut self.outgoing, bytes);
    }

    fn flush(&mut self) {
        if !self.outgoing.is_empty() {
            let _ = self.socket.send(&self.outgoing);
            self.outgoing.clear();
        }
    }

    fn poll(&mut self, _: Duration, on_message: OnMessage) {
        let mut buffer = [0; LARGEST];
        while let Ok(len) = self.socket.recv(&mut buffer) {
            messages(&buffer[..len]).for_each(|message| _ = on_message(0, message));
        }
    }
}

/// Either end of an echo on blocking calls.
pub struct Blocking(UdpSocket);

impl Blocking {
    pub fn new(socket: UdpSocket, server: Option<SocketAddr>) -> anyhow::Result<Self> {
        socket.set_nonblocking(false)?;
        if let Some(server) = server {
            socket.connect(server)?;
            socket.set_read_timeout(Some(Duration::from_millis(100)))?;
        }
        Ok(Self(socket))
    }
}

impl Host for Blocking {
    fn connections(&self) -> usize {
        1
    }

    fn send(&mut self, _: usize, _: Reliability, bytes: &[u8]) {
        let _ = self.0.send(bytes);
    }

    fn flush(&mut self) {}

    fn poll(&mut self, _: Duration, on_message: OnMessage) {
        let mut buffer = [0; LARGEST];
        if let Ok((len, from)) = self.0.recv_from(&mut buffer)
            && on_message(0, &buffer[..len])
        {
            let _ = self.0.send_to(&buffer[..len], from);
        }
    }
}
