//! Which packets have arrived, and when to say so.

use super::is_packet_number;
use crate::base::saved::{Field, Restored, StateReader, StateWriter, require};
use crate::base::time::{MILLISECOND, Micros, NEVER};

/// The longest that an ack waits for an outgoing packet to carry it.
pub(crate) const MAX_ACK_DELAY: Micros = 40 * MILLISECOND;
/// After two packets with this many reliable bytes between them, the sender may be waiting for room. The
/// ack then waits only long enough for the game to answer them.
const PROMPT_BYTES: u16 = 1000;
const ANSWER_TIME: Micros = 4 * MILLISECOND;
/// Unreliable packets after which an ack goes alone, well before they outrun its history.
const MAX_UNACKED: u8 = 20;
/// Acks give times of arrival modulo this.
pub(crate) const ARRIVAL_PERIOD: Micros = 200 << 14;
const WORDS: usize = 8;

/// A set of packets, each named by its age: how far its number is behind the newest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct PacketSet([u64; WORDS]);

impl PacketSet {
    pub const SPAN: u64 = 64 * WORDS as u64;

    /// The set whose ages 0 to 63 are these bits.
    pub fn from_recent(bits: u64) -> Self {
        let mut set = Self::default();
        set.0[0] = bits;
        set
    }

    pub fn recent(&self) -> u64 {
        self.0[0]
    }

    pub fn contains(&self, age: u64) -> bool {
        age < Self::SPAN && self.0[age as usize / 64] >> (age % 64) & 1 == 1
    }

    pub fn insert(&mut self, age: u64) {
        if age < Self::SPAN {
            self.0[age as usize / 64] |= 1 << (age % 64);
        }
    }

    pub fn insert_range(&mut self, ages: std::ops::Range<u64>) {
        for (index, word) in self.0.iter_mut().enumerate() {
            let below = |age: u64| {
                1u64.checked_shl(age.saturating_sub(64 * index as u64) as u32).map_or(u64::MAX, |bit| bit - 1)
            };
            *word |= below(ages.end) & !below(ages.start);
        }
    }

    /// Makes every packet older by `steps`, and forgets those that pass the span.
    #[inline]
    fn age_by(&mut self, steps: u64) {
        if steps >= 64 {
            let words = (steps.min(Self::SPAN) / 64) as usize;
            self.0.rotate_right(words);
            self.0[..words].fill(0);
        }
        let bits = steps % 64;
        if bits > 0 {
            for word in (1..WORDS).rev() {
                self.0[word] = self.0[word] << bits | self.0[word - 1] >> (64 - bits);
            }
            self.0[0] <<= bits;
        }
    }
}

/// What a peer says it has received.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ack {
    pub newest: u64,
    pub packets: PacketSet,
    /// Of the newest packet that called for an ack: how long the peer held it, unless too long to say,
    /// and when it arrived, modulo [`ARRIVAL_PERIOD`] on the peer's clock, if the protocol says.
    pub delay: Option<Micros>,
    pub arrived_at: Option<Micros>,
}

/// The packets that have come from the peer.
///
/// A packet can be seen without being accepted: it will not be processed again, but it is not
/// acknowledged either, so its sender takes it for lost.
pub(crate) struct ReceivedPackets {
    newest_seen: u64,
    seen: PacketSet,
    newest_accepted: u64,
    accepted: PacketSet,
    /// The newest accepted packet that called for an ack, and when it arrived.
    timed: (u64, Micros),
    /// The low bits of the oldest packet that the coming ack is the first to cover, and the same for the three acks before it.
    oldest_news: [u16; 4],
    unacked: u8,
    unacked_reliable: u16,
    ack_at: Micros,
}

impl ReceivedPackets {
    pub fn starting_at(first: u64) -> Self {
        Self {
            newest_seen: first - 1,
            seen: PacketSet([u64::MAX; WORDS]),
            newest_accepted: first - 1,
            accepted: PacketSet::default(),
            timed: (0, 0),
            oldest_news: [first as u16; 4],
            unacked: 0,
            unacked_reliable: 0,
            ack_at: NEVER,
        }
    }

    pub fn newest_seen(&self) -> u64 {
        self.newest_seen
    }

    /// Whether the packet is neither a duplicate nor too old to tell.
    pub fn is_fresh(&self, number: u64) -> bool {
        self.newest_seen
            .checked_sub(number)
            .is_none_or(|age| age < PacketSet::SPAN && !self.seen.contains(age))
    }

    pub fn is_accepted(&self, number: u64) -> bool {
        self.newest_accepted.checked_sub(number).is_some_and(|age| self.accepted.contains(age))
    }

    /// Returns whether the packet was the one expected next.
    #[inline]
    pub fn mark_seen(&mut self, number: u64) -> bool {
        let in_order = number == self.newest_seen + 1;
        record(&mut self.seen, &mut self.newest_seen, number);
        in_order
    }

    #[inline]
    pub fn accept(&mut self, number: u64) {
        record(&mut self.accepted, &mut self.newest_accepted, number);
    }

    /// Notes when an accepted packet that calls for an ack has arrived.
    pub fn time(&mut self, number: u64, arrived_at: Micros) {
        self.timed = self.timed.max((number, arrived_at));
    }

