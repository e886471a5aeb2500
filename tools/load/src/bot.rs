//! What one simulated client does, and the means that it has.

use std::time::Duration;

use tickwire::{ConnectionId, Delivery, Message, Mode, Protocol, SendError, Swarm};

use crate::ledger::{Arrival, Ledger};
use crate::report::{Counts, GroupResults, Second};
use crate::session::Notes;
use crate::stall::StallDetector;

/// One client of a load test. Each connection gets a new one.
pub trait Bot {
    /// Called once the client is connected and the test has begun, and then at each time that it
    /// asks for with [`Context::wake_at`].
    fn wake(&mut self, cx: &mut Context);

    /// A message has come from the server. By default it is only counted.
    fn message(&mut self, cx: &mut Context, message: &Message) {
        cx.count(message, None);
    }
}

/// A bot's connection, its alarm clock and its part of the report. Times count from the test's start.
pub struct Context<'a> {
    pub(crate) swarm: &'a mut Swarm,
    pub(crate) connection: ConnectionId,
    pub(crate) notes: &'a mut Notes,
    pub(crate) group: &'a mut GroupResults,
    pub(crate) second: &'a mut Second,
    pub(crate) stalls: &'a mut StallDetector,
    pub(crate) client: usize,
    pub(crate) clients: usize,
    pub(crate) due: Duration,
    pub(crate) now: Duration,
    pub(crate) end: Duration,
    /// Whether the session is still on.
    pub(crate) may_send: bool,
    /// Whether the bot will be woken no more.
    pub(crate) is_over: bool,
    /// Whether `due` is after the last stage.
    pub(crate) is_after_test: bool,
    /// The generator fell behind, and is only finding out what it should have sent.
    pub(crate) too_late: bool,
}

impl std::fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("client", &self.client).finish_non_exhaustive()
    }
}

impl Context<'_> {
    /// The client's number, which no other has, in this generator or another.
    pub fn client(&self) -> usize {
        self.client
    }

    /// The protocol that the test speaks. What a bot sends goes untouched, so on RakNet it chooses the first byte.
    pub fn protocol(&self) -> Protocol {
        self.swarm.protocol()
    }

    /// A number from 0 to 1 that is evenly spread over the clients, for staggering their schedules.
    pub fn phase(&self) -> f64 {
        self.client as f64 / self.clients as f64
    }

    /// When this call should have happened: the time asked for, or when the message arrived.
    /// Schedule from it and time answers from it, so that a delay in the generator or in the
    /// server shows in the latency.
    pub fn due(&self) -> Duration {
        self.due
    }

    /// Whether that is within the session and the test's stages. After them, answers are still taken for a while.
    pub fn is_measuring(&self) -> bool {
        self.due < self.end
    }

    /// Asks for a call of [`Bot::wake`], in place of any that was asked for before.
    pub fn wake_at(&mut self, time: Duration) {
        self.notes.wake_at = Some(time);
    }

    /// Sends a message, and returns whether the connection took it. One that it did not take
    /// counts as offered and not achieved.
    pub fn send(&mut self, delivery: impl Into<Delivery>, bytes: &[u8]) -> bool {
        let delivery = delivery.into();
        self.offer(delivery.mode());
        self.try_send(delivery, bytes).is_ok()
    }

    /// As [`send`](Self::send), for a message that should get one answer in the same mode.
    pub fn request(&mut self, delivery: impl Into<Delivery>, bytes: &[u8]) -> bool {
        let delivery = delivery.into();
        self.send(delivery, bytes).then(|| self.expect(delivery.mode())).is_some()
    }

    pub(crate) fn offer(&mut self, mode: Mode) {
        self.counts(mode).offered += 1;
        self.second.offered += 1;
    }

    pub(crate) fn try_send(&mut self, delivery: Delivery, bytes: &[u8]) -> Result<(), SendError> {
        if self.too_late {
            return Err(SendError::Full);
        }
        self.swarm.send(self.connection, delivery, bytes)?;
        self.counts(delivery.mode()).sent += 1;
        self.second.sent += 1;
        Ok(())
    }

    /// Notes that one more message should come. What this client expects in a mode and never counts is lost.
    pub fn expect(&mut self, mode: Mode) {
        self.count_expected(mode);
        self.notes.owed[mode as usize] += 1;
    }

    pub(crate) fn count_expected(&mut self, mode: Mode) {
        self.counts(mode).expected += 1;
        self.stalls.on_expected(self.now, mode);
    }

    /// Counts an expected message as received, and returns whether it is new. With its number in its mode
    /// and channel, counted from 0, duplicates, disorder and superseded messages are found too.
    pub fn count(&mut self, message: &Message, number: Option<u32>) -> bool {
        let mode = message.mode();
        if let Some(number) = number {
            let passed_over = number.saturating_sub(self.ledger(message).next());
            if !self.check_number(message, number) {
                return false;
            } else if mode == Mode::ReliableSequenced {
                let owed = &mut self.notes.owed[mode as usize];
                let superseded = i64::from(passed_over).min(*owed - 1).max(0);
                *owed -= superseded;
                self.counts(mode).superseded += superseded.unsigned_abs();
            }
        }
        self.count_received(message);
        self.notes.owed[mode as usize] -= 1;
        true
    }

    /// Counts a message that nothing has [expected](Self::expect), so that it hides no loss.
    pub fn count_unsolicited(&mut self, message: &Message) {
        self.counts(message.mode()).unsolicited += 1;
        self.count_received(message);
    }

    pub(crate) fn count_received(&mut self, message: &Message) {
        let is_late = self.is_after_test;
        let counts = self.counts(message.mode());
        counts.received += 1;
        counts.received_bytes += message.bytes().len() as u64;
        counts.late += u64::from(is_late);
        self.second.received += u64::from(!is_late);
    }

    /// Counts a duplicate or disorder, and returns whether the number is new.
    pub(crate) fn check_number(&mut self, message: &Message, number: u32) -> bool {
        let arrival = self.ledger(message).record(number, message.mode());
        let counts = self.counts(message.mode());
        counts.duplicated += u64::from(arrival == Arrival::Duplicate);
        counts.misordered += u64::from(arrival == Arrival::Misordered);
        arrival != Arrival::Duplicate
    }

    fn ledger(&mut self, message: &Message) -> &mut Ledger {
        let (stream, ledgers) = ((message.mode(), message.channel()), &mut self.notes.ledgers);
        let place = ledgers.iter().position(|(known, _)| *known == stream).unwrap_or(ledgers.len());
        if place == ledgers.len() {
            ledgers.push((stream, Ledger::default()));
        }
        &mut ledgers[place].1
    }

    /// Counts a message as damaged.
    pub fn corrupt(&mut self, message: &Message) {
        self.counts(message.mode()).corrupt += 1;
    }

    /// Records the latency of something that was due at `asked_at` and is answered now.
    pub fn answered(&mut self, asked_at: Duration) {
        let latency = self.due.saturating_sub(asked_at);
        self.group.latency.record(latency);
        self.second.latency.record(latency);
    }

    /// Ends the session. The client connects again if the stage still wants it.
    pub fn leave(&mut self) {
        self.notes.leaving = true;
    }

    fn counts(&mut self, mode: Mode) -> &mut Counts {
        self.group.modes.of(mode)
    }
}
