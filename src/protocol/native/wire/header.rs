//! The header of a data packet.

use super::{VERSION, WireId};
use crate::base::bytes::{Reader, Writer};
use crate::base::time::Micros;

pub(crate) const HEADER: usize = 16;
/// How many packets before the newest the header acknowledges.
pub(crate) const HISTORY: u64 = 32;
pub(crate) const NUMBER_BITS: u32 = 24;

const DATA: u8 = VERSION << 4 | 8;
const ACK_NOW: u8 = 1;
const DELAY_UNIT: Micros = 200;
const DELAY_UNKNOWN: u8 = u8::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Header {
    /// The sender is waiting for this packet's ack.
    pub ack_now: bool,
    pub destination: WireId,
    /// The low bits of this packet's number, and of the newest that the sender has accepted.
    pub number: u32,
    pub ack: u32,
    /// Bit `i` acknowledges packet `ack - 1 - i`.
    pub history: u32,
    pub ack_delay: Option<Micros>,
}

impl Header {
    /// `None` if the datagram is not a data packet.
    #[inline]
    pub fn parse(datagram: &[u8]) -> Option<Self> {
        let mut reader = Reader(datagram.first_chunk::<HEADER>()?);
        let kind = reader.u8().filter(|kind| kind & !ACK_NOW == DATA)?;
        Some(Self {
            ack_now: kind & ACK_NOW != 0,
            destination: reader.u32()?,
            number: reader.u24()?,
            ack: reader.u24()?,
            history: reader.u32()?,
            ack_delay: Some(reader.u8()?)
                .filter(|&delay| delay != DELAY_UNKNOWN)
                .map(|delay| Micros::from(delay) * DELAY_UNIT),
        })
    }

    #[inline]
    pub fn write(&self, datagram: &mut [u8]) {
        let delay = self.ack_delay.and_then(|delay| u8::try_from(delay / DELAY_UNIT).ok());
        let mut writer = Writer::new(&mut datagram[..HEADER]);
        writer.u8(DATA | u8::from(self.ack_now)).u32(self.destination).u24(self.number).u24(self.ack);
        writer.u32(self.history).u8(delay.unwrap_or(DELAY_UNKNOWN));
    }
}
