//! One timer for each of a fixed number of owners, set and fired in constant time.

use super::{OutOfMemory, Preallocator};

const MICROS_PER_STEP: u64 = 1000;
const SPOKES: usize = 4096;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Timer {
    prev: u32,
    next: u32,
    spoke: u32,
}

/// A wheel of milliseconds. Times are in microseconds.
///
/// A timer fires up to a millisecond late. One that is more than a turn away (four seconds) fires
/// after that turn instead, and its owner, finding nothing due, sets it again.
pub(crate) struct TimerWheel {
    timers: Box<[Timer]>,
    heads: Box<[u32]>,
    occupied: [u64; SPOKES / 64],
    /// Every timer is due in one of the `SPOKES` steps from this one.
    step: u64,
}

impl TimerWheel {
    pub fn new(owners: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            timers: memory.filled(owners, || Timer { prev: NONE, next: NONE, spoke: NONE })?,
            heads: memory.filled(SPOKES, || NONE)?,
            occupied: [0; SPOKES / 64],
            step: 0,
        })
    }

    pub fn set(&mut self, owner: usize, deadline: u64) {
        let last = self.step + SPOKES as u64 - 1;
        let spoke = deadline.div_ceil(MICROS_PER_STEP).clamp(self.step, last) as usize % SPOKES;
        if self.timers[owner].spoke == spoke as u32 {
            return;
        }
        self.cancel(owner);
        let next = std::mem::replace(&mut self.heads[spoke], owner as u32);
        self.timers[owner] = Timer { prev: NONE, next, spoke: spoke as u32 };
        if let Some(next) = self.timers.get_mut(next as usize) {
            next.prev = owner as u32;
        }
        self.occupied[spoke / 64] |= 1 << (spoke % 64);
    }

    pub fn cancel(&mut self, owner: usize) {
        let Timer { prev, next, spoke } = self.timers[owner];
        if spoke == NONE {
            return;
        }
        let spoke = spoke as usize;
        self.timers[owner].spoke = NONE;
        match self.timers.get_mut(prev as usize) {
            Some(prev) => prev.next = next,
            None => self.heads[spoke] = next,
        }
        match self.timers.get_mut(next as usize) {
            Some(next) => next.prev = prev,
            None if prev == NONE => self.occupied[spoke / 64] &= !(1 << (spoke % 64)),
            None => {}
        }
    }

    /// Cancels one timer that is due, and returns its owner.
    pub fn pop_due(&mut self, now: u64) -> Option<usize> {
        let current = now / MICROS_PER_STEP;
        let Some(step) = self.first_step().filter(|&step| step <= current) else {
            self.step = self.step.max(current);
            return None;
        };
        self.step = step;
        let owner = self.heads[step as usize % SPOKES] as usize;
        self.cancel(owner);
        Some(owner)
    }

    pub fn next_deadline(&self) -> Option<u64> {
        self.first_step().map(|step| step * MICROS_PER_STEP)
    }

    fn first_step(&self) -> Option<u64> {
        let mut step = self.step;
        while step < self.step + SPOKES as u64 {
            let spoke = step as usize % SPOKES;
            match self.occupied[spoke / 64] >> (spoke % 64) {
                0 => step += 64 - step % 64,
                bits => return Some(step + u64::from(bits.trailing_zeros())),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_fire_in_the_millisecond_after_their_deadline() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut wheel = TimerWheel::new(20, &mut Preallocator::on_demand()).unwrap();
        let mut deadlines = [None; 20];
        let (mut now, mut fired) = (0, 0);
        for _ in 0..20_000 {
            let owner = rng.usize(..20);
            deadlines[owner] = (rng.u8(..8) > 0).then(|| now + rng.u64(1..10_000_000));
            match deadlines[owner] {
                Some(deadline) => wheel.set(owner, deadline),
                None => wheel.cancel(owner),
            }
            now = wheel.next_deadline().unwrap_or(now).min(now + rng.u64(..500_000));
            while let Some(owner) = wheel.pop_due(now) {
                match deadlines[owner].unwrap() {
                    distant if distant > now => wheel.set(owner, distant),
                    _ => (deadlines[owner], fired) = (None, fired + 1),
                }
            }
            assert!(deadlines.iter().flatten().all(|deadline| deadline + 1000 > now));
        }
        assert!(fired > 1000);
    }
}
