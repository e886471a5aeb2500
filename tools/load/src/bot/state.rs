//! What the test keeps for each bot: its timer, its operations, and the messages that it still expects.

use std::time::Duration;

use tickwire::Mode;

use super::open_operations::OpenOperations;
use super::sequence::SequenceTracker;
use crate::report::ModeCounts;

#[derive(Default)]
pub struct BotState {
    pub wake_at: Option<Duration>,
    pub leaving: bool,
    pub operations: OpenOperations,
    /// By mode, the messages expected minus those counted. It is negative if more arrived than expected.
    pub outstanding: [i64; Mode::ALL.len()],
    /// One for each mode and channel that has had a numbered message.
    pub trackers: Vec<((Mode, u8), SequenceTracker)>,
}

impl BotState {
    /// The times at which it must be called.
    pub fn timers(&self) -> [Option<Duration>; 2] {
        [self.wake_at, self.operations.check_at]
    }

    /// The numbers of unreliable and of reliable answers that have not arrived.
    pub fn outstanding(&self) -> [u64; 2] {
        let mut sums = [0; 2];
        for (mode, count) in Mode::ALL.iter().zip(self.outstanding) {
            sums[usize::from(mode.is_reliable())] += count.max(0).unsigned_abs();
        }
        sums
    }

    /// Counts what is still outstanding as lost. Each client and mode is counted separately, so that a
    /// surplus in one hides no loss in another.
    pub fn add_final_counts(&self, modes: &mut ModeCounts, is_dropped: bool) {
        for (&mode, outstanding) in Mode::ALL.iter().zip(self.outstanding) {
            let (counts, missing) = (modes.of(mode), outstanding.max(0).unsigned_abs());
            counts.lost += missing;
            counts.unsolicited += outstanding.min(0).unsigned_abs();
            if mode.is_reliable() && !mode.is_sequenced() && !is_dropped {
                counts.unanswered += missing;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_surplus_hides_no_loss_of_another_client_or_mode() {
        let mut modes = ModeCounts::default();
        for outstanding in [[3, 0, 0, -7, 0], [-5, 0, 0, 2, 0]] {
            BotState { outstanding, ..BotState::default() }.add_final_counts(&mut modes, false);
        }
        let total = modes.total();
        assert_eq!([total.lost, total.unsolicited, total.unanswered], [5, 12, 2]);
    }
}
