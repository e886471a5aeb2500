//! The header of every datagram. The rest is the payload, and without one it is only an ack.

use crate::base::bytes::{Reader, Writer};

pub(crate) const HEADER: usize = 16;
const MAGIC: u16 = 0x526E;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Header {
    pub stream: u16,
    pub number: u32,
    /// The oldest number in the window of what has been received.
    pub ack: u32,
    /// Bit `i` says that `ack + i` has arrived.
    pub history: u32,
}

impl Header {
    /// Returns the payload too.
    #[inline]
    pub fn parse(datagram: &[u8]) -> Option<(Self, &[u8])> {
        let mut reader = Reader(datagram);
        let (magic, stream) =
            (reader.array().map(u16::from_le_bytes)?, reader.array().map(u16::from_le_bytes)?);
        let mut word = || reader.array().map(u32::from_le_bytes);
        let header = Self { stream, number: word()?, ack: word()?, history: word()? };
        (magic == MAGIC).then_some((header, reader.rest()))
    }

    #[inline]
    pub fn write(&self, datagram: &mut [u8]) {
        let mut writer = Writer::new(datagram);
        writer.bytes(&MAGIC.to_le_bytes()).bytes(&self.stream.to_le_bytes());
        for word in [self.number, self.ack, self.history] {
            writer.bytes(&word.to_le_bytes());
        }
    }

    #[inline]
    pub fn acknowledges(&self, number: u32) -> bool {
        self.history.checked_shr(number.wrapping_sub(self.ack)).is_some_and(|bits| bits & 1 == 1)
    }

    /// One more than the newest number that it acknowledges, if it acknowledges any.
    pub fn after_newest_acked(&self) -> Option<u32> {
        self.history.checked_ilog2().map(|bit| self.ack.wrapping_add(bit + 1))
    }
}
