//! Routes a shard's notices to the workers that own its connections.
//!
//! A connection changes hands in three steps. Its old owner gets `Left`; its notices are then parked;
//! and once that owner has handed `Left` back, the new one gets `Arrived` and what was parked. So no
//! two workers ever have events of one connection at the same time.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::{Board, News, Notice, Slot, Spent};
use crate::memory::queue::Producer;
use crate::memory::{Budget, Buffer, OutOfMemory, PoolReader};
use crate::time::Micros;

/// The owner of a connection that is changing hands.
const NOBODY: u8 = u8::MAX;

/// A shard's ends of one worker's queues.
pub(crate) struct Route {
    pub notices: Producer<Notice>,
    pub spent: Producer<Spent>,
    /// Reads the worker's pool.
    pub payloads: PoolReader,
    /// Since when the worker has had notices and handed none back, or `NEVER` if it has none.
    pub unread_since: Micros,
    pub was_stalled: bool,
}

impl Route {
    fn is_stalled(&mut self, now: Micros, stall_timeout: Micros) -> bool {
        if self.notices.has_unreclaimed() {
            self.unread_since = self.unread_since.min(now);
        }
        now.saturating_sub(self.unread_since) > stall_timeout
    }
}

pub(crate) struct Post {
    pub routes: Box<[Route]>,
    /// By slot. It is empty where there is only one worker.
    owners: Box<[u8]>,
    parked: VecDeque<Notice>,
}

impl Post {
    pub fn new(
        routes: Vec<Route>,
        slots: usize,
        notices: usize,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        let (slots, notices) = if routes.len() > 1 { (slots, notices) } else { (0, 0) };
        Ok(Self {
            routes: routes.into(),
            owners: budget.filled(slots, || 0)?,
            parked: budget.deque(notices)?,
        })
    }

    /// The worker whose pool a payload is in.
    #[inline]
    pub fn sender_of(&self, payload: &Buffer) -> usize {
        self.routes.iter().position(|route| route.payloads.holds(payload)).unwrap_or(0)
    }

    #[inline]
    pub fn payload<'a>(&'a self, payload: &'a Buffer) -> &'a [u8] {
        self.routes[self.sender_of(payload)].payloads.bytes(payload)
    }

    #[inline]
    pub fn give_back(&mut self, spent: Spent) {
        let returned = self.routes[self.sender_of(&spent.payload)].spent.send(spent);
        debug_assert!(returned.is_ok(), "more payloads are out than the game can send");
    }

    #[inline(always)]
    pub fn send_to_owner(&mut self, notice: Notice) {
        match self.owners.get(notice.slot as usize).copied().unwrap_or(0) {
            NOBODY => self.parked.push_back(notice),
            owner => self.send_to(owner.into(), notice),
        }
    }

    #[inline(always)]
    pub fn send_to(&mut self, worker: usize, notice: Notice) {
        let posted = self.routes[worker].notices.push(notice);
        debug_assert!(posted.is_ok(), "a notice had no room set aside");
    }

    /// The slot's next connection starts with the first worker.
    pub fn on_freed(&mut self, slot: Slot) {
        self.owners.get_mut(slot as usize).into_iter().for_each(|owner| *owner = 0);
    }

    pub fn begin_hand_over(&mut self, left: Notice) {
        let slot = left.slot as usize;
        self.send_to_owner(left);
        self.owners[slot] = NOBODY;
    }

    pub fn finish_hand_over(&mut self, left: &Notice, to: u8, news: News) {
        self.owners[left.slot as usize] = to;
        self.send_to(to.into(), Notice { news, ..*left });
        for _ in 0..self.parked.len() {
            let Some(notice) = self.parked.pop_front() else { break };
            self.send_to_owner(notice);
        }
    }

    /// Shows which workers have stopped reading.
    pub fn check_progress(&mut self, board: &Board, now: Micros, stall_timeout: Micros) {
        for (route, desk) in self.routes.iter_mut().zip(&board.desks) {
            let is_stalled = route.is_stalled(now, stall_timeout);
            // The worker writes to this cache line, so it is written here only on a change.
            if std::mem::replace(&mut route.was_stalled, is_stalled) != is_stalled {
                desk.is_stalled.store(is_stalled, Relaxed);
            }
        }
    }

    /// Shows the workers what has happened, and names each that should be woken.
    pub fn publish(&mut self, board: &Board, mut wake: impl FnMut(usize)) {
        for (worker, (route, desk)) in self.routes.iter_mut().zip(&board.desks).enumerate() {
            let has_spent = route.spent.publish();
            // The game sets the flag and then looks at the queue; this is the same in reverse.
            let wants_room = || {
                fence(SeqCst);
                desk.wants_room.0.load(SeqCst)
            };
            if route.notices.publish() || (has_spent && wants_room()) {
                wake(worker);
            }
        }
    }
}
