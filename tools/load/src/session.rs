//! One connection of one client: its bot, and the answers that it is owed.

use std::time::Duration;

use tickwire::{ConnectionId, Message, Mode};

use crate::bot::{Bot, Context};
use crate::ledger::Ledger;
use crate::report::Modes;

/// How long a leaving client waits for an unreliable answer, beyond twice the slowest round trip.
const UNRELIABLE_PATIENCE: Duration = Duration::from_millis(500);
/// How long it waits for a reliable one, and the longest that it waits for any.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long large messages that are still moving can keep it.
const TRANSFER_PATIENCE: Duration = Duration::from_secs(300);

/// How long an unreliable message may go unanswered before it is taken for lost.
pub fn unreliable_patience(round_trip: Duration) -> Duration {
    (UNRELIABLE_PATIENCE + 2 * round_trip).min(PATIENCE)
}

/// A bot as the test sees it. A scenario's bots use the rest to keep accounts of their own.
pub trait SessionBot: Bot {
    /// A message has come before the first stage.
    fn early_message(&mut self, _: &Message) {}

    /// How many messages it waits for, beside those that it has passed to [`Context::expect`].
    fn awaited(&self) -> u64 {
        0
    }

    /// The connection has ended.
    fn settle(&self, _: &mut Modes) {}
}

/// A bot from outside this crate.
pub struct Custom<B>(pub B);

impl<B: Bot> Bot for Custom<B> {
    fn wake(&mut self, cx: &mut Context) {
        self.0.wake(cx);
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        self.0.message(cx, message);
    }
}

impl<B: Bot> SessionBot for Custom<B> {}

/// What the test keeps for a bot.
#[derive(Default)]
pub struct Notes {
    pub wake_at: Option<Duration>,
    pub leaving: bool,
    /// By mode, the messages expected less those counted. It is below zero if more came.
    pub owed: [i64; Mode::ALL.len()],
    pub ledgers: Vec<((Mode, u8), Ledger)>,
}

impl Notes {
    /// The unreliable answers that have not come, and the reliable ones.
    fn awaited(&self) -> [u64; 2] {
        let mut awaited = [0; 2];
        for (mode, owed) in Mode::ALL.iter().zip(self.owed) {
            awaited[usize::from(mode.is_reliable())] += owed.max(0).unsigned_abs();
        }
        awaited
    }

    /// Each client and mode is settled by itself, so that a surplus in one hides no loss in another.
    fn settle(&self, modes: &mut Modes, is_dropped: bool) {
        for (&mode, owed) in Mode::ALL.iter().zip(self.owed) {
            let (counts, missing) = (modes.of(mode), owed.max(0).unsigned_abs());
            counts.lost += missing;
            counts.unsolicited += owed.min(0).unsigned_abs();
            if mode.is_reliable() && !mode.is_sequenced() && !is_dropped {
                counts.unanswered += missing;
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Dialling,
    Playing,
    /// It sends no more, and waits for its last answers.
    Leaving,
    Closing,
}

/// What a leaving client goes by.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub slowest_answer: Duration,
    /// The server owes answers, and has sent nothing since.
    pub is_silent: bool,
    /// When the group's large messages were last seen to move.
    pub transferred_at: Duration,
}

pub struct Session {
    pub connection: ConnectionId,
    /// Its place among the group's clients.
    pub member: usize,
    pub phase: Phase,
    pub bot: Box<dyn SessionBot>,
    pub notes: Notes,
    pub ends_at: Duration,
    /// When it dialled, began to leave, or last got an answer while leaving.
    pub heard_at: Duration,
    /// How long it took to connect, which is at least a round trip.
    pub handshake: Duration,
    /// Whether its bot has been given a message.
    pub has_messages: bool,
}

impl Session {
    pub fn new(connection: ConnectionId, member: usize, bot: Box<dyn SessionBot>, now: Duration) -> Self {
        Self {
            connection,
            member,
            phase: Phase::Dialling,
            bot,
            notes: Notes::default(),
            ends_at: Duration::MAX,
            heard_at: now,
            handshake: Duration::ZERO,
            has_messages: false,
        }
    }

    pub fn awaited(&self) -> u64 {
        self.notes.awaited().iter().sum::<u64>() + self.bot.awaited()
    }

    /// Whether an answer may still be on its way. One that is given up too soon would count as lost.
    pub fn is_waiting(&self, now: Duration, conditions: Conditions) -> bool {
        let [unreliable, reliable] = self.notes.awaited();
        let deadline = if reliable + self.bot.awaited() > 0 {
            self.heard_at.max(conditions.transferred_at.min(self.heard_at + TRANSFER_PATIENCE)) + PATIENCE
        } else if unreliable == 0 {
            Duration::ZERO
        } else if conditions.is_silent {
            self.heard_at + PATIENCE
        } else {
            self.heard_at + unreliable_patience(conditions.slowest_answer.max(self.handshake))
        };
        now < deadline
    }

    pub fn settle(&self, modes: &mut Modes, is_dropped: bool) {
        self.notes.settle(modes, is_dropped);
        self.bot.settle(modes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_surplus_hides_no_loss_of_another_client_or_mode() {
        let mut modes = Modes::default();
        for owed in [[3, 0, 0, -7, 0], [-5, 0, 0, 2, 0]] {
            Notes { owed, ..Notes::default() }.settle(&mut modes, false);
        }
        let total = modes.total();
        assert_eq!([total.lost, total.unsolicited, total.unanswered], [5, 12, 2]);
    }
}
