//! Chooses among the connections that wait for a buffer, and among those that must give one back.

use std::cmp::Reverse;

use super::uploader::Uploader;
use super::{Transfers, offered_end};
use crate::base::Slot;
use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::queues::{ReceivePool, RecvBuffer};

/// While a quick connection waits, this is how often to look for one that has turned out slow.
pub(super) const QUICK_INTERVAL: Micros = 20 * MILLISECOND;
const SLOW_INTERVAL: Micros = 500 * MILLISECOND;

pub(crate) enum Decision {
    /// The connection gets the buffer that it has waited for.
    Grant(Slot, RecvBuffer),
    /// It must give up the buffers of its unfinished messages, as far as its protocol can.
    Recall(Slot),
}

impl Transfers {
    /// Has a connection wait for a buffer of this size, or with 0 for none. It keeps its place while it waits.
    pub fn wait_for(&mut self, (slot, now): (Slot, Micros), size: usize, offered_at: Micros) {
        let uploader = &mut self.uploaders[slot as usize];
        uploader.waiting_since = offered_at;
        if std::mem::replace(&mut uploader.wanted, size as u32) != size as u32 {
            self.list(slot);
            self.look_at = self.look_at.min(now);
        }
    }

    /// When [`decide`](Self::decide) may have something to say, unless a buffer is freed first.
    pub fn deadline(&self) -> Micros {
        self.look_at
    }

    /// Call it until it returns `None`.
    #[inline]
    pub fn decide(&mut self, pool: &mut ReceivePool, now: Micros) -> Option<Decision> {
        if pool.take_freed_large() && self.look_at != NEVER {
            self.look_at = now;
        }
        (now >= self.look_at).then(|| self.look(pool, now))?
    }

    fn look(&mut self, pool: &mut ReceivePool, now: Micros) -> Option<Decision> {
        self.count_waiting(now);
        let room = offered_end(pool).saturating_sub(pool.long_term_part().end);
        let needs_long_term = self.waiters(false, now).any(|(_, waiter)| waiter.wanted as usize > room);
        let slow = self.slow_waiter(now).filter(|_| !needs_long_term);
        let decision = slow
            .and_then(|slot| self.grant_within(pool, (slot, now), pool.long_term_part().end))
            .or_else(|| self.grant_to_quick(pool, now))
            .or_else(|| self.recall_for_quick(pool, now, needs_long_term))
            .or_else(|| {
                slow.filter(|_| self.waiting[0] == 0)
                    .and_then(|slot| self.grant_within(pool, (slot, now), offered_end(pool)))
            })
            .or_else(|| self.recall_for_source(pool, slow?, now));
        if decision.is_none() {
            self.has_refused |= self.waiting != [0; _];
            self.look_at = match self.waiting {
                [0, 0] => NEVER,
                [0, _] => now + SLOW_INTERVAL,
                _ => now + QUICK_INTERVAL,
            };
        }
        decision
    }

    fn count_waiting(&mut self, now: Micros) {
        self.waiting = [0; _];
        self.listed.retain(|&slot| {
            let uploader = &mut self.uploaders[slot as usize];
            self.waiting[usize::from(uploader.is_slow(now))] += usize::from(uploader.wanted > 0);
            uploader.is_listed = uploader.wanted > 0 || uploader.open > 0;
            uploader.is_listed
        });
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = (Slot, &Uploader)> + Clone {
        self.listed.iter().map(|&slot| (slot, &self.uploaders[slot as usize]))
    }

    fn waiters(&self, is_slow: bool, now: Micros) -> impl Iterator<Item = (Slot, &Uploader)> + Clone {
        self.all().filter(move |(_, uploader)| uploader.wanted > 0 && uploader.is_slow(now) == is_slow)
    }

    /// Sources take turns, so that many connections from one address wait no less than a single one would.
    fn slow_waiter(&self, now: Micros) -> Option<Slot> {
        let first = self
            .waiters(true, now)
            .min_by_key(|&(slot, waiter)| (self.source_bytes_of(slot), waiter.waiting_since));
        first.map(|(slot, _)| slot)
    }

    /// A connection is taken for quick until it has been tried. So that a newcomer need not wait for all
    /// those trials, the smallest and newest request takes turns with the oldest.
    fn grant_to_quick(&mut self, pool: &mut ReceivePool, now: Micros) -> Option<Decision> {
        let (waiters, size_class) = (self.waiters(false, now), |waiter: &Uploader| waiter.wanted.ilog(8));
        let oldest = waiters.clone().min_by_key(|(_, waiter)| waiter.waiting_since)?;
        let newest = waiters.min_by_key(|(_, waiter)| (size_class(waiter), Reverse(waiter.waiting_since)))?;
        // Only a much smaller one may go out of turn, or it would take each piece of room as it is freed.
        let may_pass = !self.serves_oldest_next || size_class(newest.1) < size_class(oldest.1);
        let order = [self.serves_oldest_next.then_some(oldest), may_pass.then_some(newest)];
        let (slot, buffer) = order.into_iter().flatten().find_map(|(slot, waiter)| {
            Some((slot, self.place_quick(pool, slot, waiter.wanted as usize, true)?))
        })?;
        self.serves_oldest_next = slot != oldest.0;
        Some(self.grant(pool, (slot, now), buffer))
    }

    fn grant_within(
        &mut self,
        pool: &mut ReceivePool,
        (slot, now): (Slot, Micros),
        end: usize,
    ) -> Option<Decision> {
        let buffer = pool.allocate_large(slot, self.uploaders[slot as usize].wanted as usize, 0..end)?;
        Some(self.grant(pool, (slot, now), buffer))
    }

    fn grant(&mut self, pool: &ReceivePool, (slot, now): (Slot, Micros), buffer: RecvBuffer) -> Decision {
        self.uploaders[slot as usize].wanted = 0;
        self.open(pool, (slot, now), &buffer);
        Decision::Grant(slot, buffer)
    }

    /// A message that is larger than the short-term part takes the place of a long-term one. That is spared
    /// once it has lost as much as its own size, so it does finish.
    fn recall_for_quick(
        &mut self,
        pool: &ReceivePool,
        now: Micros,
        needs_long_term: bool,
    ) -> Option<Decision> {
        let is_needed = std::mem::take(&mut self.wants_room) || self.waiting[0] > 0;
        is_needed.then(|| {
            self.recall(now, |_, slot, holder| {
                holder.short_term > 0 || needs_long_term && (holder.wasted as usize) < pool.large_bytes(slot)
            })
        })?
    }

    /// Several connections from one source may not keep most of the arena from a source that has none of it.
    fn recall_for_source(&mut self, pool: &ReceivePool, waiter: Slot, now: Micros) -> Option<Decision> {
        let is_dominant = |transfers: &Self, slot: Slot| {
            let bytes = transfers.source_bytes_of(slot);
            bytes > pool.arena().len() / 2 && bytes > pool.large_bytes(slot)
        };
        (self.source_bytes_of(waiter) == 0)
            .then(|| self.recall(now, |transfers, slot, _| is_dominant(transfers, slot)))?
    }

    /// Of the slow connections that are in the way, the one that came last has the least to lose.
    fn recall(
        &mut self,
        now: Micros,
        is_in_the_way: impl Fn(&Self, Slot, &Uploader) -> bool,
    ) -> Option<Decision> {
        let (slot, _) = self.all().rev().find(|&(slot, holder)| {
            holder.open > 0
                && !holder.keeps_buffers
                && holder.is_slow(now)
                && is_in_the_way(self, slot, holder)
        })?;
        self.uploaders[slot as usize].on_recall();
        Some(Decision::Recall(slot))
    }
}
