//! The socket that a relay's clients send to. On a wildcard address it answers from the one that was dialled.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt, sockopt,
};

/// A client's address, and the relay's that it sent to.
pub type ClientPath = (SocketAddr, Option<IpAddr>);

pub fn report_destinations(socket: &UdpSocket) -> io::Result<()> {
    if socket.local_addr()?.is_ipv6() {
        setsockopt(socket, sockopt::Ipv6RecvPacketInfo, &true)?;
    }
    Ok(setsockopt(socket, sockopt::Ipv4PacketInfo, &true)?)
}

/// For a broadcast that is the interface's own address. For an IPv6 multicast there is none.
fn source_for_answer(message: ControlMessageOwned) -> Option<IpAddr> {
    match message {
        ControlMessageOwned::Ipv4PacketInfo(info) => Some(info.ipi_spec_dst.s_addr.to_ne_bytes().into()),
        ControlMessageOwned::Ipv6PacketInfo(info) => Some(IpAddr::from(info.ipi6_addr.s6_addr))
            .filter(|ip| ip.to_canonical().is_ipv6() && !ip.is_multicast()),
        _ => None,
    }
}

pub fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> Option<(usize, ClientPath)> {
    let (mut parts, mut control) = ([IoSliceMut::new(buffer)], [0; 128]);
    let message =
        recvmsg::<SockaddrStorage>(socket.as_raw_fd(), &mut parts, Some(&mut control), MsgFlags::empty())
            .ok()?;
    let name = message.address?;
    let ipv4 = name.as_sockaddr_in().map(|&address| SocketAddr::from(address));
    let client = ipv4.or_else(|| name.as_sockaddr_in6().map(|&address| address.into()))?;
    Some((message.bytes, (client, message.cmsgs().ok()?.find_map(source_for_answer))))
}

pub fn send(socket: &UdpSocket, bytes: &[u8], (client, source): ClientPath) -> bool {
    let send = |control: &[ControlMessage]| {
        let (parts, name) = ([IoSlice::new(bytes)], SockaddrStorage::from(client));
        sendmsg(socket.as_raw_fd(), &parts, control, MsgFlags::empty(), Some(&name)).is_ok()
    };
    let raw = |ip: Ipv4Addr| in_addr { s_addr: u32::from_ne_bytes(ip.octets()) };
    match source {
        Some(IpAddr::V4(ip)) => {
            let info =
                in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: raw(ip), ipi_addr: raw(Ipv4Addr::UNSPECIFIED) };
            send(&[ControlMessage::Ipv4PacketInfo(&info)])
        }
        Some(IpAddr::V6(ip)) => {
            let info = in6_pktinfo { ipi6_addr: in6_addr { s6_addr: ip.octets() }, ipi6_ifindex: 0 };
            send(&[ControlMessage::Ipv6PacketInfo(&info)])
        }
        None => send(&[]),
    }
}
