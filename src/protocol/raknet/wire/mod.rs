//! RakNet's bytes: [`offline`] messages, and datagrams with [`ranges`] or with [`frame`]s, which carry
//! the application's messages and the protocol's own [`message`]s.

mod address;
pub(super) mod frame;
pub(super) mod message;
pub(crate) mod offline;
pub(super) mod ranges;

use frame::Frames;
use ranges::Ranges;

use crate::base::bytes::{Reader, Writer};

/// What an MTU counts beside the datagram.
pub(super) const IP_HEADERS: u16 = 28;
/// What a datagram keeps for its own header and a frame's. It is more than they class, as in every implementation.
pub(super) const OVERHEAD: usize = 32;
pub(super) const DATA_HEADER: usize = 4;

/// Datagram numbers and all indexes have this many bits.
pub(super) const NUMBER_BITS: u32 = 24;
pub(super) const NUMBER_MASK: u32 = (1 << NUMBER_BITS) - 1;
/// Zero on the wire. In unit tests it is just short of the wrap instead, so that they cross it.
pub(super) const FIRST_NUMBER: u64 = (2 << NUMBER_BITS) - if cfg!(test) { 100 } else { 0 };

const CONNECTED: u8 = 0x80;
pub(super) const ACK: u8 = 0xC0;
pub(super) const NACK: u8 = 0xA0;
const ACK_WITH_RATE: u8 = 0xE0;
const DATA: u8 = 0x84;

/// How far `later` is ahead of `earlier`; negative if it is behind.
#[inline]
pub(super) fn lead(later: u32, earlier: u32) -> i32 {
    const SPARE: u32 = u32::BITS - NUMBER_BITS;
    crate::delivery::sequence::lead(later << SPARE, earlier << SPARE) >> SPARE
}

/// What connected peers exchange.
pub(super) enum Datagram<'a> {
    Data {
        number: u32,
        frames: Frames<'a>,
    },
    Ack(Ranges<'a>),
    Nack(Ranges<'a>),
    /// A disconnect outside any frame, which rust-raknet sends.
    Disconnect,
}

impl<'a> Datagram<'a> {
    /// `None` if it is an offline message, or malformed.
    #[inline]
    pub fn parse(datagram: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(datagram);
        match reader.u8()? {
            message::DISCONNECT if reader.0.is_empty() => Some(Self::Disconnect),
            ..CONNECTED => None,
            CONNECTED..NACK => Some(Self::Data { number: reader.u24_le()?, frames: Frames(reader) }),
            NACK..ACK => Ranges::parse(reader).map(Self::Nack),
            ACK..ACK_WITH_RATE => Ranges::parse(reader).map(Self::Ack),
            ACK_WITH_RATE.. => reader.u32().and_then(|_| Ranges::parse(reader)).map(Self::Ack),
        }
    }
}

#[inline]
pub(super) fn write_data_header(writer: &mut Writer, number: u64) {
    writer.u8(DATA).u24_le(number as u32);
}
