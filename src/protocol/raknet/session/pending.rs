//! The protocol's own reliable messages, which a session sends again until they are acknowledged.

use crate::base::Mode;
use crate::base::time::Micros;
use crate::delivery::PartNumbers;
use crate::protocol::raknet::wire::NUMBER_MASK;
use crate::protocol::raknet::wire::message::Message;
use crate::protocol::raknet::wire::ranges::Ranges;

pub(super) struct Pending {
    /// A request's password is added, and every time is read anew, as it is written.
    pub message: Message<'static>,
    pub mode: Mode,
    pub numbers: PartNumbers,
    pub send_at: Micros,
    /// The last few datagrams that carried it.
    sent_in: [Option<u32>; 4],
}

impl Pending {
    pub fn new(message: Message<'static>, mode: Mode, numbers: PartNumbers) -> Self {
        Self { message, mode, numbers, send_at: 0, sent_in: [None; _] }
    }

    /// The peer's address may be forged, so the wait grows with the first few tries.
    pub fn on_sent(&mut self, number: u64, now: Micros, interval: Micros) {
        self.send_at = now + interval * self.sent_in.iter().flatten().count().max(1) as Micros;
        self.sent_in.rotate_right(1);
        self.sent_in[0] = Some(number as u32 & NUMBER_MASK);
    }

    pub fn is_acknowledged_by(&self, mut ranges: Ranges) -> bool {
        ranges.any(|range| self.sent_in.iter().flatten().any(|number| range.contains(number)))
    }
}
