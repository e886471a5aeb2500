//! One client's way through the steps of its journey.

use std::time::Duration;

use tickwire::{Message, SendError};

use super::journey::{Instruction, OnFailure, Wait, Way};
use super::script::Script;
use super::template::{Match, Pattern, Template, Values};
use crate::bot::{Context, Operation};
use crate::error::invalid;

/// How soon to try again when the connection is full.
pub const RETRY_DELAY: Duration = Duration::from_millis(2);
/// How long a client that leaves after a failure waits first, so that a quick refusal starts no flood.
const LEAVE_DELAY: Duration = Duration::from_secs(1);
/// The most instructions in one call, so that a loop that never waits leaves time for the other bots.
const MAX_INSTRUCTIONS: usize = 1000;

#[derive(Clone, Copy, Default)]
enum State {
    /// The instruction has not begun.
    #[default]
    Ready,
    /// The next one begins at this time.
    Paused(Duration),
    /// The exchange has begun. It has an operation if it waits for a reply, and its message may still be unsent.
    Exchanging {
        operation: Option<Operation>,
        retry_at: Option<Duration>,
    },
    LeavingAt(Duration),
    Stopped,
}

/// What one instruction keeps.
#[derive(Clone, Copy, Default)]
struct Tally {
    /// The replies that have matched, or the rounds of a loop.
    count: u32,
    bytes: usize,
}

#[derive(Default)]
pub struct Steps {
    position: usize,
    state: State,
    /// By instruction.
    tallies: Vec<Tally>,
    /// How many messages the steps have sent.
    sent: u32,
    /// The instructions whose operations have succeeded since the bot last looked.
    pub succeeded: Vec<usize>,
}

impl Steps {
    pub fn new(script: &Script) -> Self {
        Self { tallies: vec![Tally::default(); script.journey.steps.len()], ..Self::default() }
    }

    /// Runs what is due, and returns when more is.
    pub fn run(&mut self, cx: &mut Context, script: &Script, values: &mut Values) -> Option<Duration> {
        for _ in 0..MAX_INSTRUCTIONS {
            match self.state {
                State::Paused(time)
                | State::LeavingAt(time)
                | State::Exchanging { retry_at: Some(time), .. }
                    if time > cx.due() =>
                {
                    return Some(time);
                }
                State::Ready | State::Paused(_) if cx.is_playing() => {
                    self.begin(cx, script.journey.steps.get(self.position)?, values)
                }
                State::Exchanging { operation, retry_at: Some(_) } => {
                    self.send(cx, script, values, operation)
                }
                State::LeavingAt(_) => self.leave(cx),
                _ => return None,
            }
        }
        Some(cx.now.max(cx.due()) + RETRY_DELAY)
    }

    fn go_to(&mut self, position: usize, state: State) {
        (self.position, self.state) = (position, state);
    }

    fn leave(&mut self, cx: &mut Context) {
        cx.leave();
        self.state = State::Stopped;
    }

    fn begin(&mut self, cx: &mut Context, instruction: &Instruction, values: &mut Values) {
        let tally = &mut self.tallies[self.position];
        match *instruction {
            Instruction::Exchange { ref wait, .. } => {
                let operation = wait.as_ref().map(|wait| cx.start(&wait.name, wait.timeout));
                self.state = State::Exchanging { operation, retry_at: Some(cx.due()) };
            }
            Instruction::Think(ref range) => {
                let pause = *range.start() + (*range.end() - *range.start()).mul_f64(values.rng.f64());
                self.go_to(self.position + 1, State::Paused(cx.due() + pause));
            }
            Instruction::Repeat { start, times } => {
                tally.count = times.map_or(1, |times| (tally.count + 1) % times);
                let next = if tally.count == 0 { self.position + 1 } else { start };
                self.go_to(next, State::Ready);
            }
            Instruction::Leave => self.leave(cx),
        }
    }

