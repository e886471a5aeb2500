//! Checks the sequence numbers that arrive in one mode and channel for duplicates and wrong order.

use std::collections::VecDeque;

use tickwire::Mode;

/// The size of the bitmap of seen numbers, in 64-bit words. An older gap is forgotten, as a loss.
const MAX_WORDS: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Arrival {
    InOrder,
    Duplicate,
    Misordered,
}

#[derive(Default)]
pub struct SequenceTracker {
    /// One more than the highest number seen.
    next: u32,
    /// A bit for each number from `64 * first_word` on.
    seen: VecDeque<u64>,
    first_word: usize,
}

impl SequenceTracker {
    pub fn next(&self) -> u32 {
        self.next
    }

    pub fn record(&mut self, number: u32, mode: Mode) -> Arrival {
        let word = number as usize / 64;
        let forgotten = (word + 1).saturating_sub(self.first_word + MAX_WORDS);
        self.seen.drain(..forgotten.min(self.seen.len()));
        self.first_word += forgotten;
        let Some(index) = word.checked_sub(self.first_word) else { return Arrival::Duplicate };
        self.seen.resize(self.seen.len().max(index + 1), 0);
        let bit = 1 << (number % 64);
        if self.seen[index] & bit != 0 {
            return Arrival::Duplicate;
        }
        self.seen[index] |= bit;
        while self.seen.pop_front_if(|word| *word == u64::MAX).is_some() {
            self.first_word += 1;
        }
        let in_order = if mode == Mode::ReliableOrdered {
            number == self.next
        } else {
            number >= self.next || !mode.is_sequenced()
        };
        self.next = self.next.max(number.saturating_add(1));
        if in_order { Arrival::InOrder } else { Arrival::Misordered }
    }
}

#[cfg(test)]
mod tests {
    use super::Arrival::*;
    use super::*;

    #[test]
    fn only_what_a_mode_forbids_is_a_fault() {
        let arrivals = |mode| {
            let mut tracker = SequenceTracker::default();
            [0, 2, 1, 2].map(|number| tracker.record(number, mode))
        };
        assert_eq!(arrivals(Mode::Reliable), [InOrder, InOrder, InOrder, Duplicate]);
        assert_eq!(arrivals(Mode::ReliableSequenced), [InOrder, InOrder, Misordered, Duplicate]);
        assert_eq!(arrivals(Mode::ReliableOrdered), [InOrder, Misordered, Misordered, Duplicate]);
    }

    #[test]
    fn memory_stays_bounded_whatever_the_numbers() {
        let mut tracker = SequenceTracker::default();
        assert!((0..1000).all(|number| tracker.record(number, Mode::ReliableOrdered) == InOrder));
        assert_eq!(tracker.record(5, Mode::ReliableOrdered), Duplicate);
        assert_eq!(tracker.record(u32::MAX, Mode::Unreliable), InOrder);
        assert!(tracker.seen.len() <= MAX_WORDS);
    }
}
