//! The buffers of a shard's incoming messages, and who holds them.

use std::ops::Range;

use super::capacity::Capacity;
use super::event::{EventRecord, RecvBuffer};
use super::gauges::FreeSpace;
use super::ledger::{Account, Funding, Ledger, PoolPart};
use super::permit::Permits;
use crate::base::Slot;
use crate::base::memory::{Buffer, OutOfMemory, PAGE, Pool, PoolReader, Preallocator, block_size, prefetch};
use crate::base::saved::Restored;
use crate::config::limits::{LARGE_POOL_RESERVE, OFFER_THRESHOLD, reassembly_size};

/// The short-term part of the arena holds at least a message of this size, if the game allows one.
const SHORT_TERM_MESSAGE: usize = 1 << 20;

/// How long a buffer may be held, and by whose choice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BufferClass {
    /// A reliable message that is next in order. The messages that wait for it cannot shut it out.
    Urgent,
    /// Any other that goes to the game at once.
    Normal,
    /// One that is incomplete or early, for as long as its sender takes. It leaves half of the reserve.
    Waiting,
}

#[derive(Default)]
struct Holder {
    account: Account,
    /// How many reliable messages the game has not released, and the bytes of those that were offered.
    unread: u32,
    unread_large: u32,
}

pub(crate) struct ReceivePool {
    pool: Pool,
    /// The records of the ledger, each of which is a cell in the event queue.
    permits: Permits<EventRecord>,
    ledger: Ledger,
    holders: Box<[Holder]>,
    /// Where the part of the arena ends that a peer may keep for as long as it makes progress.
    long_term_end: usize,
    /// Whether a buffer of the arena has been freed since that was last asked.
    has_freed_large: bool,
    /// Whether a connection that had borrowed nothing has been refused since that was last asked.
    has_refused: bool,
}

/// The short-term part has a quarter of the arena, unless that leaves too little for the largest message.
fn long_term_end(capacity: &Capacity) -> usize {
    let (shared, largest) = (capacity.receive.bytes.large - LARGE_POOL_RESERVE, capacity.receive.largest);
    let wanted = (shared / 4).max(reassembly_size(SHORT_TERM_MESSAGE).min(largest)).next_multiple_of(PAGE);
    let short_term = if capacity.slots > 1 { wanted } else { 0 };
    (shared.saturating_sub(short_term) / PAGE * PAGE).max(largest.next_multiple_of(PAGE))
}

