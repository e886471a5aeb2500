//! Attaches a server to an interface: a socket for each queue, and the program that feeds them.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use super::bpf::{self, SocketMap};
use super::interface::{Interface, LocalAddress};
use super::program::{Steering, assemble};
use super::socket::{FrameCounts, XdpSocket};
use crate::io::XDP_SENDING_FRAMES;

/// The program compares a datagram's destination with each. Datagrams for any others go through the kernel.
const MAX_ADDRESSES: usize = 64;
/// A shard sends from its first socket, and the others need only the smallest rings for that.
const SENDING_FRAMES: [u32; 2] = [XDP_SENDING_FRAMES as u32, 1];

/// What a server asks of an interface.
pub(crate) struct XdpOptions<'a> {
    pub interface: &'a str,
    /// What its ordinary sockets are bound to.
    pub address: SocketAddr,
    pub ipv6_only: bool,
    pub shards: usize,
    pub shard_offset: Option<u32>,
    /// The frames that a shard receives into, over all its queues.
    pub frames: usize,
    /// Whether the protocol relies on UDP's checksum.
    pub checks_payload: bool,
}

/// One shard's part of an interface.
pub(crate) struct XdpQueues {
    /// Those of the queues whose number, modulo that of the shards, is its own. There may be none.
    pub(super) sockets: Vec<XdpSocket>,
    pub(super) address: SocketAddr,
    pub(super) interface: u32,
    pub(super) mtu: usize,
    pub(super) checks_payload: bool,
    /// The program is detached when the last shard drops this.
    _link: Arc<OwnedFd>,
}

/// Turns a step's error into words. `advice` says what each error number means there.
fn explain<'a>(step: &'a str, advice: &'a [(i32, &str)]) -> impl Fn(io::Error) -> String + 'a {
    move |cause| {
        let advice = advice.iter().find(|(number, _)| cause.raw_os_error() == Some(*number));
        format!("cannot {step}: {cause}{}", advice.map_or(String::new(), |(_, advice)| format!("; {advice}")))
    }
}

/// The kernel frees a queue a moment after the process that had it has ended.
fn when_free<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..100 {
        match attempt() {
            Err(cause) if cause.raw_os_error() == Some(libc::EBUSY) => {
                std::thread::sleep(Duration::from_millis(10))
            }
            outcome => return outcome,
        }
    }
    attempt()
}

