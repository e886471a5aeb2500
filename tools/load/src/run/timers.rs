//! The timers of a swarm's sessions, each a time and a connection index.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

/// In nanoseconds. A time past 584 years is never reached, so it need not be exact.
type Timer = (u64, usize);

fn timer(time: Duration, index: usize) -> Timer {
    (time.as_nanos().try_into().unwrap_or(u64::MAX), index)
}

#[derive(Default)]
pub struct Timers {
    /// Bots that share a period set their timers in the order in which they expire, which needs no heap.
    in_order: VecDeque<Timer>,
    others: BinaryHeap<Reverse<Timer>>,
}

impl Timers {
    pub fn set(&mut self, time: Duration, index: usize) {
        self.others.push(Reverse(timer(time, index)));
    }

    /// As [`set`](Self::set), for a time that is likely to be the latest of those set this way.
    pub fn set_periodic(&mut self, time: Duration, index: usize) {
        let timer = timer(time, index);
        // One late timer must not send all that follow to the heap, so it goes there itself.
        while let Some(later) = self.in_order.pop_back_if(|last| *last > timer) {
            self.others.push(Reverse(later));
        }
        self.in_order.push_back(timer);
    }

    fn first(&self) -> Option<Timer> {
        self.in_order.front().into_iter().chain(self.others.peek().map(|timer| &timer.0)).min().copied()
    }

    pub fn next(&self) -> Duration {
        self.first().map_or(Duration::MAX, |timer| Duration::from_nanos(timer.0))
    }

    /// The earliest, if it is due by `until`.
    pub fn pop(&mut self, until: Duration) -> Option<(Duration, usize)> {
        let first = self.first().filter(|first| Duration::from_nanos(first.0) <= until)?;
        if self.in_order.pop_front_if(|front| *front == first).is_none() {
            self.others.pop();
        }
        Some((Duration::from_nanos(first.0), first.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_expire_in_order_however_they_were_set() {
        let (mut rng, mut timers, mut model) = (fastrand::Rng::with_seed(1), Timers::default(), Vec::new());
        for step in 0..5000 {
            let (time, index) = (Duration::from_nanos(step + rng.u64(..100)), rng.usize(..3));
            if rng.bool() {
                timers.set(time, index)
            } else {
                timers.set_periodic(time, index)
            }
            model.push((time, index));
            model.sort();
            let now = Duration::from_nanos(step);
            let due: Vec<_> = model.extract_if(.., |timer| timer.0 <= now).collect();
            assert!(std::iter::from_fn(|| timers.pop(now)).eq(due));
            assert_eq!(timers.next(), model.first().map_or(Duration::MAX, |timer| timer.0));
        }
    }
}
