//! The Ethernet, IP and UDP headers around a datagram, with the checks that the kernel would have made.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use crate::base::bytes::{Reader, Writer};

pub const ETHERNET: usize = 14;
pub const VLAN_TAG: usize = 4;
pub const IPV4: usize = 20;
pub const IPV6: usize = 40;
pub const UDP: usize = 8;
pub const TYPE_IPV4: u16 = 0x0800;
pub const TYPE_IPV6: u16 = 0x86DD;
pub const TYPE_VLAN: u16 = 0x8100;
/// The bits of a tag that are not its priority.
pub const VLAN_ID: u16 = 0x0FFF;
/// The largest IP packet that goes through XDP, and its frame with a tag.
pub const MAX_PACKET: usize = 1500;
pub const MAX_FRAME: usize = ETHERNET + VLAN_TAG + MAX_PACKET;

const PROTOCOL_UDP: u8 = libc::IPPROTO_UDP as u8;
const DONT_FRAGMENT: u16 = 0x4000;
const HOP_LIMIT: u8 = 64;

/// The way back to a peer: the neighbour that its frame came from, and the address that it came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hop {
    /// The neighbour's and then ours, as a frame to it begins.
    macs: [[u8; 6]; 2],
    /// Zero for none.
    vlan: u16,
    pub local: IpAddr,
}

#[derive(Debug, PartialEq)]
pub struct Received {
    pub hop: Hop,
    pub remote: SocketAddr,
    pub payload: Range<usize>,
}

/// The Internet checksum's sum, which is the same in either byte order. Only the last part may have an odd length.
#[derive(Clone, Copy, Default)]
struct Sum(u64);

impl Sum {
    #[inline]
    fn add(self, bytes: &[u8]) -> Self {
        let ((words, rest), mut last) = (bytes.as_chunks(), [0; 4]);
        last.iter_mut().zip(rest).for_each(|(byte, rest)| *byte = *rest);
        Self(words.iter().chain([&last]).fold(self.0, |sum, &word| sum + u64::from(u32::from_ne_bytes(word))))
    }

    /// `addresses` are the source and the destination, as both kinds of IP header have them.
    #[inline]
    fn of_pseudo_header(addresses: &[u8], udp_len: usize) -> Self {
        let [high, low] = (udp_len as u16).to_be_bytes();
        Self::default().add(addresses).add(&[0, PROTOCOL_UDP, high, low])
    }

    #[inline]
    fn fold(self) -> u16 {
        (0..4).fold(self.0, |sum, _| (sum >> 16) + (sum & 0xFFFF)) as u16
    }
}

/// The kernel drops these as martians. Loopback matters most, since it is exempt from the limits on a source.
fn can_be_a_peer(ip: IpAddr) -> bool {
    let is_special = match ip {
        IpAddr::V4(ip) => ip.is_broadcast() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_unspecified() || ip.to_ipv4_mapped().is_some(),
    };
    !(is_special || ip.is_loopback() || ip.is_multicast())
}

/// The source and the destination, their bytes, and the length of what follows the header.
type IpHeader<'a> = ([IpAddr; 2], &'a [u8], usize);

fn read_ipv4<'a>(reader: &mut Reader<'a>) -> Option<IpHeader<'a>> {
    let header = reader.bytes(IPV4).filter(|header| Sum::default().add(header).fold() == 0xFFFF)?;
    let (len, mut addresses) = (Reader(&header[2..]).u16()?, Reader(&header[12..]));
    let ips =
        [Ipv4Addr::from(addresses.array::<4>()?).into(), Ipv4Addr::from(addresses.array::<4>()?).into()];
    Some((ips, &header[12..], usize::from(len).checked_sub(IPV4)?))
}

fn read_ipv6<'a>(reader: &mut Reader<'a>) -> Option<IpHeader<'a>> {
    let header = reader.bytes(IPV6)?;
    let (len, mut addresses) = (Reader(&header[4..]).u16()?, Reader(&header[8..]));
    let ips =
        [Ipv6Addr::from(addresses.array::<16>()?).into(), Ipv6Addr::from(addresses.array::<16>()?).into()];
    Some((ips, &header[8..], len.into()))
}

