//! The record of a packet in flight.

use super::outgoing::Piece;
use crate::base::memory::List;
use crate::base::saved::{Field, Restored, StateReader, StateWriter};
use crate::base::time::Micros;

/// What a packet carried beside messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct PacketFlags {
    pub credit: bool,
    pub grants: bool,
    pub redirect: bool,
    pub mtu_probe: bool,
    /// The peer may hold its ack for long without saying so.
    pub untimed: bool,
}

/// Only what must be sent again if the packet is lost.
impl Field for PacketFlags {
    fn save(&self, out: &mut StateWriter) {
        out.put((self.credit, self.grants, self.redirect));
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        input.get().map(|(credit, grants, redirect)| Self { credit, grants, redirect, ..Self::default() })
    }
}

pub(crate) struct SentPacket {
    pub number: u64,
    pub sent_at: Micros,
    /// The connection's bytes in flight once it had left.
    pub in_flight: u32,
    pub size: u16,
    pub flags: PacketFlags,
    pub pieces: List<Piece>,
}

impl SentPacket {
    #[inline]
    pub fn new(number: u64, sent_at: Micros, size: usize, flags: PacketFlags, pieces: List<Piece>) -> Self {
        Self { number, sent_at, in_flight: 0, size: size as u16, flags, pieces }
    }

    /// A probe for a size that the path may not carry says nothing about congestion.
    pub fn weight(&self) -> u32 {
        if self.flags.mtu_probe { 0 } else { self.size.into() }
    }
}
