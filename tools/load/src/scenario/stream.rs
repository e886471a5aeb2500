//! One client's progress on one stream.

use std::collections::VecDeque;
use std::time::Duration;

use tickwire::{Message, Mode};

use super::journey::{Content, Pacing, Reply, StreamSpec};
use super::script::Script;
use super::steps::RETRY_DELAY;
use super::template::Values;
use crate::bot::{Context, Operation};
use crate::run::unreliable_timeout;

/// How often a deaf client sends a whole window, since no answer paces it.
const DEAF_INTERVAL: Duration = Duration::from_millis(10);
/// How soon a deaf client tries again when its connection is full. It usually stays full.
const DEAF_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A stream of a script, and what the client fills its messages with.
pub struct Source<'a> {
    pub script: &'a Script,
    pub index: usize,
    pub values: &'a mut Values,
}

impl<'a> Source<'a> {
    fn spec(&self) -> &'a StreamSpec {
        &self.script.journey.streams[self.index]
    }
}

#[derive(Clone, Default)]
pub struct Stream {
    pub started_at: Option<Duration>,
    /// How many messages were offered, and how many of those were sent.
    pub offered: u32,
    sent: u32,
    /// How many echoes were answered or given up as lost, and when that number last grew.
    resolved: u32,
    resolved_at: Duration,
    /// When a deaf client sends its next window.
    next_window_at: Duration,
    /// The open operations, each with its message's number, in the order of both.
    pending: VecDeque<(u32, Operation)>,
}

impl Stream {
    /// Sends what is due, and returns when more is.
    pub fn run(&mut self, cx: &mut Context, source: &mut Source) -> Option<Duration> {
        let origin = self.started_at?;
        match source.spec().pacing {
            Pacing::Rate(rate) => self.send_due(cx, source, rate, origin),
            Pacing::Window(window) if cx.is_deaf => Some(self.send_window(cx, source, window)),
            Pacing::Window(window) => self.fill_window(cx, source, window),
        }
    }

    fn send(&mut self, cx: &mut Context, source: &mut Source, due: Duration) -> bool {
        let (script, spec) = (source.script, source.spec());
        let (delivery, mode) = (spec.way.delivery, spec.way.delivery.mode());
        let outcome = match (&spec.content, &script.payloads[source.index]) {
            (Content::Template(template), _) => script.send(cx, delivery, template, source.values, self.sent),
            (_, Some(payloads)) => {
                cx.try_send(delivery, payloads.borrow_mut().compose(cx.client(), self.sent, due))
            }
            (_, None) => return false,
        };
        // A window tries a refused message again, so that one has not failed.
        let is_over = outcome.is_ok() || matches!(spec.pacing, Pacing::Rate(_));
        if let Some((name, timeout)) = spec.operation.as_ref().filter(|_| is_over && !cx.is_deaf) {
            let operation = cx.start_at(due, name, *timeout, spec.is_unreliable());
            match outcome {
                Ok(()) => self.pending.push_back((self.sent, operation)),
                Err(error) => cx.fail(operation, &format!("not sent: {error}")),
            }
        }
        match spec.reply {
            _ if outcome.is_err() => return false,
            Reply::Echo => cx.expect(mode),
            Reply::Each(_) | Reply::Latest(_) => cx.await_answer(mode),
            Reply::World | Reply::None => {}
        }
        self.sent += 1;
        true
    }

    /// Sends the messages that are due at this rate, and returns when the next one is.
    fn send_due(
        &mut self,
        cx: &mut Context,
        source: &mut Source,
        rate: f64,
        origin: Duration,
    ) -> Option<Duration> {
        let count = source.spec().count.filter(|_| !cx.is_deaf);
        while count != Some(self.offered) {
            let due = origin + Duration::from_secs_f64((f64::from(self.offered) + cx.phase()) / rate);
            if due > cx.due() {
                return Some(due);
            }
            cx.offer(source.spec().way.delivery.mode());
            self.send(cx, source, due);
            self.offered += 1;
        }
        None
    }

