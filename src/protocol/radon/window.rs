//! Which numbers of one sequence have arrived.

use crate::delivery::sequence::lead;

pub(crate) const WINDOW: u32 = u32::BITS;
/// A number further than this from a window is of another sequence.
pub(super) const MAX_DISTANCE: u32 = 1 << 20;
/// How many packets before the first to arrive may still be on their way.
const MAX_OVERTAKEN: u32 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Window {
    pub start: u32,
    /// Bit `i` says that `start + i` has arrived.
    pub history: u32,
    /// The bits that are not acknowledged, because a restarted peer would take them for its own.
    pub withheld: u32,
    /// How many numbers before `start` belong to the sequence.
    passed: u32,
    /// Whether the sequence began at 0, and is still near enough for another from 0 to be confused with it.
    pub is_from_zero: bool,
}

impl Window {
    /// An empty window for the sequence that this number is of.
    pub fn new(number: u32) -> Self {
        let is_from_zero = number < MAX_DISTANCE;
        let (start, passed) = if is_from_zero { (0, 0) } else { (number - (WINDOW - 1), MAX_OVERTAKEN) };
        Self { start, history: 0, withheld: 0, passed, is_from_zero }
    }

    /// How far it must slide to hold a number, or `None` if that is of another sequence.
    #[inline]
    pub fn distance(&self, number: u32) -> Option<u32> {
        let is_passed = self.start.wrapping_sub(number) <= self.passed;
        Some(if is_passed { 0 } else { self.slide_for(number) }).filter(|&slide| slide <= MAX_DISTANCE)
    }

    fn slide_for(&self, number: u32) -> u32 {
        number.wrapping_sub(self.start).saturating_sub(WINDOW - 1)
    }

    /// A number's bit in the history, or 0 if it is not marked there.
    #[inline]
    pub fn mark_of(&self, number: u32) -> u32 {
        self.history & 1u32.checked_shl(number.wrapping_sub(self.start)).unwrap_or(0)
    }

    /// One more than the newest number that has arrived.
    pub fn end(&self) -> u32 {
        self.start.wrapping_add(WINDOW - self.history.leading_zeros())
    }

    /// Whether a number is neither before the window nor marked in it.
    #[inline]
    pub fn is_new(&self, number: u32) -> bool {
        lead(number, self.start) >= 0 && self.mark_of(number) == 0
    }

    /// Marks a new number, after sliding just far enough to hold it.
    #[inline]
    pub fn insert(&mut self, number: u32) {
        let slide = self.slide_for(number);
        self.start = self.start.wrapping_add(slide);
        self.history = self.history.checked_shr(slide).unwrap_or(0) | 1 << number.wrapping_sub(self.start);
        self.withheld = self.withheld.checked_shr(slide).unwrap_or(0);
        self.passed = MAX_DISTANCE.min(self.passed + slide);
        self.is_from_zero &= self.start <= MAX_DISTANCE;
    }
}
