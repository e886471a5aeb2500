//! Opens and sets up UDP sockets.

#[cfg(feature = "hot-restart")]
pub(crate) mod group;

use std::io;
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};

use libc::c_int;
use socket2::{Domain, Protocol, Socket, Type};

use super::msghdr::send_one;
use super::{IoCounters, SocketOptions, check};
use crate::base::datagram::{Burst, Outbox};

/// The sockets of one shard, all of one address family.
pub(crate) struct Sockets {
    sockets: Vec<Socket>,
    ipv6: bool,
    /// Whether several datagrams can go in one send (GSO).
    segments: bool,
    /// The kernel's count of drops when it was last asked.
    drops: u32,
}

pub(super) fn set_option<T>(socket: &Socket, level: c_int, name: c_int, value: T) -> io::Result<()> {
    // SAFETY: the pointer and the length describe `value`, which outlives the call.
    let result = unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), size_of::<T>() as _)
    };
    check(result).map(drop)
}

/// # Safety
/// Any bytes must be a valid `T`. What the kernel leaves out is zero.
pub(super) unsafe fn get_option<T>(socket: &Socket, level: c_int, name: c_int) -> io::Result<T> {
    let (mut value, mut len) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the pointer and the length describe `value`.
    check(unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, name, value.as_mut_ptr().cast(), &raw mut len)
    })?;
    // SAFETY: the caller's promise.
    Ok(unsafe { value.assume_init() })
}

fn open(address: SocketAddr, options: SocketOptions) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), Some(Protocol::UDP))?;
    socket.set_recv_buffer_size(options.buffer)?;
    socket.set_send_buffer_size(options.buffer)?;
    // A kernel that cannot merge datagrams delivers them singly.
    let _ = set_option(&socket, libc::SOL_UDP, libc::UDP_GRO, 1);
    if address.is_ipv6() {
        socket.set_only_v6(options.ipv6_only)?;
    }
    forbid_fragments(&socket, address).map(|()| socket)
}

/// Probe mode never fragments and ignores the kernel's idea of the path, which ICMP could forge.
pub(in crate::io) fn forbid_fragments(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    set_option(socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_PROBE)?;
    if address.is_ipv6() {
        set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_MTU_DISCOVER, libc::IPV6_PMTUDISC_PROBE)?;
        // An emulator such as qemu-user may lack this one, and probe mode is then enough.
        let outcome = set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG, 1);
        return outcome.or_else(|error| {
            if error.raw_os_error() == Some(libc::ENOPROTOOPT) { Ok(()) } else { Err(error) }
        });
    }
    Ok(())
}

/// Has a socket on a wildcard `address` say which of the machine's addresses each datagram came to.
pub(in crate::io) fn report_destinations(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    if !address.ip().to_canonical().is_unspecified() {
        return Ok(());
    } else if address.is_ipv6() {
        set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO, 1)?;
    }
    set_option(socket, libc::IPPROTO_IP, libc::IP_PKTINFO, 1)
}

fn address_of(socket: &Socket) -> io::Result<SocketAddr> {
    socket.local_addr()?.as_socket().ok_or_else(|| io::ErrorKind::Unsupported.into())
}

/// Has the kernel give each datagram to the socket whose number is the byte at `offset`. A number
/// that no socket has leaves the choice to its hash.
fn steer(socket: &Socket, offset: u32) -> io::Result<()> {
    let instruction = |code: u32, k: u32| libc::sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let mut program = [
        instruction(libc::BPF_LD | libc::BPF_B | libc::BPF_ABS, offset),
        instruction(libc::BPF_RET | libc::BPF_A, 0),
    ];
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_REUSEPORT_CBPF, program)
}

