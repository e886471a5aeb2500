//! What goes around a datagram in a `msghdr`: the peer's address and the control messages.

use std::io;
use std::mem::offset_of;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::RawFd;

use libc::{c_int, cmsghdr, in_pktinfo, in6_pktinfo, sockaddr_in, sockaddr_in6, timeval};

use super::{Sink, check};
use crate::base::datagram::{Burst, Outbox, Path, RecvMeta, canonical};
use crate::base::time::{Micros, SECOND};

/// Space for either kind of address, rounded up so that control messages can follow it.
pub(super) const NAME_LEN: usize = 32;
/// Space for a segment size, and either both kinds of packet info or a timestamp. No socket asks for all.
pub(super) const CONTROL_LEN: usize =
    space(size_of::<in6_pktinfo>()) + space(size_of::<in_pktinfo>()) + space(size_of::<c_int>());
const _: () = assert!(size_of::<timeval>() <= size_of::<in6_pktinfo>());
const CONTROL_HEADER: usize = size_of::<cmsghdr>();

/// `CMSG_SPACE`.
const fn space(len: usize) -> usize {
    CONTROL_HEADER + len.next_multiple_of(size_of::<usize>())
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn put(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes[offset..offset + value.len()].copy_from_slice(value);
}

/// The storage that one `msghdr` points into.
#[repr(C, align(8))]
#[derive(Clone, Copy)]
pub(super) struct MsghdrStorage {
    pub name: [u8; NAME_LEN],
    pub control: [u8; CONTROL_LEN],
    vector: libc::iovec,
}

// SAFETY: the pointer in it is only followed by the kernel, during a call that has just set it.
unsafe impl Send for MsghdrStorage {}

impl Default for MsghdrStorage {
    fn default() -> Self {
        Self {
            name: [0; _],
            control: [0; _],
            vector: libc::iovec { iov_base: std::ptr::null_mut(), iov_len: 0 },
        }
    }
}

pub(super) fn empty_header() -> libc::msghdr {
    // SAFETY: it is a C struct of integers and pointers, for which zero is valid.
    unsafe { std::mem::zeroed() }
}

impl MsghdrStorage {
    fn header(&mut self, name_len: usize, control_len: usize, payload: *const [u8]) -> libc::msghdr {
        self.vector = libc::iovec { iov_base: payload.cast_mut().cast(), iov_len: payload.len() };
        let mut header = empty_header();
        (header.msg_name, header.msg_namelen) = (self.name.as_mut_ptr().cast(), name_len as _);
        (header.msg_control, header.msg_controllen) = (self.control.as_mut_ptr().cast(), control_len as _);
        (header.msg_iov, header.msg_iovlen) = (&raw mut self.vector, 1);
        header
    }

    /// A header that points at this storage and at `buffer`.
    pub fn for_receiving(&mut self, buffer: &mut [u8]) -> libc::msghdr {
        self.header(NAME_LEN, CONTROL_LEN, std::ptr::from_mut(buffer))
    }

    /// A header that points at this storage and at the burst's bytes.
    #[inline]
    pub fn for_sending(&mut self, burst: &Burst, ipv6_socket: bool) -> libc::msghdr {
        let name_len = self.write_name(burst.path.remote, ipv6_socket);
        let mut control_len = burst.path.local.map_or(0, |local| self.write_source(local, ipv6_socket));
        if burst.bytes.len() > burst.segment {
            let size = (burst.segment as u16).to_ne_bytes();
            control_len += self.write_control(control_len, libc::SOL_UDP, libc::UDP_SEGMENT, &size);
        }
        self.header(name_len, control_len, burst.bytes)
    }

    #[inline]
    fn write_name(&mut self, remote: SocketAddr, ipv6_socket: bool) -> usize {
        self.name = [0; _];
        put(&mut self.name, offset_of!(sockaddr_in, sin_port), &remote.port().to_be_bytes());
        let (ip, scope) = match remote {
            SocketAddr::V4(v4) if !ipv6_socket => {
                put(&mut self.name, 0, &(libc::AF_INET as u16).to_ne_bytes());
                put(&mut self.name, offset_of!(sockaddr_in, sin_addr), &v4.ip().octets());
                return size_of::<sockaddr_in>();
            }
            SocketAddr::V4(v4) => (v4.ip().to_ipv6_mapped(), 0),
            SocketAddr::V6(v6) => (*v6.ip(), v6.scope_id()),
        };
        put(&mut self.name, 0, &(libc::AF_INET6 as u16).to_ne_bytes());
        put(&mut self.name, offset_of!(sockaddr_in6, sin6_addr), &ip.octets());
        put(&mut self.name, offset_of!(sockaddr_in6, sin6_scope_id), &scope.to_ne_bytes());
        size_of::<sockaddr_in6>()
    }

    /// The interface is left to the routing table.
    fn write_source(&mut self, local: IpAddr, ipv6_socket: bool) -> usize {
        let ip = match local {
            IpAddr::V4(v4) if !ipv6_socket => {
                let mut info = [0; size_of::<in_pktinfo>()];
                put(&mut info, offset_of!(in_pktinfo, ipi_spec_dst), &v4.octets());
                return self.write_control(0, libc::IPPROTO_IP, libc::IP_PKTINFO, &info);
            }
            IpAddr::V4(v4) => v4.to_ipv6_mapped(),
            IpAddr::V6(v6) => v6,
        };
        let mut info = [0; size_of::<in6_pktinfo>()];
        put(&mut info, offset_of!(in6_pktinfo, ipi6_addr), &ip.octets());
        self.write_control(0, libc::IPPROTO_IPV6, libc::IPV6_PKTINFO, &info)
    }

    #[inline]
    fn write_control(&mut self, offset: usize, level: c_int, kind: c_int, data: &[u8]) -> usize {
        let message = &mut self.control[offset..];
        put(message, 0, &(CONTROL_HEADER + data.len()).to_ne_bytes());
        put(message, offset_of!(cmsghdr, cmsg_level), &level.to_ne_bytes());
        put(message, offset_of!(cmsghdr, cmsg_type), &kind.to_ne_bytes());
        put(message, CONTROL_HEADER, data);
        space(data.len())
    }
}

/// Sends a single datagram without waiting.
pub(super) fn send_one(socket: RawFd, ipv6_socket: bool, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut storage = MsghdrStorage::default();
    let header = storage.for_sending(&Burst { path, bytes, segment: bytes.len() }, ipv6_socket);
    // SAFETY: the header points into `storage` and `bytes`, which outlive the call.
    check(unsafe { libc::sendmsg(socket, &raw const header, libc::MSG_DONTWAIT) }).map(drop)
}

/// Where a received buffer came from, and into how many datagrams it divides.
pub(super) struct RecvHeader {
    pub path: Path,
    /// When the kernel got it, in microseconds since 1970, if the socket asks for that.
    pub timestamp: Option<u64>,
    /// The size of the datagrams that the kernel has merged, if it has.
    stride: Option<usize>,
}

impl RecvHeader {
    #[inline]
    pub fn read(socket: u32, name: &[u8], mut control: &[u8]) -> Option<Self> {
        let mut header = Self {
            path: Path { remote: read_name(name)?, local: None, socket, next_hop: 0 },
            timestamp: None,
            stride: None,
        };
        while let Some(len) = field(control, 0).map(usize::from_ne_bytes) {
            let data = control.get(CONTROL_HEADER..len)?;
            let level = c_int::from_ne_bytes(field(control, offset_of!(cmsghdr, cmsg_level))?);
            match (level, c_int::from_ne_bytes(field(control, offset_of!(cmsghdr, cmsg_type))?)) {
                // This field has the address that was dialled or, for a broadcast, the interface's own.
                (libc::IPPROTO_IP, libc::IP_PKTINFO) => {
                    let ip = Ipv4Addr::from(field(data, offset_of!(in_pktinfo, ipi_spec_dst))?);
                    header.path.local = Some(ip.into());
                }
                (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
                    let ip = Ipv6Addr::from(field::<16>(data, offset_of!(in6_pktinfo, ipi6_addr))?);
                    // An IPv4 datagram has the message above too. For a multicast, the kernel chooses the source.
                    if ip.to_ipv4_mapped().is_none() && !ip.is_multicast() {
                        header.path.local = Some(ip.into());
                    }
                }
                (libc::SOL_UDP, libc::UDP_GRO) => {
                    header.stride = Some(c_int::from_ne_bytes(field(data, 0)?) as usize)
                }
                (libc::SOL_SOCKET, libc::SCM_TIMESTAMP) => header.timestamp = read_timestamp(data),
                _ => {}
            }
            control = control.get(space(data.len())..).unwrap_or_default();
        }
        Some(header)
    }

    /// Passes on each datagram in the buffer. Returns how many there were, or `None` if they are
    /// larger than this host would send.
    #[inline]
    pub fn deliver(
        &self,
        payload: &mut [u8],
        arrived_at: Micros,
        sink: &mut impl Sink,
        outbox: &mut Outbox,
    ) -> Option<usize> {
        let (meta, largest) = (RecvMeta { path: self.path, arrived_at }, outbox.largest());
        match self.stride.filter(|&stride| stride > 0) {
            None if payload.len() <= largest => {
                sink.on_datagram(&meta, payload, outbox);
                Some(1)
            }
            Some(stride) if stride <= largest => {
                payload.chunks_mut(stride).for_each(|datagram| sink.on_datagram(&meta, datagram, outbox));
                Some(payload.len().div_ceil(stride))
            }
            _ => None,
        }
    }
}

fn read_timestamp(data: &[u8]) -> Option<u64> {
    let seconds = libc::time_t::from_ne_bytes(field(data, offset_of!(timeval, tv_sec))?);
    let micros = libc::suseconds_t::from_ne_bytes(field(data, offset_of!(timeval, tv_usec))?);
    u64::try_from(seconds).ok()?.checked_mul(SECOND)?.checked_add(micros.try_into().ok()?)
}

#[inline]
fn read_name(name: &[u8]) -> Option<SocketAddr> {
    let port = u16::from_be_bytes(field(name, offset_of!(sockaddr_in, sin_port))?);
    if c_int::from(u16::from_ne_bytes(field(name, 0)?)) == libc::AF_INET {
        return Some((field::<4>(name, offset_of!(sockaddr_in, sin_addr))?, port).into());
    }
    let ip = Ipv6Addr::from(field::<16>(name, offset_of!(sockaddr_in6, sin6_addr))?);
    let scope = u32::from_ne_bytes(field(name, offset_of!(sockaddr_in6, sin6_scope_id))?);
    Some(canonical(SocketAddrV6::new(ip, port, 0, scope).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    tickwire_fuzz::target!(fuzz_control_messages, |input: ([u8; NAME_LEN], &[u8])| {
        let Some(RecvHeader { path, .. }) = RecvHeader::read(0, &input.0, input.1) else { return };
        let mut storage = MsghdrStorage::default();
        storage.for_sending(&Burst { path: &path, bytes: &[0; 2], segment: 1 }, true);
        assert_eq!(read_name(&storage.name), Some(path.remote));
    });
}
