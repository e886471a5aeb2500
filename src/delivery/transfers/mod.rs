//! Decides which split messages over a page get room in the arena, so that slow ones never hold up a fast one.
//!
//! Such a message gets its whole buffer before any of it is acknowledged, so it can always be finished. A
//! buffer in the arena's long-term part stays for as long as its sender makes progress. One in the
//! short-term part is *recalled* if its sender turns out to be slow and a quick one needs the room.
//! `docs/memory.md` describes the parts.

mod queue;
mod uploader;

use std::ops::Range;

pub(crate) use queue::Decision;
use uploader::Uploader;

use crate::base::Slot;
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::time::{Micros, NEVER, SECOND};
use crate::config::limits::LARGE_POOL_RESERVE;
use crate::queues::{BufferClass, ReceivePool, RecvBuffer};

/// Sources that collide here share their turns.
const SOURCES: usize = 1024;

/// Why a message wants a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// It is next in order, or unreliable, and can be recalled.
    Next,
    /// It is next in order, on a protocol that cannot recall it.
    Irrevocable,
    /// It has been offered while another is under way, and can be recalled.
    Further,
    /// It would have to wait for earlier messages.
    Early,
}

pub(crate) struct Transfers {
    uploaders: Box<[Uploader]>,
    /// The slots that have a buffer or wait for one, and some that did.
    listed: Vec<Slot>,
    /// The bytes of unfinished messages, by the hash of their source.
    source_bytes: Box<[usize]>,
    source_secret: u64,
    /// How many quick and how many slow connections were waiting at the last look.
    waiting: [usize; 2],
    serves_oldest_next: bool,
    /// A quick connection has been refused, and has no way to wait.
    wants_room: bool,
    /// The last source that held nothing and was refused, and until when others yield to it.
    starved: (u16, Micros),
    has_refused: bool,
    look_at: Micros,
}

