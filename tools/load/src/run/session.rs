//! One connection of one client: its bot, and how long it waits for its last answers.

use std::time::Duration;

use tickwire::{ConnectionId, DisconnectReason, Swarm};

use super::traffic::TransportTotals;
use crate::bot::{BotState, NewClient, SessionBot};
use crate::report::GroupResults;

/// How long a leaving client waits for an unreliable answer, beyond twice the slowest round trip.
const UNRELIABLE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a leaving client waits for a reliable answer. It is also the upper limit for an unreliable
/// one.
const RELIABLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it waits for its operations after Ctrl-C. Otherwise it waits until their timeouts.
const INTERRUPTED_TIMEOUT: Duration = RELIABLE_TIMEOUT;
/// How long the wait can be extended while fragments of large messages are still moving.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);

/// How long an unreliable message may go unanswered before it counts as lost.
pub fn unreliable_timeout(round_trip: Duration) -> Duration {
    (UNRELIABLE_TIMEOUT + 2 * round_trip).min(RELIABLE_TIMEOUT)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Connecting,
    Active,
    /// It sends no more, and waits for its last answers.
    Leaving,
    Closing,
}

/// What decides how long a leaving client waits, beside its own state.
#[derive(Clone, Copy)]
pub struct Patience {
    /// These two are of the client's group.
    pub slowest_answer: Duration,
    pub has_large_messages: bool,
    /// Answers are outstanding, and the server has sent nothing since they were requested.
    pub is_silent: bool,
    pub is_interrupted: bool,
}

pub struct Session {
    pub connection: ConnectionId,
    /// Its indices among the swarm's members and cohorts.
    pub member: usize,
    pub cohort: usize,
    pub client: usize,
    pub phase: Phase,
    pub bot: Box<dyn SessionBot>,
    pub state: BotState,
    pub seed: u64,
    pub ends_at: Duration,
    /// When it was due to connect, began to leave, or last got an answer while leaving.
    pub progress_at: Duration,
    /// How long it took to connect, which is at least a round trip.
    pub handshake: Duration,
    /// The transport's figures when they were last read.
    transport: Box<TransportTotals>,
    /// When fragments of large messages were last sent or received.
    transferred_at: Duration,
}

impl Session {
    pub fn new(
        connection: ConnectionId,
        (member, cohort): (usize, usize),
        client: NewClient,
        bot: Box<dyn SessionBot>,
        due: Duration,
    ) -> Self {
        Self {
            connection,
            member,
            cohort,
            client: client.number,
            phase: Phase::Connecting,
            bot,
            state: BotState::default(),
            seed: client.seed,
            ends_at: Duration::MAX,
            progress_at: due,
            handshake: Duration::ZERO,
            transport: Box::default(),
            transferred_at: Duration::ZERO,
        }
    }

    /// Whether its bot is woken. An operation may need that before it can end.
    pub fn is_awake(&self) -> bool {
        self.phase == Phase::Active || self.phase == Phase::Leaving && self.state.operations.has_counted()
    }

    /// What is new in the transport's figures.
    pub fn read_stats(&mut self, swarm: &Swarm, now: Duration) -> TransportTotals {
        let totals =
            swarm.stats(self.connection).map_or(*self.transport, |stats| TransportTotals::of(&stats));
        let new = totals.since(std::mem::replace(&mut *self.transport, totals));
        if new.traffic.is_uploading() || new.traffic.is_downloading() {
            self.transferred_at = now;
        }
        new
    }

    /// A connection's statistics begin anew with each server.
    pub fn restart_stats(&mut self) {
        *self.transport = TransportTotals::default();
    }

    pub fn outstanding(&self) -> u64 {
        self.state.outstanding().iter().sum::<u64>() + self.bot.outstanding()
    }

    /// Whether to keep waiting for answers. Closing too soon would count a slow answer as lost.
    pub fn is_waiting(&self, now: Duration, patience: Patience) -> bool {
        let [unreliable, reliable] = self.state.outstanding();
        let deadline = if self.state.operations.has_counted() {
            if patience.is_interrupted { self.progress_at + INTERRUPTED_TIMEOUT } else { Duration::MAX }
        } else if reliable + self.bot.outstanding() > 0 {
            let transferred_at =
                if patience.has_large_messages { self.transferred_at } else { Duration::ZERO };
            transferred_at.clamp(self.progress_at, self.progress_at + TRANSFER_TIMEOUT) + RELIABLE_TIMEOUT
        } else if unreliable == 0 {
            Duration::ZERO
        } else if patience.is_silent {
            self.progress_at + RELIABLE_TIMEOUT
        } else {
            self.progress_at + unreliable_timeout(patience.slowest_answer.max(self.handshake))
        };
        now < deadline
    }

    /// Counts what it was still waiting for. `dropped` is why it ended, if the test did not close it.
    pub fn add_final_counts(
        &self,
        results: &mut GroupResults,
        dropped: Option<DisconnectReason>,
        interval: usize,
    ) {
        self.state.add_final_counts(&mut results.modes, dropped.is_some());
        self.bot.add_final_counts(&mut results.modes);
        if self.state.operations.has_counted() {
            let reason = dropped.map_or("interrupted".to_owned(), |reason| format!("disconnected: {reason}"));
            self.state.operations.fail_all(&reason, results, interval);
        }
    }
}
