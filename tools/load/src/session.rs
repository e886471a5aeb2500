//! One connection of one client: its bot, and how long it waits for its last answers.

use std::time::Duration;

use tickwire::{ConnectionId, Message};

use crate::bot::{Bot, Context};
use crate::bot_state::BotState;
use crate::report::ModeCounts;

/// How long a leaving client waits for an unreliable answer, beyond twice the slowest round trip.
const UNRELIABLE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a leaving client waits for a reliable answer. It is also the upper limit for an unreliable
/// one.
const RELIABLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the wait can be extended while fragments of large messages are still moving.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);

/// How long an unreliable message may go unanswered before it counts as lost.
pub fn unreliable_timeout(round_trip: Duration) -> Duration {
    (UNRELIABLE_TIMEOUT + 2 * round_trip).min(RELIABLE_TIMEOUT)
}

/// A [`Bot`] with the extra calls that a scenario's bot needs to count a `world` server's ticks itself.
pub trait SessionBot: Bot {
    /// A message has come before the first stage.
    fn early_message(&mut self, _: &Message) {}

    /// How many messages it waits for, in addition to those passed to [`Context::expect`].
    fn outstanding(&self) -> u64 {
        0
    }

    /// Whether it sends when an answer comes, and so may have no timer.
    fn is_paced_by_answers(&self) -> bool {
        false
    }

    /// Called when the connection has ended, to add what was lost or never sent.
    fn add_final_counts(&self, _: &mut ModeCounts) {}
}

/// A bot from outside this crate.
pub struct UserBot<B>(pub B);

impl<B: Bot> Bot for UserBot<B> {
    fn wake(&mut self, cx: &mut Context) {
        self.0.wake(cx);
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        self.0.message(cx, message);
    }
}

impl<B: Bot> SessionBot for UserBot<B> {}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Connecting,
    Active,
    /// It sends no more, and waits for its last answers.
    Leaving,
    Closing,
}

/// The group's state that decides how long a leaving client waits.
#[derive(Clone, Copy)]
pub struct GroupActivity {
    pub slowest_answer: Duration,
    /// Answers are outstanding, and the server has sent nothing since they were requested.
    pub is_silent: bool,
    /// When fragments of the group's large messages were last sent or received.
    pub transferred_at: Duration,
}

pub struct Session {
    pub connection: ConnectionId,
    /// Its index among the group's members.
    pub member: usize,
    pub phase: Phase,
    pub bot: Box<dyn SessionBot>,
    pub state: BotState,
    pub ends_at: Duration,
    /// When it began to connect, began to leave, or last got an answer while leaving.
    pub progress_at: Duration,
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
            phase: Phase::Connecting,
            bot,
            state: BotState::default(),
            ends_at: Duration::MAX,
            progress_at: now,
            handshake: Duration::ZERO,
            has_messages: false,
        }
    }

    pub fn outstanding(&self) -> u64 {
        self.state.outstanding().iter().sum::<u64>() + self.bot.outstanding()
    }

    /// Whether to keep waiting for answers. Closing too soon would count a slow answer as lost.
    pub fn is_waiting(&self, now: Duration, activity: GroupActivity) -> bool {
        let [unreliable, reliable] = self.state.outstanding();
        let deadline = if reliable + self.bot.outstanding() > 0 {
            self.progress_at.max(activity.transferred_at.min(self.progress_at + TRANSFER_TIMEOUT))
                + RELIABLE_TIMEOUT
        } else if unreliable == 0 {
            Duration::ZERO
        } else if activity.is_silent {
            self.progress_at + RELIABLE_TIMEOUT
        } else {
            self.progress_at + unreliable_timeout(activity.slowest_answer.max(self.handshake))
        };
        now < deadline
    }

    pub fn add_final_counts(&self, modes: &mut ModeCounts, is_dropped: bool) {
        self.state.add_final_counts(modes, is_dropped);
        self.bot.add_final_counts(modes);
    }
}