impl ReceivePool {
    pub(super) fn new(capacity: &Capacity, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            pool: Pool::new(capacity.receive.bytes, memory)?,
            permits: Permits::for_free_cells(capacity.receive.messages),
            ledger: Ledger::new(&capacity.receive, capacity.slots),
            holders: memory.filled(capacity.slots, Holder::default)?,
            long_term_end: long_term_end(capacity),
            has_freed_large: false,
            has_refused: false,
        })
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch(&self.holders[slot as usize]);
    }

    #[inline]
    pub fn allocate(&mut self, slot: Slot, len: usize, class: BufferClass) -> Option<RecvBuffer> {
        if len > PAGE {
            let place = if class == BufferClass::Waiting { self.early_part() } else { self.arena() };
            return (class == BufferClass::Urgent || self.lends_large(slot, len))
                .then(|| self.allocate_large(slot, len, place))?;
        }
        let funding = self.fund(slot, len, class)?;
        let buffer = self.pool.allocate(len)?;
        self.enter(slot, buffer, funding)
    }

    #[inline]
    pub fn allocate_copy(&mut self, slot: Slot, bytes: &[u8], class: BufferClass) -> Option<RecvBuffer> {
        let mut buffer = self.allocate(slot, bytes.len(), class)?;
        self.bytes_mut(&mut buffer).copy_from_slice(bytes);
        Some(buffer)
    }

    /// More than a page, somewhere in `place`. The caller has decided that the connection may have it.
    pub fn allocate_large(&mut self, slot: Slot, len: usize, place: Range<usize>) -> Option<RecvBuffer> {
        let has_record = self.lends(slot, PoolPart::Records, 0) || self.is_owed_one(slot, 0);
        let buffer = has_record.then(|| self.pool.allocate_within(len, place))??;
        self.enter(slot, buffer, Funding::Surplus)
    }

    /// A copy of what an earlier process held. It is held to what the pool has, and not to its share.
    pub fn restore(&mut self, slot: Slot, bytes: &[u8]) -> Restored<RecvBuffer> {
        let mut buffer = self.pool.allocate_copy(bytes).ok_or(PoolPart::for_size(bytes.len()).no_room())?;
        let account = &mut self.holders[slot as usize].account;
        // It waits for something, so it leaves half of the reserve.
        let is_borrowed = self.ledger.reserve_after(account, bytes.len()) < Some(self.ledger.reserve() / 2);
        self.ledger.charge_restored((&self.pool, account), &mut buffer, is_borrowed)?;
        Ok(RecvBuffer { buffer, permit: self.permits.take().ok_or(PoolPart::Records.no_room())? })
    }

    #[inline]
    fn fund(&mut self, slot: Slot, len: usize, class: BufferClass) -> Option<Funding> {
        let kept = if class == BufferClass::Waiting { self.ledger.reserve() / 2 } else { 0 };
        let account = &self.holders[slot as usize].account;
        if self.ledger.reserve_after(account, len).is_some_and(|left| left >= kept) {
            return Some(Funding::Reserve);
        }
        let is_lent = self.lends(slot, PoolPart::Records, 0) && self.lends(slot, PoolPart::Small, len)
            || class == BufferClass::Urgent && self.is_owed_one(slot, block_size(len));
        self.has_refused |= !is_lent && account.borrowed(PoolPart::Records) == 0;
        is_lent.then_some(Funding::Surplus)
    }

    fn lends(&self, slot: Slot, part: PoolPart, len: usize) -> bool {
        self.ledger
            .lends((&self.pool, &self.holders[slot as usize].account), (part, len), (0, false), || false)
    }

    /// Whatever a connection holds, it may have one reliable message with the game. Otherwise the messages
    /// that wait for that one could never leave.
    fn is_owed_one(&self, slot: Slot, small_bytes: usize) -> bool {
        self.holders[slot as usize].unread == 0
            && self.ledger.free(&self.pool, PoolPart::Records) > 0
            && self.ledger.free(&self.pool, PoolPart::Small) >= small_bytes
    }

    /// Whether the connection's share allows this much more of the arena.
    pub fn lends_large(&self, slot: Slot, len: usize) -> bool {
        self.large_bytes(slot) == 0 || self.lends(slot, PoolPart::Large, len)
    }

    #[inline]
    fn enter(&mut self, slot: Slot, mut buffer: Buffer, funding: Funding) -> Option<RecvBuffer> {
        let Some(permit) = self.permits.take() else {
            self.pool.free(buffer);
            return None;
        };
        self.ledger.charge(&mut self.holders[slot as usize].account, &mut buffer, funding);
        Some(RecvBuffer { buffer, permit })
    }

    #[inline]
    pub fn free(&mut self, slot: Slot, RecvBuffer { buffer, permit }: RecvBuffer) {
        self.has_freed_large |= buffer.len() > PAGE;
        self.ledger.credit(&mut self.holders[slot as usize].account, &buffer);
        self.pool.free(buffer);
        self.permits.put(permit);
    }

    /// Counts a reliable message that goes to the game, or with a `sign` of -1 comes back from it.
    #[inline]
    pub(super) fn count_unread(&mut self, slot: Slot, len: usize, sign: i32) {
        let holder = &mut self.holders[slot as usize];
        holder.unread = holder.unread.wrapping_add_signed(sign);
        if len > OFFER_THRESHOLD {
            holder.unread_large = holder.unread_large.wrapping_add_signed(sign * len as i32);
        }
    }

    pub fn unread_large(&self, slot: Slot) -> usize {
        self.holders[slot as usize].unread_large as usize
    }

    pub fn bytes<'a>(&'a self, buffer: &'a RecvBuffer) -> &'a [u8] {
        self.pool.bytes(&buffer.buffer)
    }

    #[inline]
    pub fn bytes_mut<'a>(&'a mut self, buffer: &'a mut RecvBuffer) -> &'a mut [u8] {
        self.pool.bytes_mut(&mut buffer.buffer)
    }

    /// Passes `copy` the bytes of one buffer to read, and those of another to write.
    pub fn copy_between(
        &mut self,
        from: &RecvBuffer,
        to: &mut RecvBuffer,
        copy: impl FnOnce(&[u8], &mut [u8]),
    ) {
        copy(self.reader().bytes(&from.buffer), self.bytes_mut(to));
    }

    pub(super) fn reader(&self) -> PoolReader {
        self.pool.reader()
    }

    pub(super) fn publish_free_space(&self, gauge: &FreeSpace) {
        gauge.set(self.permits.len(), self.pool.free_bytes());
    }

    pub(super) fn free_records(&self) -> usize {
        self.permits.len()
    }

    /// Whether the connection holds enough to be a cause of a shortage, and not because the game is behind.
    pub fn is_heavy(&self, slot: Slot) -> bool {
        let Holder { account, unread, .. } = &self.holders[slot as usize];
        let borrowed = account.borrowed(PoolPart::Small) + account.borrowed(PoolPart::Large);
        *unread == 0 && borrowed > self.ledger.reserve().max(PAGE)
    }

    pub fn take_refused(&mut self) -> bool {
        std::mem::take(&mut self.has_refused)
    }
}

/// The parts of the arena, by offset. First comes the long-term part, then the short-term one, whose end
/// is kept for smaller messages.
impl ReceivePool {
    pub fn arena(&self) -> Range<usize> {
        0..self.ledger.surplus(PoolPart::Large)
    }

    pub fn long_term_part(&self) -> Range<usize> {
        0..self.long_term_end
    }

    pub fn short_term_part(&self) -> Range<usize> {
        self.long_term_end..self.arena().end
    }

    /// Messages that wait for others cannot be taken back, so they leave room for those others.
    fn early_part(&self) -> Range<usize> {
        0..self.long_term_end / 2
    }

    pub fn is_short_term(&self, buffer: &RecvBuffer) -> bool {
        self.pool.place_of(&buffer.buffer).is_some_and(|place| place.end > self.long_term_end)
    }

    pub fn large_bytes(&self, slot: Slot) -> usize {
        self.holders[slot as usize].account.borrowed(PoolPart::Large)
    }

    pub fn take_freed_large(&mut self) -> bool {
        std::mem::take(&mut self.has_freed_large)
    }
}