    /// Sends until `window` messages are unanswered. Returns when to try again if no answer comes.
    fn fill_window(&mut self, cx: &mut Context, source: &mut Source, window: u32) -> Option<Duration> {
        let (spec, now) = (source.spec(), cx.now);
        let (mode, is_echo) = (spec.way.delivery.mode(), matches!(spec.reply, Reply::Echo));
        let timeout = (is_echo && !mode.is_reliable()).then(|| unreliable_timeout(cx.group.latency.max()));
        if timeout.is_some_and(|timeout| now >= self.resolved_at + timeout) {
            (self.resolved, self.resolved_at) = (self.sent, now);
        }
        let unanswered = |own: &Self| {
            if is_echo { own.sent.saturating_sub(own.resolved) } else { own.pending.len() as u32 }
        };
        while cx.may_send && unanswered(self) < window && spec.count != Some(self.sent) {
            if !self.send(cx, source, now) {
                return Some(now + RETRY_DELAY);
            }
            cx.offer(mode);
            self.offered += 1;
        }
        timeout.map(|timeout| self.resolved_at + timeout)
    }

    /// Sends a deaf client's next window if it is due, and returns when the one after it is.
    fn send_window(&mut self, cx: &mut Context, source: &mut Source, window: u32) -> Duration {
        let now = cx.now;
        if now >= self.next_window_at {
            let has_room = (0..window).all(|_| self.send(cx, source, now));
            self.next_window_at = now + if has_room { DEAF_INTERVAL } else { DEAF_RETRY_DELAY };
        }
        self.next_window_at
    }

    /// Checks, counts and times a message that came in the mode and on the channel of an echoed stream.
    pub fn on_echo(&mut self, cx: &mut Context, source: &Source, message: &Message) {
        let payloads = source.script.payloads[source.index].as_ref();
        let header =
            payloads.and_then(|payloads| payloads.borrow().verify(cx.client(), source.script.body(message)));
        let Some(header) = header.filter(|header| header.number < self.sent) else {
            return cx.corrupt(message);
        };
        if !cx.count(message, Some(header.number)) {
            return;
        }
        cx.answered(header.due(cx.due()));
        if let Ok(index) = self.pending.binary_search_by_key(&header.number, |pending| pending.0) {
            self.end(cx, index);
        }
        // `Reliable` answers come in any order. In the other modes, an answer means that no earlier one
        // is worth waiting for.
        let is_unordered = message.mode() == Mode::Reliable;
        self.resolved = if is_unordered { self.resolved + 1 } else { self.resolved.max(header.number + 1) };
        self.resolved_at = cx.now;
    }

    /// Ends a pending operation well, unless it is late. Then its timeout ends it.
    fn end(&mut self, cx: &mut Context, index: usize) -> Option<Duration> {
        cx.end(self.pending[index].1).inspect(|_| _ = self.pending.remove(index))
    }

    /// Returns whether the message is a reply that the stream is waiting for.
    pub fn on_reply(&mut self, cx: &mut Context, source: &mut Source, message: &Message) -> bool {
        let (Reply::Each(pattern) | Reply::Latest(pattern)) = &source.spec().reply else { return false };
        let body = source.script.body(message);
        let Some(found) = pattern.matches(body, source.values) else { return false };
        // A short counter wraps, and then the newest message with those digits is the likeliest.
        let answered = match found.counter {
            Some(digits) => self.pending.iter().rposition(|&(number, _)| digits.are_of(number.into())),
            None => self.pending.front().map(|_| 0),
        };
        let Some(answered) = answered else { return false };
        let first = if matches!(source.spec().reply, Reply::Latest(_)) { 0 } else { answered };
        let ended = (first..=answered)
            .rev()
            .filter_map(|index| self.end(cx, index).map(|latency| cx.record_round_trip(latency)));
        let is_in_time = ended.count() > 0;
        if is_in_time {
            source.values.save(&found, body);
            cx.count_reply(source.spec().way.delivery.mode(), message);
        }
        is_in_time
    }

    /// Returns whether it is one of the stream's operations.
    pub fn on_timeout(&mut self, cx: &mut Context, spec: &StreamSpec, expired: Operation) -> bool {
        let Ok(index) = self.pending.binary_search_by_key(&expired, |pending| pending.1) else {
            return false;
        };
        self.pending.remove(index);
        // A missing echo is counted when its session ends, since it may yet come.
        if !matches!(spec.reply, Reply::Echo) {
            cx.count_lost_reply(spec.way.delivery.mode());
        }
        true
    }
}
