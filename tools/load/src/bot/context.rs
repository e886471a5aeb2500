//! The [`Context`] through which a bot sends, schedules and counts.

use std::time::Duration;

use tickwire::{ConnectionId, Delivery, Message, Mode, Protocol, SendError, Swarm};

use super::measurement::Measurement;
use super::sequence::{Arrival, SequenceTracker};
use super::state::BotState;
use crate::error::Error;
use crate::report::{Counts, GroupResults, MessageInterval};

/// A bot's access to its connection, its timer and the report's counters. Times count from the start of
/// the first stage.
pub struct Context<'a> {
    pub(crate) swarm: &'a mut Swarm,
    pub(crate) connection: ConnectionId,
    pub(crate) state: &'a mut BotState,
    pub(crate) group: &'a mut GroupResults,
    pub(crate) measurement: &'a mut Measurement,
    /// Where `due` lies in the test's timeline, and in those of the group.
    pub(crate) second: usize,
    pub(crate) interval: usize,
    pub(crate) client: usize,
    pub(crate) seed: u64,
    pub(crate) due: Duration,
    pub(crate) now: Duration,
    pub(crate) end: Duration,
    /// False once the session or the last stage has ended.
    pub(crate) may_send: bool,
    /// Whether the session is over, and only waits for its last answers.
    pub(crate) is_over: bool,
    /// Whether `due` is after the last stage.
    pub(crate) is_after_test: bool,
    /// The client takes no more messages, so a bot that waits for answers must send without them.
    pub(crate) is_deaf: bool,
    /// The generator has fallen behind, so messages are counted as offered but not sent.
    pub(crate) too_late: bool,
}

impl std::fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("client", &self.client).finish_non_exhaustive()
    }
}

