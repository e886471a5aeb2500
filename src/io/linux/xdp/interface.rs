//! What the kernel says of a network interface: its index, its queues, its MTU and its addresses.

use std::ffi::{CStr, c_char};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::fd::AsRawFd;

use crate::io::linux::check;

const ETHTOOL_GCHANNELS: u32 = 0x3C;
const SIOCGIFVLAN: libc::c_ulong = 0x8982;
const GET_VLAN_REALDEV_NAME_CMD: i32 = 8;
const GET_VLAN_VID_CMD: i32 = 9;

/// An address of this machine, and the VLAN on which it is reached, or zero.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LocalAddress {
    pub ip: IpAddr,
    pub vlan: u16,
}

pub struct Interface {
    name: String,
    /// Any socket will do for asking.
    socket: UdpSocket,
}

/// `struct vlan_ioctl_args`.
#[repr(C)]
struct VlanRequest {
    command: i32,
    device: [u8; 24],
    answer: [u8; 24],
    priority: i16,
}

impl Interface {
    /// The name has at most 15 bytes.
    pub fn new(name: &str) -> io::Result<Self> {
        let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None)?;
        Ok(Self { name: name.to_owned(), socket: socket.into() })
    }

    /// # Safety
    /// `data` is what the request takes, or null if it takes none.
    unsafe fn ask(
        &self,
        request: libc::c_ulong,
        data: *mut c_char,
    ) -> io::Result<libc::__c_anonymous_ifr_ifru> {
        // SAFETY: it is a C struct of integers and pointers, for which zero is valid.
        let mut question: libc::ifreq = unsafe { std::mem::zeroed() };
        question.ifr_name.iter_mut().zip(self.name.bytes()).for_each(|(place, byte)| *place = byte as c_char);
        question.ifr_ifru.ifru_data = data;
        // SAFETY: `question` outlives the call, and the rest is the caller's promise.
        check(unsafe { libc::ioctl(self.socket.as_raw_fd(), request as _, &raw mut question) })?;
        Ok(question.ifr_ifru)
    }

    pub fn index(&self) -> io::Result<u32> {
        // SAFETY: the request takes no data, and sets this field.
        unsafe { Ok(self.ask(libc::SIOCGIFINDEX, std::ptr::null_mut())?.ifru_ifindex as u32) }
    }

    pub fn mtu(&self) -> io::Result<usize> {
        // SAFETY: the request takes no data, and sets this field.
        unsafe { Ok(self.ask(libc::SIOCGIFMTU, std::ptr::null_mut())?.ifru_mtu as usize) }
    }

    pub fn is_ethernet(&self) -> io::Result<bool> {
        // SAFETY: the request takes no data, and sets this field.
        unsafe {
            Ok(self.ask(libc::SIOCGIFHWADDR, std::ptr::null_mut())?.ifru_hwaddr.sa_family
                == libc::ARPHRD_ETHER)
        }
    }

    /// The queues that can both receive and send. A driver that does not tell has one.
    pub fn queues(&self) -> u32 {
        let mut channels = [ETHTOOL_GCHANNELS, 0, 0, 0, 0, 0, 0, 0, 0];
        // SAFETY: the array is a `struct ethtool_channels`. A failure leaves it as it is.
        let _ = unsafe { self.ask(libc::SIOCETHTOOL, channels.as_mut_ptr().cast()) };
        let [.., receiving, sending, _, combined] = channels;
        (receiving.min(sending) + combined).max(1)
    }

    fn ask_of_vlan(&self, device: &[u8], command: i32) -> Option<[u8; 24]> {
        let mut request = VlanRequest { command, device: [0; _], answer: [0; _], priority: 0 };
        request.device.get_mut(..device.len())?.copy_from_slice(device);
        // SAFETY: `request` is what this request takes, and outlives the call.
        check(unsafe { libc::ioctl(self.socket.as_raw_fd(), SIOCGIFVLAN as _, &raw mut request) }).ok()?;
        Some(request.answer)
    }

    /// Zero for this interface, the id for a VLAN on it, and `None` for any other device.
    fn vlan_of(&self, label: &[u8]) -> Option<u16> {
        // An address may have a label such as `eth0:1`.
        let device = label.split(|&byte| byte == b':').next()?;
        if device == self.name.as_bytes() {
            return Some(0);
        }
        let parent = self.ask_of_vlan(device, GET_VLAN_REALDEV_NAME_CMD)?;
        let id = i32::from_ne_bytes(*self.ask_of_vlan(device, GET_VLAN_VID_CMD)?.first_chunk()?);
        (CStr::from_bytes_until_nul(&parent).ok()?.to_bytes() == self.name.as_bytes()).then_some(id as u16)
    }

    /// Its own addresses and those of its VLANs. A link-local IPv6 one needs its scope, and is left to the kernel.
    pub fn addresses(&self) -> io::Result<Vec<LocalAddress>> {
        let (mut first, mut found) = (std::ptr::null_mut(), Vec::new());
        // SAFETY: `first` outlives the call.
        check(unsafe { libc::getifaddrs(&raw mut first) })?;
        // SAFETY: each entry is valid until the list is freed, and has a C string for its name.
        unsafe {
            for entry in std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref()) {
                let address = |ip: IpAddr| {
                    Some(LocalAddress { ip, vlan: self.vlan_of(CStr::from_ptr(entry.ifa_name).to_bytes())? })
                };
                found.extend(ip_of(entry.ifa_addr).and_then(address));
            }
            libc::freeifaddrs(first);
        }
        found.retain(|address| !matches!(address.ip, IpAddr::V6(ip) if ip.is_unicast_link_local()));
        Ok(found)
    }
}

/// # Safety
/// `address` is null, or a socket address of the family that it names.
unsafe fn ip_of(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => Some(
                Ipv4Addr::from(u32::from_be((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr)).into(),
            ),
            libc::AF_INET6 => {
                Some(Ipv6Addr::from((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr).into())
            }
            _ => None,
        }
    }
}
