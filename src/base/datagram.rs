//! The types that pass between protocols and I/O back ends, so that neither imports the other.

use std::net::{IpAddr, SocketAddr};

use super::memory::{OutOfMemory, Preallocator};
use super::time::Micros;

/// The most segments, and bytes, that the kernel takes in one segmented send.
const MAX_SEGMENTS: usize = 64;
const MAX_BURST_BYTES: usize = 65_000;

/// A datagram's two addresses. IPv4 addresses are never in their IPv6-mapped form.
#[derive(Debug, Clone, Copy, Eq)]
pub(crate) struct Path {
    pub remote: SocketAddr,
    /// Our address, where the socket has more than one.
    pub local: Option<IpAddr>,
    /// Which of the driver's sockets carries it.
    pub socket: u32,
    /// XDP's number for the neighbour that it came from, or zero to leave the way back to the kernel.
    pub next_hop: u16,
}

/// A datagram that comes through another router, or another back end, is still on the same path.
impl PartialEq for Path {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.remote, self.local, self.socket) == (other.remote, other.local, other.socket)
    }
}

impl Path {
    pub fn to(remote: SocketAddr) -> Self {
        Self { remote: canonical(remote), local: None, socket: 0, next_hop: 0 }
    }
}

/// What a back end knows about a received datagram.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RecvMeta {
    pub path: Path,
    /// When it reached this machine, as nearly as the back end can tell.
    pub arrived_at: Micros,
}

/// The form in which addresses are compared: unmapped, without a flow label, and with a scope only if link-local.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V6(mut v6) if v6.ip().to_ipv4_mapped().is_none() => {
            v6.set_flowinfo(0);
            if !v6.ip().is_unicast_link_local() && !v6.ip().is_multicast() {
                v6.set_scope_id(0);
            }
            v6.into()
        }
        _ => SocketAddr::new(address.ip().to_canonical(), address.port()),
    }
}

/// Whether it is link-local and names no interface. Its answers would name one, and seem to be from another peer.
pub(crate) fn lacks_scope(address: SocketAddr) -> bool {
    matches!(address, SocketAddr::V6(v6) if v6.ip().is_unicast_link_local() && v6.scope_id() == 0)
}

/// The form of a peer's address that a socket bound to `local` takes.
pub(crate) fn reachable_from(local: SocketAddr, peer: SocketAddr) -> SocketAddr {
    match peer {
        SocketAddr::V4(v4) if local.is_ipv6() => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
        _ => peer,
    }
}

/// Consecutive datagrams for one path. All but the last are `segment` bytes long.
#[derive(Clone, Copy)]
pub(crate) struct Burst<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
    pub segment: usize,
}

struct Run {
    path: Path,
    start: usize,
    len: usize,
    segment: usize,
}

/// The datagrams of one batch, written in place and sent together. The back end owns it, and a
/// protocol sees only [`space`](Self::space) and [`commit`](Self::commit), so the layout is the back end's choice.
#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Box<[u8]>,
    used: usize,
    runs: Vec<Run>,
    /// The number of sends that makes it full.
    max_runs: usize,
    largest: usize,
}

impl Outbox {
    /// Holds `datagrams` datagrams of up to `largest` bytes.
    pub fn new(datagrams: usize, largest: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            bytes: memory.zeroed(datagrams * largest)?,
            used: 0,
            runs: memory.vec(datagrams)?,
            max_runs: datagrams,
            largest,
        })
    }

    pub fn largest(&self) -> usize {
        self.largest
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.runs.len() >= self.max_runs || self.used + self.largest > self.bytes.len()
    }

    /// Makes the batch count as full at its capacity divided by `divisor`.
    pub fn limit_to_fraction(&mut self, divisor: usize) {
        self.max_runs = self.runs.capacity().div_ceil(divisor);
    }

    /// Where to write the next datagram, unless the batch is full.
    #[inline]
    pub fn space(&mut self) -> Option<&mut [u8]> {
        (!self.is_full()).then(|| &mut self.bytes[self.used..self.used + self.largest])
    }

    /// Adds the first `len` bytes of the last [`space`](Self::space) to the batch.
    #[inline]
    pub fn commit(&mut self, path: &Path, len: usize) {
        match self.runs.last_mut() {
            Some(run) if run.path == *path && run.can_add(len) => run.len += len,
            _ => self.runs.push(Run { path: *path, start: self.used, len, segment: len }),
        }
        self.used += len;
    }

    pub fn bursts(&self) -> impl Iterator<Item = Burst<'_>> + Clone {
        self.runs.iter().map(|run| Burst {
            path: &run.path,
            bytes: &self.bytes[run.start..run.start + run.len],
            segment: run.segment,
        })
    }

    pub fn datagrams(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.bursts()
            .flat_map(|burst| burst.bytes.chunks(burst.segment).map(move |bytes| (burst.path, bytes)))
    }

    pub fn clear(&mut self) {
        self.runs.clear();
        self.used = 0;
    }
}

impl Run {
    fn can_add(&self, len: usize) -> bool {
        len <= self.segment
            && self.len.is_multiple_of(self.segment)
            && self.len < self.segment * MAX_SEGMENTS
            && self.len + len <= MAX_BURST_BYTES
    }
}