impl Transfers {
    pub fn new(slots: usize, secret: u64, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            uploaders: memory.filled(slots, Uploader::default)?,
            listed: memory.vec(slots)?,
            source_bytes: memory.filled(SOURCES, || 0)?,
            source_secret: secret | 1,
            waiting: [0; _],
            serves_oldest_next: false,
            wants_room: false,
            starved: (0, 0),
            has_refused: false,
            look_at: NEVER,
        })
    }

    /// A slot has a new connection, from an IPv4 address or an IPv6 /64 with these bits.
    pub fn reset(&mut self, slot: Slot, source: u64) {
        let source = source.wrapping_mul(self.source_secret) >> (u64::BITS - SOURCES.ilog2());
        self.uploaders[slot as usize].reset(source as u16);
    }

    /// Tells how long the connection's transfers take to get going.
    pub fn set_round_trip(&mut self, slot: Slot, round_trip: Micros) {
        self.uploaders[slot as usize].set_round_trip(round_trip);
    }

    /// Whether the connection has an unfinished message with a buffer.
    pub fn has_open(&self, slot: Slot) -> bool {
        self.uploaders[slot as usize].open > 0
    }

    /// A buffer of `size` bytes, if the connection may have one without waiting its turn.
    pub fn reserve(
        &mut self,
        pool: &mut ReceivePool,
        (slot, now): (Slot, Micros),
        size: usize,
        claim: Claim,
    ) -> Option<RecvBuffer> {
        let is_quick = !self.uploaders[slot as usize].is_slow(now);
        let buffer = match claim {
            Claim::Early => pool.allocate(slot, size, BufferClass::Waiting),
            Claim::Further if self.waiting != [0; _] || !pool.lends_large(slot, size) => None,
            Claim::Further => pool.allocate_large(slot, size, 0..offered_end(pool)),
            Claim::Next if is_quick => self.place_quick(pool, slot, size, self.waiting[0] == 0),
            Claim::Next if self.waiting == [0; _] => pool.allocate_large(slot, size, 0..offered_end(pool)),
            Claim::Next => None,
            Claim::Irrevocable => self.place_irrevocable(pool, (slot, now), size),
        };
        match &buffer {
            Some(buffer) => self.open(pool, (slot, now), buffer),
            None if matches!(claim, Claim::Next | Claim::Irrevocable) => self.on_refused(slot, now, is_quick),
            None => {}
        }
        buffer
    }

    /// Without `has_turn` it gets only the end of the arena, which is kept for small messages.
    fn place_quick(
        &self,
        pool: &mut ReceivePool,
        slot: Slot,
        size: usize,
        has_turn: bool,
    ) -> Option<RecvBuffer> {
        let (end, is_small) = (offered_end(pool), size <= LARGE_POOL_RESERVE / 2);
        let places: [(bool, Range<usize>); 3] = [
            (is_small, end..pool.arena().end),
            // What becomes free of the long-term part is left for the slow connections that wait for it.
            (has_turn && self.waiting[1] > 0, pool.short_term_part().start..end),
            (has_turn, 0..end),
        ];
        places
            .into_iter()
            .filter(|(is_open, _)| *is_open)
            .find_map(|(_, place)| pool.allocate_large(slot, size, place))
    }

    /// The short-term part goes only to a message that is small beside it, or whose sender has shown its speed.
    fn place_irrevocable(
        &self,
        pool: &mut ReceivePool,
        (slot, now): (Slot, Micros),
        size: usize,
    ) -> Option<RecvBuffer> {
        let uploader = &self.uploaders[slot as usize];
        let is_brief = !uploader.is_slow(now)
            && (uploader.has_shown_speed
                || size <= (pool.short_term_part().len() / 8).max(LARGE_POOL_RESERVE / 2));
        if is_brief || size > pool.long_term_part().len() {
            return self.place_quick(pool, slot, size, true);
        }
        let (starved, until) = self.starved;
        let must_yield = starved != uploader.source && now < until && self.source_bytes_of(slot) > 0;
        (!must_yield).then(|| pool.allocate_large(slot, size, pool.long_term_part()))?
    }

    fn source_bytes_of(&self, slot: Slot) -> usize {
        self.source_bytes[usize::from(self.uploaders[slot as usize].source)]
    }

    fn on_refused(&mut self, slot: Slot, now: Micros, is_quick: bool) {
        self.has_refused = true;
        if self.source_bytes_of(slot) == 0 {
            self.starved = (self.uploaders[slot as usize].source, now + SECOND);
        }
        if is_quick {
            (self.wants_room, self.look_at) = (true, self.look_at.min(now + queue::QUICK_INTERVAL));
        }
    }

    fn list(&mut self, slot: Slot) {
        if !std::mem::replace(&mut self.uploaders[slot as usize].is_listed, true) {
            self.listed.push(slot);
        }
    }

    /// An unfinished message has this buffer.
    pub fn open(&mut self, pool: &ReceivePool, (slot, now): (Slot, Micros), buffer: &RecvBuffer) {
        self.list(slot);
        let uploader = &mut self.uploaders[slot as usize];
        uploader.open(now, buffer.len(), pool.is_short_term(buffer));
        self.source_bytes[usize::from(uploader.source)] += buffer.len();
    }

    /// A buffer's message is complete, or has been given up or recalled.
    pub fn close(&mut self, pool: &ReceivePool, (slot, now): (Slot, Micros), buffer: &RecvBuffer) {
        let uploader = &mut self.uploaders[slot as usize];
        uploader.close(now, buffer.len(), pool.is_short_term(buffer));
        self.source_bytes[usize::from(uploader.source)] -= buffer.len();
    }

    /// New bytes have come for a split message.
    #[inline]
    pub fn on_bytes(&mut self, (slot, now): (Slot, Micros), bytes: usize) {
        self.uploaders[slot as usize].on_bytes(now, bytes);
    }

    /// Bytes have come for which there was no buffer.
    pub fn on_refused_bytes(&mut self, (slot, arrived_at): (Slot, Micros), bytes: usize) {
        self.uploaders[slot as usize].on_refused_bytes(arrived_at, bytes);
    }

    /// Whether a connection has gone without since that was last asked.
    pub fn take_refused(&mut self) -> bool {
        std::mem::take(&mut self.has_refused)
    }
}

/// Where the part of the arena ends that any message may use.
fn offered_end(pool: &ReceivePool) -> usize {
    pool.arena().end - LARGE_POOL_RESERVE
}