    fn exchange<'a>(&self, script: &'a Script) -> Option<(&'a Way, Option<&'a Template>, Option<&'a Wait>)> {
        let Instruction::Exchange { way, send, wait } = script.journey.steps.get(self.position)? else {
            return None;
        };
        Some((way, send.as_ref(), wait.as_ref()))
    }

    /// Sends the exchange's message, if it has one.
    fn send(&mut self, cx: &mut Context, script: &Script, values: &mut Values, operation: Option<Operation>) {
        let Some((way, send, wait)) = self.exchange(script) else { return self.state = State::Stopped };
        if let Some(template) = send {
            match script.send(cx, way.delivery, template, values, self.sent) {
                Err(SendError::Full) => {
                    let retry_at = Some(cx.now.max(cx.due()) + RETRY_DELAY);
                    return self.state = State::Exchanging { operation, retry_at };
                }
                // Its end follows, and fails the operation.
                Err(SendError::NotConnected) => return self.state = State::Stopped,
                Err(error) => {
                    cx.abort(invalid(format_args!("a step's message cannot be sent: {error}")));
                    return self.state = State::Stopped;
                }
                Ok(()) => self.sent = self.sent.wrapping_add(1),
            }
            cx.offer(way.delivery.mode());
        }
        self.state = State::Exchanging { operation, retry_at: None };
        match operation.zip(wait) {
            Some((operation, wait)) => drop(self.end_if_answered(cx, operation, wait)),
            None => self.go_to(self.position + 1, State::Ready),
        }
    }

    /// Returns the operation's latency, if it has now succeeded.
    fn end_if_answered(&mut self, cx: &mut Context, operation: Operation, wait: &Wait) -> Option<Duration> {
        let latency = self.tallies[self.position].satisfies(wait).then(|| cx.end(operation))??;
        self.tallies[self.position] = Tally::default();
        self.succeeded.push(self.position);
        self.go_to(self.position + 1, State::Ready);
        Some(latency)
    }

    fn after_failure(&mut self, cx: &Context, wait: &Wait) {
        self.tallies[self.position] = Tally::default();
        match wait.on_failure {
            OnFailure::Stop => self.state = State::Stopped,
            OnFailure::Continue => self.go_to(self.position + 1, State::Ready),
            OnFailure::Leave => self.state = State::LeavingAt(cx.due() + LEAVE_DELAY),
        }
    }

    /// In a step's pattern, the counter is that of the last message that the steps have sent.
    fn matches(&self, pattern: &Pattern, body: &[u8], values: &Values) -> Option<Match> {
        let is_last = |found: &Match| {
            found.counter.is_none_or(|digits| digits.are_of(self.sent.wrapping_sub(1).into()))
        };
        pattern.matches(body, values).filter(is_last)
    }

    fn take_reply(&mut self, position: usize, wait: &Wait, body: &[u8], values: &mut Values) -> bool {
        let Some(found) = self.matches(&wait.expect, body, values) else { return false };
        values.save(&found, body);
        let tally = &mut self.tallies[position];
        (tally.count, tally.bytes) = (tally.count.saturating_add(1), tally.bytes.saturating_add(body.len()));
        true
    }

    /// Returns whether the message is an answer to the step that is waiting.
    pub fn on_message(
        &mut self,
        cx: &mut Context,
        script: &Script,
        values: &mut Values,
        message: &Message,
    ) -> bool {
        let (State::Exchanging { operation: Some(operation), retry_at: None }, Some((way, send, Some(wait)))) =
            (self.state, self.exchange(script))
        else {
            return false;
        };
        let body = script.body(message);
        // A refusal is often the same message as the answer, with another status in it.
        if let Some((_, text)) =
            wait.reject.iter().find(|(pattern, _)| self.matches(pattern, body, values).is_some())
        {
            cx.fail(operation, text);
            self.after_failure(cx, wait);
        } else if !self.take_reply(self.position, wait, body, values) {
            return false;
        } else if let Some(latency) =
            self.end_if_answered(cx, operation, wait).filter(|_| send.is_some() && wait.replies == 1)
        {
            cx.record_round_trip(latency);
        }
        cx.count_reply(way.delivery.mode(), message);
        true
    }

    /// Whether the client may yet come to this instruction, going on or round a loop.
    fn is_ahead(&self, script: &Script, position: usize) -> bool {
        let leads_back =
            |step: &Instruction| matches!(*step, Instruction::Repeat { start, .. } if start <= position);
        position >= self.position || script.journey.steps.iter().skip(self.position).any(leads_back)
    }

    /// A step that only waits cannot tell when the server will speak, so it keeps what comes before its turn.
    pub fn keep_for_later(&mut self, script: &Script, values: &mut Values, message: &Message) {
        for (position, step) in script.journey.steps.iter().enumerate() {
            if let Instruction::Exchange { send: None, wait: Some(wait), .. } = step
                && !self.tallies[position].satisfies(wait)
                && self.is_ahead(script, position)
                && self.take_reply(position, wait, script.body(message), values)
            {
                return;
            }
        }
    }

    /// Returns whether it is the operation of the step that is waiting.
    pub fn on_timeout(&mut self, cx: &mut Context, script: &Script, expired: Operation) -> bool {
        let (State::Exchanging { operation, retry_at }, Some((way, _, Some(wait)))) =
            (self.state, self.exchange(script))
        else {
            return false;
        };
        if operation == Some(expired) {
            if retry_at.is_some() {
                cx.offer(way.delivery.mode())
            } else {
                cx.count_lost_reply(way.delivery.mode())
            }
            self.after_failure(cx, wait);
        }
        operation == Some(expired)
    }
}

impl Tally {
    fn satisfies(self, wait: &Wait) -> bool {
        self.count >= wait.replies && self.bytes >= wait.bytes
    }
}
