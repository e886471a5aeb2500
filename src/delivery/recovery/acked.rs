//! What is kept of the packets that an ack has covered, to measure the path by.

use crate::base::time::Micros;
use crate::delivery::records::packet::SentPacket;

/// All but `oldest_sent_at` is about the newest of them.
#[derive(Clone, Copy)]
pub(crate) struct Acked {
    pub(super) number: u64,
    pub(super) sent_at: Micros,
    /// When its ack arrived.
    pub(super) at: Micros,
    pub(super) oldest_sent_at: Micros,
    pub(super) size: u32,
    pub(super) in_flight: u32,
    pub(super) is_untimed: bool,
}

impl Acked {
    #[inline]
    pub(super) fn of(packet: &SentPacket, at: Micros) -> Self {
        let SentPacket { number, sent_at, in_flight, flags, .. } = *packet;
        Self {
            number,
            sent_at,
            at,
            oldest_sent_at: sent_at,
            size: packet.weight(),
            in_flight,
            is_untimed: flags.untimed,
        }
    }

    #[inline]
    pub fn merge(self, other: Self) -> Self {
        let newest = if other.number > self.number { other } else { self };
        Self { oldest_sent_at: self.oldest_sent_at.min(other.oldest_sent_at), ..newest }
    }
}