fn has_good_checksum(addresses: &[u8], udp: &[u8]) -> bool {
    let (pseudo_header, field) =
        (Sum::of_pseudo_header(addresses, udp.len()), u16::from_ne_bytes([udp[6], udp[7]]));
    // Over a virtual link a sender leaves the rest of the sum to a card that is not there.
    let is_left_out = field == pseudo_header.fold() || field == 0 && addresses.len() == 8;
    is_left_out || pseudo_header.add(udp).fold() == 0xFFFF
}

/// Reads a frame that the program has let through. `checks_payload` is for a protocol with no check of its own.
#[inline]
pub fn read(frame: &[u8], checks_payload: bool) -> Option<Received> {
    let mut reader = Reader(frame);
    let (own, neighbour, mut kind, mut vlan) = (reader.array()?, reader.array::<6>()?, reader.u16()?, 0);
    if kind == TYPE_VLAN {
        (vlan, kind) = (reader.u16()? & VLAN_ID, reader.u16()?);
    }
    let ([source, local], addresses, ip_len) =
        if kind == TYPE_IPV4 { read_ipv4(&mut reader) } else { read_ipv6(&mut reader) }?;
    // Ethernet pads a short frame, so only the headers tell where the datagram ends.
    let (start, packet) = (frame.len() - reader.0.len(), reader.bytes(ip_len)?);
    let mut header = Reader(packet);
    let (port, _, len) = (header.u16()?, header.u16()?, header.u16()?);
    let udp = packet.get(..len.into()).filter(|udp| udp.len() >= UDP)?;
    let is_multicast = neighbour[0] & 1 != 0;
    (port != 0
        && !is_multicast
        && can_be_a_peer(source)
        && (!checks_payload || has_good_checksum(addresses, udp)))
    .then(|| Received {
        hop: Hop { macs: [neighbour, own], vlan, local },
        remote: SocketAddr::new(source, port),
        payload: start + UDP..start + udp.len(),
    })
}

/// The length of the IP packet that carries a payload to a peer.
pub fn packet_len(remote: SocketAddr, payload: usize) -> usize {
    UDP + payload + if remote.is_ipv4() { IPV4 } else { IPV6 }
}

