//! Tells apart the messages of a ticking server that were lost, and those that it never sent.

use crate::report::Counts;
use crate::world::Position;

/// One client's account of one stream. The client is due a run of turns, which follows the last one
/// that came before the test. A message tells its turn, and how many were sent before it.
#[derive(Default)]
pub struct TickLedger {
    /// The number and the turn that all else counts from.
    first_number: u64,
    first_turn: u64,
    due: u64,
    /// The turns up to the newest message that counts, and the messages sent and received in them.
    turns: u64,
    sent: u64,
    received: u64,
    /// The lowest number that came for a turn after those due.
    first_beyond: Option<u64>,
}

impl TickLedger {
    pub fn on_early(&mut self, position: Position) {
        self.first_number = self.first_number.max(u64::from(position.number) + 1);
        self.first_turn = self.first_turn.max(position.turn() + 1);
    }

    pub fn expect(&mut self) {
        self.due += 1;
    }

    /// The message's number from the test's start, if it belongs to the test. Once the session
    /// `is_over`, no more turns fall due.
    pub fn admit(&mut self, position: Position, is_over: bool) -> Option<u32> {
        let number = u64::from(position.number).checked_sub(self.first_number)?;
        let turn = position.turn().saturating_sub(self.first_turn);
        if is_over && turn >= self.due.max(self.turns) {
            self.first_beyond = Some(self.first_beyond.map_or(number, |first| first.min(number)));
            return None;
        }
        (self.sent, self.turns) = (self.sent.max(number + 1), self.turns.max(turn + 1));
        Some(number as u32)
    }

    pub fn on_received(&mut self) {
        self.received += 1;
    }

    /// Whether the server is known to have gone past the last turn that is due.
    pub fn is_passed(&self) -> bool {
        self.first_beyond.is_some()
    }

    /// The turns that are due after the newest message.
    fn tail(&self) -> u64 {
        self.due.saturating_sub(self.turns)
    }

    /// The messages that are known to have been sent, and have not come.
    fn missing(&self) -> u64 {
        let in_tail = self.first_beyond.map_or(0, |first| first.saturating_sub(self.sent).min(self.tail()));
        self.sent.saturating_sub(self.received) + in_tail
    }

    pub fn awaited(&self, is_reliable: bool) -> u64 {
        let unknown = if self.is_passed() { 0 } else { self.tail() };
        unknown + if is_reliable { self.missing() } else { 0 }
    }

    /// Turns of which nothing was heard are lost if the server is known to have `kept_ticking`.
    pub fn settle(&self, counts: &mut Counts, kept_ticking: bool) {
        let unheard = if kept_ticking { self.awaited(false) } else { 0 };
        let lost = (self.missing() + unheard).min(self.due);
        let surplus = self
            .turns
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

    /// Plays a turn for each letter: received, lost or skipped. `|` marks the test's start and
    /// its end. Returns the messages received, lost, unsent, unsolicited and awaited.
    fn play(turns: &str, due: u64, kept_ticking: bool) -> [u64; 5] {
        let (mut ledger, mut position) = (TickLedger { due, ..TickLedger::default() }, Position::default());
        for (period, letters) in turns.split('|').enumerate() {
            for letter in letters.chars() {
                match (letter, period) {
                    ('r', 0) => ledger.on_early(position),
                    ('r', _) if ledger.admit(position, period == 2).is_some() => ledger.on_received(),
                    _ => {}
                }
                position.advance(letter != 's');
            }
        }
        let mut counts = Counts::default();
        ledger.settle(&mut counts, kept_ticking);
        [ledger.received, counts.lost, counts.unsent, counts.unsolicited, ledger.awaited(false)]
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
        cases.into_iter().for_each(|(turns, counts)| assert_eq!(play(turns, 6, false), counts, "{turns}"));
        assert_eq!(play("r|rrllll|llll", 6, true), [2, 4, 0, 0, 4]);
    }

    #[test]
    fn a_reliable_message_is_awaited_after_a_later_one_has_come() {
        let mut ledger = TickLedger { due: 1, ..TickLedger::default() };
        assert_eq!(ledger.admit(Position { number: 1, skipped: 0 }, true), None);
        assert_eq!([ledger.awaited(true), ledger.awaited(false)], [1, 0]);
        assert_eq!(ledger.admit(Position::default(), true), Some(0));
        ledger.on_received();
        assert_eq!(ledger.awaited(true), 0);
    }
}
