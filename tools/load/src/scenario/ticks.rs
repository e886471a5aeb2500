//! Distinguishes the messages of a ticking server that were lost from those that it never sent.

use crate::report::Counts;
use crate::world::Position;

/// Counts one client's snapshots, or its events.
///
/// The server should send one message in each period: a tick for snapshots, and six for events. The test
/// covers the `due` periods after the last message that arrived before it began. Each message tells its
/// period and how many were sent before it. So a gap in the numbers is a loss, and a gap in the periods
/// alone is a message that was never sent.
#[derive(Default)]
pub struct TickTracker {
    /// The message number and the period at which the test began.
    first_number: u64,
    first_period: u64,
    /// How many periods the test has covered so far.
    due: u64,
    /// The periods up to the newest message of the test, and the messages sent and received in them.
    periods: u64,
    sent: u64,
    received: u64,
    /// The lowest message number seen in a period after the test.
    first_beyond: Option<u64>,
}

impl TickTracker {
    pub fn on_early(&mut self, position: Position) {
        self.first_number = self.first_number.max(u64::from(position.number) + 1);
        self.first_period = self.first_period.max(position.period() + 1);
    }

    pub fn expect(&mut self) {
        self.due += 1;
    }

    /// The message's number counted from the test's start, or `None` if it is outside the test. Once the
    /// session `is_over`, no more periods become due.
    pub fn number_in_test(&mut self, position: Position, is_over: bool) -> Option<u32> {
        let number = u64::from(position.number).checked_sub(self.first_number)?;
        let period = position.period().saturating_sub(self.first_period);
        if is_over && period >= self.due.max(self.periods) {
            self.first_beyond = Some(self.first_beyond.map_or(number, |first| first.min(number)));
            return None;
        }
        (self.sent, self.periods) = (self.sent.max(number + 1), self.periods.max(period + 1));
        Some(number as u32)
    }

    pub fn on_received(&mut self) {
        self.received += 1;
    }

    /// Whether the server is known to have gone past the test's last period.
    pub fn is_passed(&self) -> bool {
        self.first_beyond.is_some()
    }

    /// The test's periods after that of the newest message.
    fn tail(&self) -> u64 {
        self.due.saturating_sub(self.periods)
    }

    /// The messages that are known to have been sent, and have not come.
    fn missing(&self) -> u64 {
        let in_tail = self.first_beyond.map_or(0, |first| first.saturating_sub(self.sent).min(self.tail()));
        self.sent.saturating_sub(self.received) + in_tail
    }

    pub fn outstanding(&self, is_reliable: bool) -> u64 {
        let unknown = if self.is_passed() { 0 } else { self.tail() };
        unknown + if is_reliable { self.missing() } else { 0 }
    }

    /// Adds the lost, unsent and unsolicited messages to `counts`. The periods after the newest message
    /// count as lost if the server is known to have `kept_ticking`, and otherwise as unsent.
    pub fn add_final_counts(&self, counts: &mut Counts, kept_ticking: bool) {
        let unknown = if kept_ticking { self.outstanding(false) } else { 0 };
        let lost = (self.missing() + unknown).min(self.due);
        let surplus = self
            .periods
            .saturating_sub(self.due)
            .min(self.received)
            .max(self.received.saturating_sub(self.due));
        counts.lost += lost;
        counts.unsolicited += surplus;
        counts.unsent += (self.due + surplus).saturating_sub(self.received + lost);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates one period for each letter: received, lost or skipped. `|` marks the test's start and
    /// its end. Returns the messages received, lost, unsent, unsolicited and outstanding.
    fn simulate(periods: &str, due: u64, kept_ticking: bool) -> [u64; 5] {
        let (mut tracker, mut position) =
            (TickTracker { due, ..TickTracker::default() }, Position::default());
        for (section, letters) in periods.split('|').enumerate() {
            for letter in letters.chars() {
                match (letter, section) {
                    ('r', 0) => tracker.on_early(position),
                    ('r', _) if tracker.number_in_test(position, section == 2).is_some() => {
                        tracker.on_received()
                    }
                    _ => {}
                }
                position.advance(letter != 's');
            }
        }
        let mut counts = Counts::default();
        tracker.add_final_counts(&mut counts, kept_ticking);
        [tracker.received, counts.lost, counts.unsent, counts.unsolicited, tracker.outstanding(false)]
    }

    #[test]
    fn only_what_was_sent_and_never_came_is_lost() {
        let cases = [
            ("rsr|rrrrrr|rr", [6, 0, 0, 0, 0]),
            ("r|rr|rrrrrr", [6, 0, 0, 0, 0]),
            ("r|rsssrr|r", [3, 0, 3, 0, 0]),
            ("r|lrsrrl|lr", [3, 2, 1, 0, 0]),
            ("r|rrssss|sssr", [2, 0, 4, 0, 0]),
            ("|ssssss|r", [0, 0, 6, 0, 0]),
            ("r|rlrrrrrr|r", [7, 1, 0, 2, 0]),
            ("r|rr|", [2, 0, 4, 0, 4]),
        ];
        cases
            .into_iter()
            .for_each(|(periods, counts)| assert_eq!(simulate(periods, 6, false), counts, "{periods}"));
        assert_eq!(simulate("r|rrllll|llll", 6, true), [2, 4, 0, 0, 4]);
    }

    #[test]
    fn a_reliable_message_is_awaited_after_a_later_one_has_come() {
        let mut tracker = TickTracker { due: 1, ..TickTracker::default() };
        assert_eq!(tracker.number_in_test(Position { number: 1, skipped: 0 }, true), None);
        assert_eq!([tracker.outstanding(true), tracker.outstanding(false)], [1, 0]);
        assert_eq!(tracker.number_in_test(Position::default(), true), Some(0));
        tracker.on_received();
        assert_eq!(tracker.outstanding(true), 0);
    }
}
