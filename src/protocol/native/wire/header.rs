//! The header of a data packet.

use super::{VERSION, WireId, kind};
use crate::base::bytes::{Reader, Writer};
use crate::base::time::Micros;
use crate::delivery::ARRIVAL_PERIOD;

pub(crate) const HEADER: usize = 17;
/// How many packets before the newest the header acknowledges.
pub(crate) const HISTORY: u64 = 24;
pub(crate) const NUMBER_BITS: u32 = 24;

const DATA: u8 = VERSION << 4 | kind::DATA;
const ACK_NOW: u8 = 1;
/// The arrival time and the ack delay share three bytes, in this unit.
const TIME_UNIT: Micros = 200;
const DELAY_BITS: u32 = 10;
const DELAY_UNKNOWN: u32 = (1 << DELAY_BITS) - 1;

const _: () = assert!(TIME_UNIT << (24 - DELAY_BITS) == ARRIVAL_PERIOD);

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
    /// When the newest packet that called for an ack arrived, on the sender's clock. The wire has it modulo [`ARRIVAL_PERIOD`].
    pub arrived_at: Micros,
    pub ack_delay: Option<Micros>,
}

impl Header {
    /// `None` if the datagram is not a data packet.
    #[inline]
    pub fn parse(datagram: &[u8]) -> Option<Self> {
        let mut reader = Reader(datagram.first_chunk::<HEADER>()?);
        let kind = reader.u8().filter(|kind| kind & !ACK_NOW == DATA)?;
        let (destination, number, ack) = (reader.u32()?, reader.u24()?, reader.u24()?);
        let (history, times) = (reader.u24()?, reader.u24()?);
        let delay = Some(times & DELAY_UNKNOWN).filter(|&delay| delay != DELAY_UNKNOWN);
        Some(Self {
            ack_now: kind & ACK_NOW != 0,
            destination,
            number,
            ack,
            history,
            arrived_at: Micros::from(times >> DELAY_BITS) * TIME_UNIT,
            ack_delay: delay.map(|delay| Micros::from(delay) * TIME_UNIT),
        })
    }

    #[inline]
    pub fn write(&self, datagram: &mut [u8]) {
        let delay = self.ack_delay.map_or(Micros::MAX, |delay| delay / TIME_UNIT).min(DELAY_UNKNOWN.into());
        let mut writer = Writer::new(&mut datagram[..HEADER]);
        writer.u8(DATA | u8::from(self.ack_now)).u32(self.destination).u24(self.number).u24(self.ack);
        writer.u24(self.history).u24(((self.arrived_at / TIME_UNIT) << DELAY_BITS | delay) as u32);
    }
}
