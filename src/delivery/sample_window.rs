//! Whether something has been true for much of the last two seconds.

use crate::base::time::Micros;

/// About a quarter of a second, and a power of two so that dividing by it is cheap.
pub(crate) const PERIOD: Micros = 1 << 18;

/// A bit for each of the last eight periods, the current one lowest.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct SampleWindow(u8);

impl SampleWindow {
    pub fn advance(&mut self, periods: u32) {
        self.0 = self.0.checked_shl(periods).unwrap_or(0);
    }

    /// It has been true in this many periods up to the current one.
    pub fn mark(&mut self, periods: u32) {
        self.0 |= !u8::MAX.checked_shl(periods).unwrap_or(0);
    }

    /// Takes a sample, this many periods after the last. What was true at both is taken to have lasted.
    pub fn sample(&mut self, periods: u32, is_true: bool) {
        let was_true = self.0 & 1 == 1;
        self.advance(periods);
        if is_true {
            self.mark(if was_true { periods } else { 1 });
        }
    }

    /// Whether it was true in the last second.
    pub fn is_recent(self) -> bool {
        self.0 & 0x0F != 0
    }

    /// It takes a second to start holding, and at most a second to stop. So one hiccup is no verdict.
    pub fn holds(self) -> bool {
        self.0.count_ones() >= 4 && self.is_recent()
    }
}