impl XdpOptions<'_> {
    /// Those that the ordinary sockets would take datagrams for.
    fn addresses(&self, interface: &Interface) -> Result<Vec<LocalAddress>, String> {
        let (bound, all) =
            (self.address.ip(), interface.addresses().map_err(explain("list its addresses", &[]))?);
        let is_dual_stack = bound.is_ipv6() && !self.ipv6_only;
        let is_bound = |address: &LocalAddress| {
            address.ip == bound
                || bound.is_unspecified() && (is_dual_stack || address.ip.is_ipv4() == bound.is_ipv4())
        };
        let addresses: Vec<LocalAddress> = all.into_iter().filter(is_bound).take(MAX_ADDRESSES).collect();
        if addresses.is_empty() {
            return Err(format!(
                "it has no address that {} listens on; listen on one of its own, or on a wildcard",
                self.address
            ));
        }
        Ok(addresses)
    }

    fn unbound_socket(&self, queue: u32, queues: u32) -> Result<XdpSocket, String> {
        let needs = [
            (libc::EPERM, "it needs CAP_NET_RAW"),
            (libc::EAFNOSUPPORT, "it needs a kernel with CONFIG_XDP_SOCKETS"),
        ];
        let socket = XdpSocket::open().map_err(explain("open an AF_XDP socket", &needs))?;
        let receiving =
            (self.frames / (queues as usize).div_ceil(self.shards)).max(512).next_power_of_two() as u32;
        let counts =
            FrameCounts { receiving, sending: SENDING_FRAMES[usize::from(queue as usize >= self.shards)] };
        let needs = [(libc::ENOBUFS, "it needs CAP_IPC_LOCK, or a higher `ulimit -l`")];
        XdpSocket::with_frames(socket, counts).map_err(explain("lock its frames in memory", &needs))
    }

    fn open_socket(&self, interface: u32, queue: u32, queues: u32) -> Result<XdpSocket, String> {
        let mut socket = self.unbound_socket(queue, queues)?;
        let (step, needs) =
            (format!("bind to queue {queue}"), [(libc::EBUSY, "another AF_XDP program has it")]);
        when_free(|| socket.bind(interface, queue)).map_err(explain(&step, &needs))?;
        Ok(socket)
    }

    fn load(&self, addresses: &[LocalAddress], sockets: &[XdpSocket]) -> Result<OwnedFd, String> {
        let needs = [
            (libc::EPERM, "it needs CAP_BPF and CAP_NET_ADMIN"),
            (libc::ENOSYS, "it needs a kernel with CONFIG_BPF_SYSCALL"),
        ];
        let map = SocketMap::new(sockets.len().max(1) as u32).map_err(explain("make a BPF map", &needs))?;
        (0..)
            .zip(sockets)
            .try_for_each(|(queue, socket)| map.insert(queue, socket.fd()))
            .map_err(explain("fill its BPF map", &needs))?;
        let steering = Steering {
            addresses,
            port: self.address.port(),
            shards: self.shards,
            shard_offset: self.shard_offset,
        };
        bpf::load(&assemble(&steering, map.0.as_raw_fd())).map_err(explain("load its program", &needs))
    }

    /// Returns the link that keeps the program attached.
    fn attach(
        &self,
        interface: u32,
        addresses: &[LocalAddress],
        sockets: &[XdpSocket],
    ) -> Result<OwnedFd, String> {
        let program = self.load(addresses, sockets)?;
        let needs = [
            (libc::EBUSY, "the interface has an XDP program already"),
            (libc::EEXIST, "the interface has an XDP program already"),
            (libc::ERANGE, "lower the interface's MTU to what its driver allows with XDP"),
            (
                libc::EINVAL,
                "it needs Linux 5.9, and an MTU and a number of queues that the driver allows with XDP",
            ),
        ];
        when_free(|| bpf::attach(&program, interface)).map_err(explain("attach its program", &needs))
    }

    /// Does as much of [`open`](Self::open) as it can while another process has the interface.
    pub fn check(&self) -> Result<(), String> {
        let interface = self.find_interface()?;
        self.unbound_socket(0, interface.queues())?;
        self.load(&self.addresses(&interface)?, &[]).map(drop)
    }

    /// Returns each shard's part, or what is missing.
    pub fn open(&self) -> Result<Vec<XdpQueues>, String> {
        let interface = self.find_interface()?;
        self.open_with(&interface, &self.addresses(&interface)?)
    }

    fn find_interface(&self) -> Result<Interface, String> {
        let interface = Interface::new(self.interface).map_err(explain("ask about it", &[]))?;
        if !interface
            .is_ethernet()
            .map_err(explain("find it", &[(libc::ENODEV, "`ip link` lists the interfaces")]))?
        {
            return Err("it is not an Ethernet interface".to_owned());
        }
        Ok(interface)
    }

    pub(super) fn open_with(
        &self,
        interface: &Interface,
        addresses: &[LocalAddress],
    ) -> Result<Vec<XdpQueues>, String> {
        let (index, mtu) = interface
            .index()
            .and_then(|index| Ok((index, interface.mtu()?)))
            .map_err(explain("ask about it", &[]))?;
        let queues = interface.queues();
        let sockets =
            (0..queues).map(|queue| self.open_socket(index, queue, queues)).collect::<Result<Vec<_>, _>>()?;
        let link = Arc::new(self.attach(index, addresses, &sockets)?);
        let mode = if sockets[0].is_zero_copy() { "zero-copy" } else { "copy" };
        tracing::info!("XDP has {queues} queue(s) of {}, in {mode} mode", self.interface);
        if self.shards > queues as usize {
            tracing::warn!(
                "only {queues} of {} shards have a queue, and the others use the kernel; `ethtool -L` adds queues",
                self.shards
            );
        }
        let part = |_| XdpQueues {
            sockets: Vec::new(),
            address: self.address,
            interface: index,
            mtu,
            checks_payload: self.checks_payload,
            _link: link.clone(),
        };
        let mut parts: Vec<XdpQueues> = (0..self.shards).map(part).collect();
        sockets
            .into_iter()
            .enumerate()
            .for_each(|(queue, socket)| parts[queue % self.shards].sockets.push(socket));
        Ok(parts)
    }
}