    /// Schedules the ack of a packet that its sender is tracking.
    pub fn owe_ack(&mut self, number: u64, now: Micros, reliable_bytes: usize, at_once: bool) {
        if self.unacked == 0 || ((number as u16).wrapping_sub(self.oldest_news[0]) as i16) < 0 {
            self.oldest_news[0] = number as u16;
        }
        self.unacked = self.unacked.saturating_add(1);
        self.unacked_reliable =
            self.unacked_reliable.saturating_add(reliable_bytes.min(usize::from(PROMPT_BYTES) - 1) as u16);
        let timeout = match self.unacked_reliable {
            _ if at_once || self.unacked >= MAX_UNACKED => 0,
            PROMPT_BYTES.. => ANSWER_TIME,
            _ => MAX_ACK_DELAY,
        };
        self.ack_at = self.ack_at.min(now + timeout);
    }

    /// Has the ack that is owed leave no later than this.
    pub fn ack_by(&mut self, deadline: Micros) {
        self.ack_at = self.ack_at.min(deadline);
    }

    /// When an ack must leave even if nothing else does.
    pub fn ack_deadline(&self) -> Micros {
        self.ack_at
    }

    pub fn newest_accepted(&self) -> u64 {
        self.newest_accepted
    }

    pub fn accepted(&self) -> &PacketSet {
        &self.accepted
    }

    /// When the newest of those arrived.
    pub fn timed_at(&self) -> Micros {
        self.timed.1
    }

    /// The greatest age that the coming ack should cover, so that each packet is told of four times.
    pub fn reach(&self) -> u64 {
        if self.unacked == 0 {
            return 0;
        }
        let ages = self.oldest_news.map(|number| (self.newest_accepted as u16).wrapping_sub(number) as i16);
        (ages.into_iter().fold(0, i16::max) as u64).min(PacketSet::SPAN - 1)
    }

    pub fn on_ack_sent(&mut self) {
        if self.unacked > 0 {
            self.oldest_news.rotate_right(1);
        }
        (self.unacked, self.unacked_reliable, self.ack_at) = (0, 0, NEVER);
    }
}

impl Field for PacketSet {
    fn save(&self, out: &mut StateWriter) {
        self.0.iter().for_each(|word| _ = out.raw(&word.to_le_bytes()));
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        let bytes: [u8; 8 * WORDS] = input.raw()?;
        Ok(Self(std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]))))
    }
}

impl ReceivedPackets {
    pub fn save(&self, out: &mut StateWriter) {
        let [a, b, c, d] = self.oldest_news;
        out.put((self.newest_seen, self.seen, self.newest_accepted, self.accepted));
        out.put(self.timed).put((a, b, c, d)).put(self.unacked);
    }

    /// An ack that was owed is due at once.
    pub fn restore(input: &mut StateReader, now: Micros) -> Restored<Self> {
        let (newest_seen, seen, newest_accepted, accepted) = input.get()?;
        require(is_packet_number(newest_seen) && is_packet_number(newest_accepted))?;
        let (timed, (a, b, c, d), unacked) = ((input.get()?, input.past(now)?), input.get()?, input.get()?);
        let (oldest_news, ack_at) = ([a, b, c, d], if unacked > 0 { now } else { NEVER });
        Ok(Self {
            newest_seen,
            seen,
            newest_accepted,
            accepted,
            timed,
            oldest_news,
            unacked,
            unacked_reliable: 0,
            ack_at,
        })
    }
}

#[inline]
fn record(set: &mut PacketSet, newest: &mut u64, number: u64) {
    if number > *newest {
        set.age_by(number - *newest);
        *newest = number;
    }
    set.insert(*newest - number);
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::delivery::FIRST_PACKET;

    #[test]
    fn a_packet_is_fresh_once_and_only_inside_the_span() {
        let mut rng = fastrand::Rng::with_seed(5);
        let (mut received, mut seen) = (ReceivedPackets::starting_at(FIRST_PACKET), HashSet::new());
        received.mark_seen(FIRST_PACKET + 1000);
        seen.insert(FIRST_PACKET + 1000);
        for _ in 0..50_000 {
            let newest = received.newest_seen();
            let ahead = if rng.u8(..50) == 0 { 1400 } else { 603 };
            let number = newest - 600 + rng.u64(..ahead);
            let fresh = number + PacketSet::SPAN > newest && seen.insert(number);
            assert_eq!(received.is_fresh(number), fresh);
            if fresh {
                received.mark_seen(number);
            }
        }
    }

    #[test]
    fn an_ack_waits_unless_two_packets_have_brought_many_reliable_bytes() {
        let mut received = ReceivedPackets::starting_at(FIRST_PACKET);
        received.owe_ack(FIRST_PACKET, 5, 1400, false);
        received.owe_ack(FIRST_PACKET + 1, 6, 0, false);
        assert_eq!(received.ack_deadline(), 5 + MAX_ACK_DELAY);
        received.owe_ack(FIRST_PACKET + 2, 7, 1, false);
        assert_eq!(received.ack_deadline(), 7 + ANSWER_TIME);
    }
}
