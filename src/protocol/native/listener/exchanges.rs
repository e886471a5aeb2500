//! Key exchanges between a Request and its Join. They take no connection slot.
//!
//! They lie in a ring in order of arrival, which is also the queue for the key agreements and the
//! order in which abandoned ones are overwritten.

use crate::base::datagram::Path;
use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::base::time::{Micros, SECOND};
use crate::protocol::native::wire::handshake::Attempt;
use crate::security::noise::{Offer, Secrets, Suite};

/// A place for each connection, so that all can connect at once, within these bounds.
const CAPACITIES: [usize; 2] = [512, 8192];
/// Sources that collide here have one share, and each has this many places whatever the others do.
const SOURCES: usize = 8192;
const RESERVE: usize = 4;
/// About what a place takes, with its reply.
const BYTES_PER_PLACE: usize = 380;
/// An answered exchange keeps its place for this long, or while all are needed for a quarter of that.
const PROTECTED_FOR: Micros = SECOND;

pub(super) enum Progress {
    Offered(Suite, Offer),
    Answered {
        reply_len: u16,
        secrets: Secrets,
        at: Micros,
    },
    /// The offer was made for another key.
    Refused,
    Over,
}

pub(super) struct Exchange {
    pub path: Path,
    pub attempt: Attempt,
    /// The hash of its source, if its request had a cookie. A forged address must not use up its owner's share.
    pub source: Option<u32>,
    pub progress: Progress,
}

pub(super) struct Exchanges {
    ring: Vec<Exchange>,
    /// Each exchange's reply, in `reply_room` bytes.
    replies: Box<[u8]>,
    reply_room: usize,
    index: HashIndex,
    capacity: usize,
    /// How many of the needed places each source has, by its hash.
    by_source: Box<[u16]>,
    /// The place to fill next, how many before it may not be overwritten, and how many have not been answered.
    next: usize,
    needed: usize,
    unanswered: usize,
}

impl Exchanges {
    fn capacity(slots: usize) -> usize {
        slots.clamp(CAPACITIES[0], CAPACITIES[1])
    }

    pub fn memory_needed(slots: usize) -> usize {
        Self::capacity(slots) * BYTES_PER_PLACE
    }

    /// Without encryption there are none.
    pub fn new(
        (encrypted, slots): (bool, usize),
        reply_room: usize,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let capacity = if encrypted { Self::capacity(slots) } else { 0 };
        Ok(Self {
            ring: memory.vec(capacity)?,
            replies: memory.zeroed(capacity * reply_room)?,
            reply_room,
            index: HashIndex::new(capacity, hash_secret, memory)?,
            capacity,
            by_source: memory.filled(SOURCES, || 0)?,
            next: 0,
            needed: 0,
            unanswered: 0,
        })
    }

    fn at(&mut self, position: usize) -> Option<(&mut Exchange, &mut [u8])> {
        self.ring.get_mut(position).zip(self.replies.chunks_exact_mut(self.reply_room).nth(position))
    }

    /// An exchange and the room for its reply. `key` is the keyed hash of the client's address and its attempt.
    pub fn find(&mut self, key: u64) -> Option<(&mut Exchange, &mut [u8])> {
        self.at(self.index.find(key)?)
    }

    /// Moves past the oldest places that are no longer needed.
    fn release_old(&mut self, now: Micros) {
        while self.needed > self.unanswered {
            let oldest = &self.ring[(self.next + self.capacity - self.needed) % self.capacity];
            let span = if self.needed == self.capacity { PROTECTED_FOR / 4 } else { PROTECTED_FOR };
            if matches!(oldest.progress, Progress::Answered { at, .. } if now < at + span) {
                return;
            }
            if let Some(source) = oldest.source {
                self.by_source[source as usize % SOURCES] -= 1;
            }
            self.needed -= 1;
        }
    }

    /// Queues an exchange, unless its source has its share of the places. The last quarter of them is
    /// for sources within their reserve.
    pub fn push(&mut self, key: u64, exchange: Exchange, now: Micros) -> bool {
        self.release_old(now);
        let free = self.capacity - self.needed;
        let held = exchange.source.map(|source| &mut self.by_source[source as usize % SOURCES]);
        match held {
            _ if free == 0 => return false,
            Some(held) if usize::from(*held) >= free.saturating_sub(self.capacity / 4).max(RESERVE) => {
                return false;
            }
            Some(held) => *held += 1,
            None => {}
        }
        match self.ring.get_mut(self.next) {
            None => self.ring.push(exchange),
            Some(oldest) => *oldest = exchange,
        }
        self.index.insert(self.next, key);
        self.next = (self.next + 1) % self.capacity;
        (self.needed, self.unanswered) = (self.needed + 1, self.unanswered + 1);
        true
    }

    pub fn has_unanswered(&self) -> bool {
        self.unanswered > 0
    }

    /// The exchange that has waited longest, for the caller to answer or end.
    pub fn next_unanswered(&mut self) -> Option<(&mut Exchange, &mut [u8])> {
        let position = (self.next + self.capacity - self.unanswered) % self.capacity;
        self.unanswered = self.unanswered.checked_sub(1)?;
        self.at(position)
    }

    /// Wipes an answered exchange's secrets, which must make only one connection.
    pub fn finish(&mut self, key: u64) {
        if let Some((exchange, _)) = self.find(key) {
            exchange.progress = Progress::Over;
        }
    }
}
