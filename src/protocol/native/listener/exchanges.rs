//! Key exchanges between a Request and its Join. They take no connection slot.
//!
//! They lie in a ring in order of arrival, which is also the queue for the key agreements and the
//! order in which abandoned ones are overwritten.

use crate::base::datagram::Path;
use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::base::time::{Micros, SECOND};
use crate::protocol::native::wire::handshake::Attempt;
use crate::security::noise::{Offer, Secrets, Suite};

const CAPACITY: usize = 8192;
/// An answered exchange keeps its place for at least this long.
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
    /// Its request had a cookie.
    pub is_proved: bool,
    pub progress: Progress,
}

pub(super) struct Exchanges {
    ring: Vec<Exchange>,
    /// Each exchange's reply, in `reply_room` bytes.
    replies: Box<[u8]>,
    reply_room: usize,
    index: HashIndex,
    /// The place to fill next, and how many before it have not been answered.
    next: usize,
    unanswered: usize,
}

impl Exchanges {
    /// Without encryption there are none.
    pub fn new(
        encrypted: bool,
        reply_room: usize,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let capacity = if encrypted { CAPACITY } else { 0 };
        Ok(Self {
            ring: memory.vec(capacity)?,
            replies: memory.zeroed(capacity * reply_room)?,
            reply_room,
            index: HashIndex::new(capacity, hash_secret, memory)?,
            next: 0,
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
    pub fn next_unanswered(&mut self) -> Option<(&mut Exchange, &mut [u8])> {
        let position = (self.next + CAPACITY - self.unanswered) % CAPACITY;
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
