//! Finds the UDP datagram in a captured frame.

use std::net::SocketAddr;

use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use pcap_file::DataLink;

/// Its source, its destination and its payload.
pub fn find(link: DataLink, frame: &mut [u8]) -> Option<(SocketAddr, SocketAddr, &mut [u8])> {
    // `tcpdump -i any` writes the two Linux kinds, and loopback on Windows and macOS the two after those.
    let ip_after = |header: usize| SlicedPacket::from_ip(frame.get(header..)?).ok();
    let packet = match link {
        DataLink::ETHERNET => SlicedPacket::from_ethernet(frame).ok(),
        DataLink::LINUX_SLL => ip_after(16),
        DataLink::LINUX_SLL2 => ip_after(20),
        DataLink::NULL | DataLink::LOOP => ip_after(4),
        DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 => ip_after(0),
        _ => None,
    }?;
    let TransportSlice::Udp(udp) = packet.transport.as_ref()? else { return None };
    let (from, to) = match packet.net.as_ref()? {
        NetSlice::Ipv4(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        NetSlice::Ipv6(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        NetSlice::Arp(_) => return None,
    };
    let (from, to) = (SocketAddr::new(from, udp.source_port()), SocketAddr::new(to, udp.destination_port()));
    let (start, len) = (frame.element_offset(udp.payload().first()?)?, udp.payload().len());
    drop(packet);
    Some((from, to, &mut frame[start..start + len]))
}