impl Context<'_> {
    /// The client's number, which is unique across all generators of the test.
    pub fn client(&self) -> usize {
        self.client
    }

    /// The protocol of the test. A bot's messages are sent unchanged, so on RakNet the bot chooses the
    /// first byte: see [`protocols::prefix`](crate::protocols::prefix).
    pub fn protocol(&self) -> Protocol {
        self.swarm.protocol()
    }

    /// A number from 0 to 1, evenly distributed over the clients, for staggering their schedules.
    pub fn phase(&self) -> f64 {
        // The numbers of misbehaving clients follow those of the healthy ones.
        (self.client % self.measurement.clients) as f64 / self.measurement.clients as f64
    }

    /// A seed for the bot's random numbers. It differs for each connection, and follows from the
    /// [test's](crate::LoadTest::seed).
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// When this call should have happened: the time asked for, or when the message arrived.
    /// Schedule from it and time answers from it, so that a delay in the generator or in the
    /// server shows in the latency.
    pub fn due(&self) -> Duration {
        self.due
    }

    /// Whether [`due`](Self::due) is within the session and the test's stages. After them, answers are
    /// still received for a while.
    pub fn is_measuring(&self) -> bool {
        self.due < self.end
    }

    /// Whether the bot should begin anything new. A message can be due in a session that has ended since.
    pub(crate) fn is_playing(&self) -> bool {
        self.is_measuring() && !self.is_over
    }

    /// Schedules a call of [`Bot::wake`](crate::Bot::wake), replacing any that was scheduled before.
    pub fn wake_at(&mut self, time: Duration) {
        self.state.wake_at = Some(time);
    }

    /// Sends a message, and returns whether the connection accepted it. A refused message counts as
    /// offered but not as sent. One that is due after the last stage counts as neither.
    pub fn send(&mut self, delivery: impl Into<Delivery>, bytes: &[u8]) -> bool {
        let delivery = delivery.into();
        self.offer(delivery.mode());
        self.try_send(delivery, bytes).is_ok()
    }

    /// As [`send`](Self::send), for a message that should get one answer in the same mode.
    pub fn request(&mut self, delivery: impl Into<Delivery>, bytes: &[u8]) -> bool {
        let delivery = delivery.into();
        let is_sent = self.send(delivery, bytes);
        if is_sent {
            self.expect(delivery.mode());
        }
        is_sent
    }

    pub(crate) fn offer(&mut self, mode: Mode) {
        let count = u64::from(!self.is_after_test);
        self.counts(mode).offered += count;
        self.intervals().into_iter().for_each(|interval| interval.offered += count);
    }

    pub(crate) fn try_send(&mut self, delivery: Delivery, bytes: &[u8]) -> Result<(), SendError> {
        if self.too_late {
            return Err(SendError::Full);
        }
        self.swarm.send(self.connection, delivery, bytes).inspect_err(|&error| self.note_refusal(error))?;
        let count = u64::from(!self.is_after_test);
        self.counts(delivery.mode()).sent += count;
        self.intervals().into_iter().for_each(|interval| interval.sent += count);
        Ok(())
    }

    /// Keeps the first reason that waiting will not mend.
    fn note_refusal(&mut self, error: SendError) {
        if !matches!(error, SendError::Full | SendError::NotConnected) {
            self.group.refusal.get_or_insert_with(|| error.to_string());
        }
    }

    /// Records that one more message should arrive. Each one that this client expects in a mode and
    /// never [counts](Self::count) is reported as lost.
    pub fn expect(&mut self, mode: Mode) {
        self.count_expected(mode);
        self.state.outstanding[mode as usize] += 1;
    }

    pub(crate) fn count_expected(&mut self, mode: Mode) {
        self.counts(mode).expected += 1;
        self.await_answer(mode);
    }

    /// From now on, silence from the server may be a stall.
    pub(crate) fn await_answer(&mut self, mode: Mode) {
        self.measurement.stalls[self.group.server].on_expected(self.now, mode);
    }

    /// Counts an expected message as received, and returns whether it is new. Pass its sequence number
    /// within its mode and channel, counted from 0, to detect duplicated, misordered and superseded
    /// messages too.
    pub fn count(&mut self, message: &Message, number: Option<u32>) -> bool {
        let mode = message.mode();
        if let Some(number) = number {
            let skipped = number.saturating_sub(self.sequence_tracker(message).next());
            if !self.check_number(message, number) {
                return false;
            } else if mode == Mode::ReliableSequenced {
                let outstanding = &mut self.state.outstanding[mode as usize];
                let superseded = i64::from(skipped).min(*outstanding - 1).max(0);
                *outstanding -= superseded;
                self.counts(mode).superseded += superseded.unsigned_abs();
            }
        }
        self.count_received(message);
        self.state.outstanding[mode as usize] -= 1;
        true
    }

    /// Counts a message that nothing has [expected](Self::expect), so that it hides no loss.
    pub fn count_unsolicited(&mut self, message: &Message) {
        self.counts(message.mode()).unsolicited += 1;
        self.count_received(message);
    }

    pub(crate) fn count_received(&mut self, message: &Message) {
        self.count_received_in(message.mode(), message);
    }

    /// One message has answered this many requests.
    pub(crate) fn count_acknowledged(&mut self, mode: Mode, requests: u32, message: &Message) {
        let bytes = self.counts(mode).received_bytes + message.bytes().len() as u64;
        (0..requests).for_each(|_| self.count_received_in(mode, message));
        self.counts(mode).received_bytes = bytes;
        self.state.outstanding[mode as usize] -= i64::from(requests);
    }

    fn count_received_in(&mut self, mode: Mode, message: &Message) {
        let is_late = self.is_after_test;
        let counts = self.counts(mode);
        counts.received += 1;
        counts.received_bytes += message.bytes().len() as u64;
        counts.late += u64::from(is_late);
        self.intervals().into_iter().for_each(|interval| interval.received += u64::from(!is_late));
    }

    /// Counts the message if it is duplicated or misordered, and returns whether its number is new.
    pub(crate) fn check_number(&mut self, message: &Message, number: u32) -> bool {
        let arrival = self.sequence_tracker(message).record(number, message.mode());
        let counts = self.counts(message.mode());
        counts.duplicated += u64::from(arrival == Arrival::Duplicate);
        counts.misordered += u64::from(arrival == Arrival::Misordered);
        arrival != Arrival::Duplicate
    }

    fn sequence_tracker(&mut self, message: &Message) -> &mut SequenceTracker {
        let (key, trackers) = ((message.mode(), message.channel()), &mut self.state.trackers);
        let index = trackers.iter().position(|(known, _)| *known == key).unwrap_or(trackers.len());
        if index == trackers.len() {
            trackers.push((key, SequenceTracker::default()));
        }
        &mut trackers[index].1
    }

    /// Counts a message as damaged.
    pub fn corrupt(&mut self, message: &Message) {
        self.counts(message.mode()).corrupt += 1;
    }

    /// Records the latency of something that was due at `asked_at` and is answered now.
    pub fn answered(&mut self, asked_at: Duration) {
        self.record_round_trip(self.due.saturating_sub(asked_at));
    }

    pub(crate) fn record_round_trip(&mut self, latency: Duration) {
        self.group.latency.record(latency);
        self.intervals().into_iter().for_each(|interval| interval.latency.record(latency));
    }

    /// Counts a reply that an operation waited for. It may come in any mode, so it counts in that of the
    /// request, as a lost one must.
    pub(crate) fn count_reply(&mut self, mode: Mode, message: &Message) {
        self.counts(mode).expected += 1;
        self.count_received_in(mode, message);
    }

    /// Counts a reply that did not come before its operation's timeout.
    pub(crate) fn count_lost_reply(&mut self, mode: Mode) {
        let counts = self.counts(mode);
        (counts.expected, counts.lost) = (counts.expected + 1, counts.lost + 1);
    }

    /// Ends the session. The client connects again if the stage still wants it.
    pub fn leave(&mut self) {
        self.state.leaving = true;
    }

    /// Ends the test, because the bot has asked for something that cannot be.
    pub(crate) fn abort(&mut self, error: Error) {
        self.measurement.error.get_or_insert(error);
    }

    fn intervals(&mut self) -> [&mut MessageInterval; 2] {
        [self.measurement.timeline.at(self.second), self.group.timeline.at(self.interval)]
    }

    fn counts(&mut self, mode: Mode) -> &mut Counts {
        self.group.modes.of(mode)
    }
}
