//! Divides a pool and its records among the connections of a shard.
//!
//! Each connection has a *reserve* that no other can take. The rest is the *surplus*, which they borrow
//! from by [`may_borrow`]. A buffer is wholly of the one or of the other, and says which, so that what a
//! connection has borrowed never keeps it from its reserve.

use super::capacity::PoolCapacity;
use crate::base::memory::{Buffer, PAGE, Pool, SMALLEST_BLOCK, block_size};
use crate::base::saved::{RestoreError, Restored};
use crate::config::limits::may_borrow;

/// The parts of the surplus, in the order of [`Amounts`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PoolPart {
    Records,
    Small,
    Large,
}

/// Records, bytes for messages up to a page, and bytes for larger ones.
type Amounts<T> = [T; 3];

impl PoolPart {
    #[inline]
    pub fn for_size(size: usize) -> Self {
        if size > PAGE { Self::Large } else { Self::Small }
    }

    pub fn no_room(self) -> RestoreError {
        RestoreError::NoRoom(
            ["max_queued_messages", "small_message_pool", "large_message_pool"][self as usize],
        )
    }
}

/// What one connection holds.
#[derive(Default)]
#[repr(Rust, packed(2))]
pub(crate) struct Account {
    /// Of its reserve, in units of the smallest block.
    reserved: u16,
    borrowed: Amounts<u32>,
}

impl Account {
    #[inline]
    pub fn borrowed(&self, part: PoolPart) -> usize {
        self.borrowed[part as usize] as usize
    }
}

/// Where a buffer is to come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Funding {
    Reserve,
    Surplus,
}

pub(super) struct Ledger {
    reserve: usize,
    /// What even an empty message takes of the reserve, for its record.
    least_cost: usize,
    /// The bytes of all reserves that are not in use.
    unclaimed: usize,
    surplus: Amounts<usize>,
    free_records: usize,
}

/// What a message of this size takes of its part of the pool.
#[inline]
fn footprint(size: usize) -> usize {
    if size > PAGE { size } else { block_size(size) }
}

impl Ledger {
    pub fn new(capacity: &PoolCapacity, slots: usize) -> Self {
        let PoolCapacity { bytes, reserve, .. } = *capacity;
        let (records, unclaimed) = (capacity.surplus_messages(slots), slots * reserve.bytes);
        Self {
            reserve: reserve.bytes,
            least_cost: reserve.bytes.div_ceil(reserve.messages.max(1)).next_multiple_of(SMALLEST_BLOCK),
            unclaimed,
            surplus: [records, bytes.small - unclaimed, bytes.large],
            free_records: records,
        }
    }

    #[inline]
    fn cost(&self, size: usize) -> usize {
        block_size(size).max(self.least_cost)
    }

    /// What would be left of the connection's reserve after a message of this size, if that fits.
    #[inline]
    pub fn reserve_after(&self, account: &Account, size: usize) -> Option<usize> {
        let unused = self.reserve - usize::from(account.reserved) * SMALLEST_BLOCK;
        (size <= PAGE).then(|| unused.checked_sub(self.cost(size)))?
    }

    pub fn reserve(&self) -> usize {
        self.reserve
    }

    pub fn surplus(&self, part: PoolPart) -> usize {
        self.surplus[part as usize]
    }

    /// What is free of the surplus. Only whole pages count, so blocks that are stranded in partly used
    /// ones are missing from the surplus and not from the reserves.
    #[inline]
    pub fn free(&self, pool: &Pool, part: PoolPart) -> usize {
        match part {
            PoolPart::Records => self.free_records,
            PoolPart::Small => pool.free_bytes().small.saturating_sub(self.unclaimed),
            PoolPart::Large => pool.free_bytes().large,
        }
    }

    /// Whether the connection may borrow a record, or the bytes of a message of this size, when `withheld` of
    /// what is free is not to be had. Bytes that are stored for another recipient take nothing more of the pool, but count as the connection's.
    #[inline]
    pub fn lends(
        &self,
        (pool, account): (&Pool, &Account),
        (part, size): (PoolPart, usize),
        (withheld, is_stored): (usize, bool),
        is_backed_up: impl FnOnce() -> bool,
    ) -> bool {
        let amount = if part == PoolPart::Records { 1 } else { footprint(size) };
        self.free(pool, part).checked_sub(withheld + if is_stored { 0 } else { amount }).is_some_and(|left| {
            may_borrow(account.borrowed(part) + amount, left, self.surplus(part), is_backed_up)
        })
    }

    /// Enters a buffer that one of the checks above has allowed.
    #[inline]
    pub fn charge(&mut self, account: &mut Account, buffer: &mut Buffer, funding: Funding) {
        let size = buffer.capacity();
        buffer.set_borrowed(funding == Funding::Surplus);
        if funding == Funding::Reserve {
            account.reserved += (self.cost(size) / SMALLEST_BLOCK) as u16;
            self.unclaimed -= block_size(size);
        } else {
            account.borrowed[PoolPart::Records as usize] += 1;
            account.borrowed[PoolPart::for_size(size) as usize] += footprint(size) as u32;
            self.free_records -= 1;
        }
    }

    /// Enters a buffer that an earlier process had allowed, as it was funded there if that can be. It has been
    /// allocated already, so if it is borrowed, the reserves must still be whole.
    pub fn charge_restored(
        &mut self,
        (pool, account): (&Pool, &mut Account),
        buffer: &mut Buffer,
        was_borrowed: bool,
    ) -> Restored {
        let fits_reserve =
            self.reserve_after(account, buffer.len()).is_some() && buffer.shared_place().is_none();
        // The reserves' own buffers may be yet to come, and then fill the pages that are partly used.
        let missing = self.unclaimed.saturating_sub(pool.free_bytes().small);
        let cuts_reserves = buffer.len() <= PAGE && missing > 0 && pool.stranded_bytes() < missing;
        let shortage = (self.free_records == 0)
            .then_some(PoolPart::Records)
            .or(cuts_reserves.then_some(PoolPart::Small));
        let funding = match shortage {
            None if was_borrowed || !fits_reserve => Funding::Surplus,
            Some(part) if !fits_reserve => return Err(part.no_room()),
            _ => Funding::Reserve,
        };
        self.charge(account, buffer, funding);
        Ok(())
    }

    /// The reverse of [`charge`](Self::charge).
    #[inline]
    pub fn credit(&mut self, account: &mut Account, buffer: &Buffer) {
        let size = buffer.capacity();
        if buffer.is_borrowed() {
            account.borrowed[PoolPart::Records as usize] -= 1;
            account.borrowed[PoolPart::for_size(size) as usize] -= footprint(size) as u32;
            self.free_records += 1;
        } else {
            account.reserved -= (self.cost(size) / SMALLEST_BLOCK) as u16;
            self.unclaimed += block_size(size);
        }
    }
}
