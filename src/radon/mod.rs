//! A small peer-to-peer socket for Radon, which delivers each packet once, in any order.
//!
//! It has no thread and no handshake, and allocates only when it is made. It is neither encrypted nor safe
//! from forged addresses. It also talks to hosts with [`Protocol::Radon`](crate::Protocol::Radon), which suit many peers better.
//!
//! ```
//! use std::time::Duration;
//! use tickwire::radon::{Event, Options, Socket};
//!
//! let mut here = Socket::bind("127.0.0.1:0", Options::default())?;
//! let mut there = Socket::bind("127.0.0.1:0", Options::default())?;
//! here.send(there.local_addr(), 7, b"hello")?;
//! let packet = loop {
//!     // Once in each frame, with the frame's length.
//!     here.update(Duration::from_millis(16));
//!     there.update(Duration::from_millis(16));
//!     if let Some(Event::Received(packet)) = there.recv() {
//!         break packet;
//!     }
//! #   std::thread::sleep(Duration::from_millis(16));
//! };
//! assert_eq!((packet.peer(), packet.stream(), packet.bytes()), (here.local_addr(), 7, &b"hello"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod mailbox;
mod peer;
mod socket;

use std::net::SocketAddr;
use std::time::Duration;

use arrayvec::ArrayVec;
pub use socket::Socket;

use crate::base::time::{Micros, SECOND, micros};
use crate::config::RadonConfig;
use crate::protocol::radon::HEADER;

/// What a 1,500-byte link carries over IPv4.
const MAX_PAYLOAD: usize = 1472 - HEADER;

/// The settings of a [`Socket`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Options {
    retries: RadonConfig,
    max_peers: usize,
    peer_timeout: Micros,
}

impl Default for Options {
    fn default() -> Self {
        Self { retries: RadonConfig::default(), max_peers: 256, peer_timeout: 10 * SECOND }
    }
}

impl Options {
    /// How long a packet waits for its ack before it goes again. Default: 100 ms.
    pub fn resend_timeout(mut self, timeout: Duration) -> Self {
        self.retries.timeout = micros(timeout);
        self
    }

    /// How often it goes again before [`Event::Lost`]. Default: 3.
    pub fn max_resends(mut self, count: u8) -> Self {
        self.retries.max_resends = count;
        self
    }

    /// The most peers at a time. What a further one sends is dropped. Up to 65,536. Default: 256.
    pub fn max_peers(self, max_peers: usize) -> Self {
        Self { max_peers, ..self }
    }

    /// How much silence makes the socket forget a peer. Default: 10 s.
    pub fn peer_timeout(self, silence: Duration) -> Self {
        Self { peer_timeout: micros(silence), ..self }
    }
}

/// What [`Socket::recv`] returns.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A packet has arrived.
    Received(Packet),
    /// A packet was given up. It may have arrived all the same, if what was lost was its ack.
    Lost(Packet),
    /// A peer has been silent for too long, and is forgotten.
    TimedOut(SocketAddr),
}

/// A payload, and where it came from or was going.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Packet {
    peer: SocketAddr,
    stream: u16,
    bytes: ArrayVec<u8, MAX_PAYLOAD>,
}

impl Packet {
    /// `bytes` is no longer than a payload.
    fn new(peer: SocketAddr, stream: u16, bytes: &[u8]) -> Self {
        Self { peer, stream, bytes: bytes.try_into().unwrap_or_default() }
    }

    /// The other end.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// The label that its sender gave it.
    pub fn stream(&self) -> u16 {
        self.stream
    }

    /// The payload.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The payload, copied to the heap.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.to_vec()
    }
}
