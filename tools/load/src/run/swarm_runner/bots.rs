//! Calls a swarm's bots: at their times, for their messages, and when their operations time out.

use std::time::Duration;

use tickwire::{Message, Redirect};

use super::SwarmRunner;
use crate::bot::Measurement;
use crate::bot::{Context, SessionBot};
use crate::run::session::Phase;

/// The most timers that are run between two polls.
const MAX_TIMERS_PER_POLL: usize = 10_000;

/// When a call of a bot was due, when it is made, and whether that is too late for it to send.
#[derive(Clone, Copy)]
struct Call {
    due: Duration,
    now: Duration,
    too_late: bool,
}

impl SwarmRunner {
    /// Starts the bots of the clients that connected before the first stage.
    pub fn start_bots(&mut self) {
        (0..self.sessions.len()).for_each(|index| self.start_bot(index, Duration::ZERO));
    }

    pub(super) fn start_bot(&mut self, index: usize, now: Duration) {
        let Some(session) = self.sessions[index].as_mut().filter(|session| session.phase == Phase::Active)
        else {
            return;
        };
        let end = self.cohorts[session.cohort].group.session.map(|length| now + length);
        (session.ends_at, session.state.wake_at) = (end.unwrap_or(Duration::MAX), Some(now));
        [now].into_iter().chain(end).for_each(|time| self.timers.set(time, index));
    }

    /// From now on the bots get no messages. Each client keeps its connection, and does not reconnect
    /// after a drop.
    pub fn stop_taking_messages(&mut self) {
        let now = self.now();
        self.takes_messages = false;
        self.cohorts.iter_mut().for_each(|cohort| cohort.group.session = None);
        for index in 0..self.sessions.len() {
            let Some(session) = &mut self.sessions[index] else { continue };
            let was_leaving = session.phase == Phase::Leaving;
            if was_leaving {
                session.phase = Phase::Active;
            }
            (session.ends_at, session.state.leaving) = (Duration::MAX, false);
            if was_leaving || session.bot.is_paced_by_answers() {
                self.start_bot(index, now);
            }
        }
    }

    /// Runs some of the timers that were due by `until`, and sends what the bots have written.
    pub fn wake_bots(&mut self, measurement: &mut Measurement, until: Duration, too_late: bool) {
        let now = self.now();
        for _ in 0..MAX_TIMERS_PER_POLL {
            let Some((due, index)) = self.timers.pop(until) else { break };
            self.on_timer(measurement, index, Call { due, now, too_late });
        }
        self.swarm.flush();
    }

    /// A timer does not say what it is for, and may be left from an earlier session.
    fn on_timer(&mut self, measurement: &mut Measurement, index: usize, call: Call) {
        if self.sessions[index].as_ref().is_some_and(|session| call.due >= session.ends_at) {
            self.begin_leaving(index, call.now);
        }
        let Some(session) = &mut self.sessions[index] else { return };
        let is_wake =
            session.is_awake() && session.state.wake_at.take_if(|&mut time| time == call.due).is_some();
        let is_check = session.state.operations.check_at.take_if(|&mut time| time == call.due).is_some();
        if is_wake && call.due < measurement.end {
            measurement.lateness.record(call.now.saturating_sub(call.due));
        }
        if is_wake || is_check {
            self.call_bot(measurement, index, call, |bot, cx| {
                if is_check {
                    time_out_operations(bot, cx);
                }
                if is_wake {
                    bot.wake(cx);
                }
            });
        }
    }

    pub(super) fn on_message(&mut self, measurement: &mut Measurement, message: &Message, now: Duration) {
        let index = message.connection().index();
        let Some(due) = message.arrived_at().checked_sub(self.origin).filter(|_| measurement.has_begun())
        else {
            return self.sessions[index].iter_mut().for_each(|session| session.bot.early_message(message));
        };
        self.call_bot(measurement, index, Call { due, now, too_late: false }, |bot, cx| {
            cx.measurement.stalls[cx.group.server].on_message(due);
            bot.message(cx, message)
        });
    }

    pub(super) fn on_redirected(
        &mut self,
        measurement: &mut Measurement,
        redirect: &Redirect,
        now: Duration,
    ) {
        let index = redirect.connection().index();
        let Some(session) = &mut self.sessions[index] else { return };
        self.cohorts[session.cohort].results.redirects += 1;
        session.restart_stats();
        self.call_bot(measurement, index, Call { due: now, now, too_late: false }, |bot, cx| {
            bot.redirected(cx, redirect)
        });
    }

    fn call_bot(
        &mut self,
        measurement: &mut Measurement,
        index: usize,
        Call { due, now, too_late }: Call,
        callback: impl FnOnce(&mut dyn SessionBot, &mut Context),
    ) {
        let Some(session) = &mut self.sessions[index] else { return };
        let is_over = session.phase != Phase::Active;
        let (timers, outstanding) = (session.state.timers(), is_over.then(|| session.outstanding()));
        let ((second, interval), end) = (measurement.position(due), measurement.end);
        let cx = &mut Context {
            swarm: &mut self.swarm,
            connection: session.connection,
            state: &mut session.state,
            group: &mut self.cohorts[session.cohort].results,
            measurement,
            second,
            interval,
            client: session.client,
            seed: session.seed,
            due,
            now,
            end: end.min(session.ends_at),
            may_send: !is_over && now < end,
            is_over,
            is_after_test: due >= end,
            is_deaf: !self.takes_messages,
            too_late,
        };
        callback(&mut *session.bot, cx);

        if outstanding.is_some_and(|before| session.outstanding() < before) {
            session.progress_at = now;
        }
        session.state.leaving &= self.takes_messages;
        let [wake_at, check_at] = session.state.timers();
        if let Some(time) = wake_at.filter(|_| wake_at != timers[0]) {
            self.timers.set_periodic(time, index);
        }
        if let Some(time) = check_at.filter(|_| check_at != timers[1]) {
            self.timers.set(time, index);
        }
        if session.state.leaving {
            self.begin_leaving(index, now);
        }
    }
}

fn time_out_operations(bot: &mut dyn SessionBot, cx: &mut Context) {
    for operation in cx.state.operations.expired(cx.due) {
        if cx.time_out(operation) {
            bot.timed_out(cx, operation);
        }
    }
}