impl Sockets {
    fn new(sockets: Vec<Socket>, ipv6: bool) -> Self {
        // A size of zero changes nothing, but a kernel without segmentation refuses it.
        let segments = sockets
            .iter()
            .take(1)
            .all(|socket| set_option(socket, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok());
        Self { sockets, ipv6, segments, drops: 0 }
    }

    /// One socket for each shard, all on one port, and the address that they got.
    pub fn listen(
        mut address: SocketAddr,
        shards: usize,
        shard_offset: Option<u32>,
        options: SocketOptions,
    ) -> io::Result<(Vec<Self>, SocketAddr)> {
        let mut group: Vec<Socket> = Vec::new();
        for _ in 0..shards {
            let socket = open(address, options)?;
            // The first binds alone, so that a port in use is an error and not a group to join.
            socket.set_reuse_port(!group.is_empty())?;
            report_destinations(&socket, address)?;
            socket.bind(&address.into())?;
            socket.set_reuse_port(shards > 1)?;
            address = address_of(&socket)?;
            group.push(socket);
        }
        if let ([first, _, ..], Some(offset)) = (&group[..], shard_offset) {
            steer(first, offset)?;
        }
        Ok((group.into_iter().map(|socket| Self::new(vec![socket], address.is_ipv6())).collect(), address))
    }

    /// `count` sockets, each with a port of its own.
    pub fn dial(address: SocketAddr, count: usize, options: SocketOptions) -> io::Result<Self> {
        let bound =
            |_| open(address, options).and_then(|socket| socket.bind(&address.into()).map(|()| socket));
        Ok(Self::new((0..count).map(bound).collect::<io::Result<_>>()?, address.is_ipv6()))
    }

    /// Has the kernel say when each datagram arrived. It suits a socket that is read once a frame.
    pub fn with_timestamps(self) -> io::Result<Self> {
        self.sockets
            .iter()
            .try_for_each(|socket| set_option(socket, libc::SOL_SOCKET, libc::SO_TIMESTAMP, 1))?;
        Ok(self)
    }

    /// A socket for someone else to drive, who takes datagrams one by one.
    #[cfg(feature = "tokio-uring")]
    pub fn open_plain(address: SocketAddr, options: SocketOptions) -> io::Result<std::net::UdpSocket> {
        let socket = open(address, options)?;
        let _ = set_option(&socket, libc::SOL_UDP, libc::UDP_GRO, 0);
        socket.set_nonblocking(false)?;
        socket.bind(&address.into()).map(|()| socket.into())
    }

    /// One socket that sends from, and receives at, any address in 127.0.0.0/8, and no other.
    pub fn dial_from_all_of_loopback(options: SocketOptions, tells_which: bool) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
        let socket = open(address, options)?;
        socket.bind_device(Some(b"lo"))?;
        set_option(&socket, libc::IPPROTO_IP, libc::IP_PKTINFO, c_int::from(tells_which))?;
        socket.bind(&address.into())?;
        Ok(Self::new(vec![socket], false))
    }

    /// The receive buffer that the kernel gave. It reports twice that, to count its own overhead.
    pub fn receive_buffer(&self) -> usize {
        self.sockets.first().and_then(|socket| socket.recv_buffer_size().ok()).unwrap_or(0) / 2
    }

    /// Asking thousands of sockets would be a long pause, so only a lone one is asked.
    pub(super) fn take_drops(&mut self, counters: &mut IoCounters) -> u64 {
        let [socket] = &self.sockets[..] else { return 0 };
        counters.system_calls += 1;
        // SAFETY: it is an array of integers.
        let info = unsafe {
            get_option::<[u32; libc::SK_MEMINFO_DROPS as usize + 1]>(
                socket,
                libc::SOL_SOCKET,
                libc::SO_MEMINFO,
            )
        };
        let drops = info.map_or(self.drops, |[.., drops]| drops);
        drops.wrapping_sub(std::mem::replace(&mut self.drops, drops)).into()
    }

    pub(super) fn len(&self) -> usize {
        self.sockets.len()
    }

    pub(super) fn fd(&self, socket: u32) -> RawFd {
        self.sockets[socket as usize].as_raw_fd()
    }

    pub(super) fn fds(&self) -> impl Iterator<Item = RawFd> {
        self.sockets.iter().map(Socket::as_raw_fd)
    }

    pub(super) fn is_ipv6(&self) -> bool {
        self.ipv6
    }

    /// The outbox in the units that these sockets can send.
    pub(super) fn sends<'a>(&self, outbox: &'a Outbox) -> impl Iterator<Item = Burst<'a>> + Clone + use<'a> {
        let segments = self.segments;
        outbox.bursts().flat_map(move |burst| {
            let unit = if segments { burst.bytes.len() } else { burst.segment };
            burst.bytes.chunks(unit).map(move |bytes| Burst { bytes, ..burst })
        })
    }

    /// Deals with a send that failed. A burst gets a second try as single datagrams if the driver cannot segment,
    /// or if only some of them are too large for the link. Anything else is loss, which the protocol repairs.
    pub(super) fn on_send_error(&mut self, burst: &Burst, errno: c_int, counters: &mut IoCounters) {
        let datagrams = burst.bytes.chunks(burst.segment);
        if datagrams.len() == 1 || !matches!(errno, libc::EIO | libc::EINVAL | libc::EMSGSIZE) {
            counters.send_errors += datagrams.len() as u64;
            return;
        }
        let errors_before = counters.send_errors;
        for bytes in datagrams {
            let sent = send_one(self.fd(burst.path.socket), self.ipv6, burst.path, bytes);
            counters.system_calls += 1;
            counters.send_errors += u64::from(sent.is_err());
        }
        // If they fail singly too, the fault was not segmentation's.
        self.segments &= counters.send_errors > errors_before;
    }

    /// A descriptor that is always readable, and that every receive fails on.
    #[cfg(test)]
    pub(super) fn break_receiving(&mut self) {
        self.sockets[0] = std::os::fd::OwnedFd::from(std::fs::File::open("/dev/null").unwrap()).into();
    }

    /// Without UDP checksums the kernel refuses to segment, as some drivers do.
    #[cfg(test)]
    pub(super) fn break_segmentation(&self) {
        set_option(&self.sockets[0], libc::SOL_SOCKET, libc::SO_NO_CHECK, 1).unwrap();
    }
}
