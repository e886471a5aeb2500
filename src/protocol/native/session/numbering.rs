//! Numbers outgoing packets, and skips a number now and then. A peer that acknowledges a skipped one
//! is acknowledging what it has not received, to be sent more than its path carries.

use crate::base::saved::{Restored, StateReader, StateWriter, require};
use crate::delivery::{Ack, FIRST_PACKET, is_packet_number};

/// Skips are about as far apart as the connection has sent packets, within these bounds. Each costs one early ack.
const MIN_SPAN: u64 = 32;
const MAX_SPAN: u64 = 1024;
const NONE: u64 = u64::MAX;

pub(super) struct Numbering {
    next: u64,
    skipped: u64,
    /// The next to skip. It is chosen only once acks have passed the last, so one is enough to remember.
    skip_at: u64,
}

impl Numbering {
    pub fn new(random: u64) -> Self {
        let mut numbering = Self { next: FIRST_PACKET, skipped: NONE, skip_at: NONE };
        numbering.plan_skip(random);
        numbering
    }

    pub fn save(&self, out: &mut StateWriter) {
        let known = |number: u64| Some(number).filter(|&number| number != NONE);
        out.put((self.next, known(self.skipped), known(self.skip_at)));
    }

    pub fn restore(input: &mut StateReader) -> Restored<Self> {
        let (next, skipped, skip_at): (u64, Option<u64>, Option<u64>) = input.get()?;
        require(is_packet_number(next) && next >= FIRST_PACKET)?;
        Ok(Self { next, skipped: skipped.unwrap_or(NONE), skip_at: skip_at.unwrap_or(NONE) })
    }

    #[inline]
    pub fn peek(&self) -> u64 {
        self.next
    }

    /// A connection with nothing waiting skips no number, since false acks would get its peer nothing.
    #[inline]
    pub fn take(&mut self, has_backlog: bool) -> u64 {
        let number = self.next;
        self.next += 1;
        if self.next >= self.skip_at && has_backlog {
            (self.skipped, self.skip_at, self.next) = (self.next, NONE, self.next + 1);
        }
        number
    }

    /// Whether the ack covers a number that no packet has had.
    #[inline]
    pub fn is_false(&self, ack: &Ack) -> bool {
        ack.newest >= self.next
            || ack.newest.checked_sub(self.skipped).is_some_and(|age| ack.packets.contains(age))
    }

    #[inline]
    pub fn needs_skip(&self, newest_acked: u64) -> bool {
        self.skip_at == NONE && newest_acked > self.skipped
    }

    pub fn plan_skip(&mut self, random: u64) {
        let span = (self.next - FIRST_PACKET).clamp(MIN_SPAN, MAX_SPAN);
        self.skip_at = self.next + span / 2 + random % span;
    }
}
