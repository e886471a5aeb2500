//! Which connections need attention, now and later, so that no pass looks at the others.

use std::collections::VecDeque;

use crate::delivery::Slot;
use crate::memory::{Budget, OutOfMemory, TimerWheel};
use crate::time::{Micros, NEVER};

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Absent,
    Waiting,
    /// It is in the line, but has been attended to out of turn.
    Served,
}

pub(super) struct Agenda {
    touched: VecDeque<Slot>,
    standings: Box<[Standing]>,
    timers: TimerWheel,
}

impl Agenda {
    pub fn new(slots: usize, budget: &mut Budget) -> Result<Self, OutOfMemory> {
        Ok(Self {
            touched: budget.deque(slots)?,
            standings: budget.filled(slots, || Standing::Absent)?,
            timers: TimerWheel::new(slots, budget)?,
        })
    }

    /// The connection may have something to send, or a new deadline.
    #[inline]
    pub fn touch(&mut self, slot: Slot) {
        if std::mem::replace(&mut self.standings[slot as usize], Standing::Waiting) == Standing::Absent {
            self.touched.push_back(slot);
        }
    }

    #[inline]
    pub fn next_touched(&mut self) -> Option<Slot> {
        loop {
            let slot = self.touched.pop_front()?;
            if std::mem::replace(&mut self.standings[slot as usize], Standing::Absent) == Standing::Waiting {
                return Some(slot);
            }
        }
    }

    pub fn upcoming(&self) -> Option<Slot> {
        self.touched.front().copied()
    }

    pub fn has_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    /// The connection needs nothing until then.
    #[inline]
    pub fn wake_at(&mut self, slot: Slot, deadline: Micros) {
        if let standing @ Standing::Waiting = &mut self.standings[slot as usize] {
            *standing = Standing::Served;
        }
        match deadline {
            NEVER => self.timers.cancel(slot as usize),
            _ => self.timers.set(slot as usize, deadline),
        }
    }

    pub fn next_due(&mut self, now: Micros) -> Option<Slot> {
        self.timers.pop_due(now).map(|slot| slot as Slot)
    }

    pub fn next_deadline(&self) -> Micros {
        self.timers.next_deadline().unwrap_or(NEVER)
    }
}
