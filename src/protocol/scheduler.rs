//! Which connections may have something to send, and when their timers fire, so that no pass looks at the others.

use std::collections::VecDeque;

use crate::base::Slot;
use crate::base::memory::{OutOfMemory, Preallocator, TimerWheel};
use crate::base::time::{Micros, NEVER};

#[derive(Clone, Copy, PartialEq)]
enum QueueState {
    Absent,
    Waiting,
    /// It is still in the queue, but has been served since.
    Served,
}

pub(super) struct Scheduler {
    touched: VecDeque<Slot>,
    states: Box<[QueueState]>,
    timers: TimerWheel,
}

impl Scheduler {
    pub fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            touched: memory.deque(slots)?,
            states: memory.filled(slots, || QueueState::Absent)?,
            timers: TimerWheel::new(slots, memory)?,
        })
    }

    /// The connection may have something to send, or a new deadline.
    #[inline]
    pub fn touch(&mut self, slot: Slot) {
        if std::mem::replace(&mut self.states[slot as usize], QueueState::Waiting) == QueueState::Absent {
            self.touched.push_back(slot);
        }
    }

    #[inline]
    pub fn next_touched(&mut self) -> Option<Slot> {
        loop {
            let slot = self.touched.pop_front()?;
            if std::mem::replace(&mut self.states[slot as usize], QueueState::Absent) == QueueState::Waiting {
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
        if let state @ QueueState::Waiting = &mut self.states[slot as usize] {
            *state = QueueState::Served;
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