/// Writes a frame, and returns its length. `None` if the hop is of the other address family.
#[inline]
pub fn write(
    frame: &mut [u8; MAX_FRAME],
    hop: &Hop,
    (port, remote): (u16, SocketAddr),
    payload: &[u8],
) -> Option<usize> {
    let (mut writer, udp_len) = (Writer::new(frame), (UDP + payload.len()) as u16);
    writer.bytes(hop.macs.as_flattened());
    if hop.vlan != 0 {
        writer.u16(TYPE_VLAN).u16(hop.vlan);
    }
    let addresses_len = match (hop.local, remote.ip()) {
        (IpAddr::V4(local), IpAddr::V4(remote)) => {
            writer.u16(TYPE_IPV4).u16(0x4500).u16(IPV4 as u16 + udp_len).u16(0).u16(DONT_FRAGMENT);
            writer.u8(HOP_LIMIT).u8(PROTOCOL_UDP).u16(0).bytes(&local.octets()).bytes(&remote.octets());
            8
        }
        (IpAddr::V6(local), IpAddr::V6(remote)) => {
            writer.u16(TYPE_IPV6).u32(6 << 28).u16(udp_len).u8(PROTOCOL_UDP).u8(HOP_LIMIT);
            writer.bytes(&local.octets()).bytes(&remote.octets());
            32
        }
        _ => return None,
    };
    let udp_start = writer.len();
    let len = writer.u16(port).u16(remote.port()).u16(udp_len).u16(0).bytes(payload).len();
    let (headers, udp) = frame[..len].split_at_mut(udp_start);
    let sum = !Sum::of_pseudo_header(&headers[udp_start - addresses_len..], udp.len()).add(udp).fold();
    // Zero would mean that there is none.
    udp[6..8].copy_from_slice(&if sum == 0 { [0xFF; 2] } else { sum.to_ne_bytes() });
    if remote.is_ipv4() {
        let header = &mut headers[udp_start - IPV4..];
        let sum = !Sum::default().add(header).fold();
        header[10..12].copy_from_slice(&sum.to_ne_bytes());
    }
    Some(len)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A frame from `source` to `target`, of which the first is the peer.
    pub fn frame(source: &str, target: &str, vlan: u16, payload: &[u8]) -> Vec<u8> {
        let ([source, target], mut frame) =
            ([source, target].map(|text| text.parse::<SocketAddr>().unwrap()), [0; _]);
        let hop = Hop { macs: [[2; 6], [4; 6]], vlan, local: source.ip() };
        let len = write(&mut frame, &hop, (source.port(), target), payload).unwrap();
        frame[..len].to_vec()
    }

    #[test]
    fn what_is_written_is_read_back_and_any_flipped_bit_of_the_payload_is_seen() {
        for (source, target) in [("192.0.2.9:5", "192.0.2.1:7"), ("[2001:db8::9]:5", "[2001:db8::1]:7")] {
            for (vlan, len) in [(0, 0), (0, 1), (7, 2), (4095, 3), (0, 1452)] {
                let payload: Vec<u8> = (0..len).map(|index| (index * 37) as u8).collect();
                let mut padded = frame(source, target, vlan, &payload);
                padded.extend([9; 5]);
                let Received { hop, remote, payload: range } = read(&padded, true).unwrap();
                assert_eq!((remote.to_string(), &padded[range.clone()]), (source.to_owned(), &payload[..]));
                assert_eq!((hop.macs, hop.vlan), ([[4; 6], [2; 6]], vlan));
                for index in range.clone() {
                    padded[index] ^= 1 << (index % 8);
                    assert!(read(&padded, true).is_none() && read(&padded, false).is_some());
                    padded[index] ^= 1 << (index % 8);
                }
                assert!((0..range.end).all(|cut| read(&padded[..cut], false).is_none()));
            }
        }
    }

    #[test]
    fn a_source_that_cannot_be_on_a_wire_is_dropped() {
        for source in ["127.0.0.1:5", "0.0.0.1:5", "224.0.0.1:5", "255.255.255.255:5", "192.0.2.9:0"] {
            assert_eq!(read(&frame(source, "192.0.2.1:7", 0, b"x"), false), None, "{source}");
        }
        for source in ["[::1]:5", "[::]:5", "[ff02::1]:5", "[::ffff:127.0.0.1]:5"] {
            assert_eq!(read(&frame(source, "[2001:db8::1]:7", 0, b"x"), false), None, "{source}");
        }
    }

    #[test]
    fn no_damage_makes_it_read_outside_the_frame() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let mut bytes = frame("[2001:db8::9]:5", "[2001:db8::1]:7", rng.u16(..2), &[0; 9]);
            (0..3).for_each(|_| *rng.choice(&mut bytes).unwrap() = rng.u8(..20));
            assert!(read(&bytes, rng.bool()).is_none_or(|received| bytes.get(received.payload).is_some()));
        }
    }

    tickwire_fuzz::target!(fuzz_xdp_frames, |frame: &[u8]| {
        let Some(Received { hop, remote, payload }) = read(frame, false) else {
            return assert_eq!(read(frame, true), None);
        };
        let (payload, mut reply) = (&frame[payload], [0; _]);
        if packet_len(remote, payload.len()) <= MAX_PACKET {
            let len = write(&mut reply, &hop, (7, remote), payload).unwrap();
            assert!(read(&reply[..len], true).is_none_or(|again| reply[again.payload] == *payload));
        }
    });
}
