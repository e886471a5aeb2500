//! Key exchanges between a proved address and its Join. They take no connection slot.
//!
//! They lie in a ring in order of arrival, which is also the queue for the key agreements and the
//! order in which abandoned ones are overwritten.

use crate::base::datagram::Path;
use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::base::time::{Micros, SECOND};
use crate::protocol::native::wire::handshake::Attempt;
use crate::security::noise::{Message, Secrets, Suite};

const CAPACITY: usize = 8192;
/// An answered exchange keeps its place for at least this long.
const PROTECTED_FOR: Micros = SECOND;

pub(super) enum Progress {
    Offered(Suite, Message),
    Answered {
        reply: Message,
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
    pub progress: Progress,
}

pub(super) struct Exchanges {
    ring: Vec<Exchange>,
    index: HashIndex,
    /// The place to fill next, and how many before it have not been answered.
    next: usize,
    unanswered: usize,
}

impl Exchanges {
    pub fn new(encrypted: bool, hash_secret: u64, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let capacity = if encrypted { CAPACITY } else { 0 };
        Ok(Self {
            ring: memory.vec(capacity)?,
            index: HashIndex::new(capacity, hash_secret, memory)?,
            next: 0,
            unanswered: 0,
        })
    }

    /// `key` is the keyed hash of the client's address and its attempt.
    pub fn find(&self, key: u64) -> Option<&Exchange> {
        self.index.find(key).map(|position| &self.ring[position])
    }

    /// Queues an exchange, unless every place is still needed.
    pub fn push(&mut self, key: u64, exchange: Exchange, now: Micros) -> bool {
        match self.ring.get_mut(self.next) {
            None => self.ring.push(exchange),
            Some(oldest) => match oldest.progress {
                Progress::Offered(..) => return false,
                Progress::Answered { at, .. } if now < at + PROTECTED_FOR => return false,
                _ => *oldest = exchange,
            },
        }
        self.index.insert(self.next, key);
        self.next = (self.next + 1) % CAPACITY;
        self.unanswered += 1;
        true
    }

    pub fn has_unanswered(&self) -> bool {
        self.unanswered > 0
    }

    /// The exchange that has waited longest, for the caller to answer or end.
    pub fn next_unanswered(&mut self) -> Option<&mut Exchange> {
        let position = (self.next + CAPACITY - self.unanswered) % CAPACITY;
        self.unanswered = self.unanswered.checked_sub(1)?;
        self.ring.get_mut(position)
    }

    /// Wipes an answered exchange's secrets, which must make only one connection.
    pub fn finish(&mut self, key: u64) {
        if let Some(position) = self.index.find(key) {
            self.ring[position].progress = Progress::Over;
        }
    }
}
