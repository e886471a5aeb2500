//! The player of the `zone` scenario. An input counts as answered when the server says that it has got that far.

use std::collections::VecDeque;
use std::time::Duration;

use tickwire::replication::{CHANNEL, Error, Replica};
use tickwire::{Event, Message, Redirect, bits};

use super::{INPUT_MODE, Input, schema};
use crate::bot::{Bot, Context};
use crate::error::invalid;
use crate::world::TICK;

/// An input that has waited behind this many others gives no round trip.
const MAX_TIMED: usize = 1024;

/// The bot of the `zone` scenario. It wanders, and keeps a replica.
pub struct ZoneBot {
    replica: Replica,
    has_begun: bool,
    /// The last that was sent, and the number of the last that was answered.
    input: Input,
    answered: u32,
    /// When each of the newest inputs was due.
    due_times: VecDeque<Duration>,
    /// What was wrong with a message before the test began.
    early_error: Option<Error>,
}

impl Default for ZoneBot {
    fn default() -> Self {
        let (has_begun, input, answered, due_times, early_error) = Default::default();
        Self {
            replica: Replica::new(schema().unwrap_or_default()),
            has_begun,
            input,
            answered,
            due_times,
            early_error,
        }
    }
}

impl ZoneBot {
    fn on_answer(&mut self, cx: &mut Context, message: &Message) {
        let Some(number) =
            self.replica.last_input().filter(|&number| number > self.answered && number <= self.input.number)
        else {
            return;
        };
        cx.count_acknowledged(INPUT_MODE, number - std::mem::replace(&mut self.answered, number), message);
        let timed = self.due_times.len().saturating_sub((self.input.number - number) as usize);
        self.due_times.drain(..timed).for_each(|due| cx.answered(due));
    }
}

impl Bot for ZoneBot {
    fn wake(&mut self, cx: &mut Context) {
        if let Some(error) = self.early_error.take() {
            return cx.abort(invalid(error));
        } else if !std::mem::replace(&mut self.has_begun, true) {
            return cx.wake_at(cx.due() + TICK.mul_f64(cx.phase()));
        }
        let (mut input, mut bytes) = (self.input.next_at_random(cx.seed()), [0; 8]);
        if cx.is_playing()
            && bits::write(&mut input, &mut bytes).is_ok_and(|len| cx.request(INPUT_MODE, &bytes[..len]))
        {
            self.input = input;
            self.due_times.drain(..self.due_times.len().saturating_sub(MAX_TIMED));
            self.due_times.push_back(cx.due());
            cx.group.entities.on_view(self.replica.in_view());
        }
        cx.wake_at(cx.due() + TICK);
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        let before = self.replica.totals();
        match self.replica.on_event(&Event::Message(*message)) {
            _ if message.channel() != CHANNEL => cx.count_unsolicited(message),
            Err(Error::Malformed | Error::OutOfOrder) => cx.corrupt(message),
            Err(error) => cx.abort(invalid(error)),
            Ok(_) if cx.is_measuring() => cx.group.entities.on_update(before, self.replica.totals()),
            Ok(_) => {}
        }
        self.on_answer(cx, message);
    }

    fn early_message(&mut self, message: &Message) {
        let error = self.replica.on_event(&Event::Message(*message)).err();
        self.early_error = self.early_error.take().or(error);
    }

    fn redirected(&mut self, _: &mut Context, redirect: &Redirect) {
        // This only empties it.
        let _ = self.replica.on_event(&Event::Redirected(*redirect));
    }
}
