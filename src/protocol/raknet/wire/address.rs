//! Socket addresses inside messages. They are written for the peer's sake, and never believed.

use std::net::SocketAddr;

use crate::base::bytes::{Reader, Writer};

/// `AF_INET6` as Windows has it, which is what peers expect from any system.
const FAMILY_V6: u16 = 23;

pub(super) fn write(writer: &mut Writer, address: SocketAddr) {
    match address {
        SocketAddr::V4(v4) => writer.u8(4).u32(!v4.ip().to_bits()).u16(v4.port()),
        SocketAddr::V6(v6) => {
            writer.u8(6).bytes(&FAMILY_V6.to_le_bytes()).u16(v6.port()).u32(0).bytes(&v6.ip().octets()).u32(0)
        }
    };
}

pub(super) fn skip(reader: &mut Reader) -> Option<()> {
    match reader.u8()? {
        4 => reader.bytes(6),
        6 => reader.bytes(28),
        _ => None,
    }
    .map(drop)
}
