//! The bot that sends a scenario's streams and checks the answers.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tickwire::{Delivery, Message, Mode, Protocol};

use super::payload::{PayloadHeader, Payloads};
use super::ticks::TickTracker;
use crate::bot::{Bot, Context};
use crate::protocols;
use crate::report::ModeCounts;
use crate::session::{SessionBot, unreliable_timeout};
use crate::world::{self, EVENT_LEN, InputEcho, Position, SNAPSHOT_LEN, TICKS_PER_EVENT};

/// How soon to try again when the connection is full.
const RETRY_DELAY: Duration = Duration::from_millis(2);
/// How often a deaf client sends a whole window, since no answer paces it.
const DEAF_INTERVAL: Duration = Duration::from_millis(10);
/// How soon a deaf client tries again when its connection is full. It usually stays full.
const DEAF_RETRY_DELAY: Duration = Duration::from_millis(100);

/// When a stream sends.
#[derive(Clone, Copy, PartialEq)]
pub enum Pacing {
    /// This many times per second, whatever comes back.
    Rate(f64),
    /// Whenever it has fewer than this many messages unanswered.
    Window(u32),
}

/// What the server does with a stream's messages.
#[derive(Clone, Copy, PartialEq)]
pub enum Reply {
    Echo,
    /// They are inputs to the `world` app.
    World,
    None,
}

/// One `[[group.stream]]` of a scenario: a series of messages of one size, in one mode and channel.
#[derive(Clone)]
pub struct StreamSpec {
    pub delivery: Delivery,
    /// Whether the user chose the mode. If not, it is replaced on a protocol that lacks it.
    pub is_mode_explicit: bool,
    pub size: usize,
    pub pacing: Pacing,
    pub reply: Reply,
    /// The number of messages to send. The client leaves when every stream with a count has sent them.
    pub count: Option<u32>,
}

/// A stream's description and its message buffers, which all clients of a group share.
pub struct SharedStream {
    pub spec: StreamSpec,
    pub payloads: RefCell<Payloads>,
}

/// One client's progress on one stream.
#[derive(Clone, Default)]
struct StreamState {
    /// How many messages were offered, and how many of those were sent.
    offered: u32,
    sent: u32,
    /// How many were answered or given up as lost, and when that number last grew.
    resolved: u32,
    resolved_at: Duration,
    /// When a deaf client sends its next window.
    next_window_at: Duration,
}

pub struct ScenarioBot {
    streams: Rc<[SharedStream]>,
    states: Vec<StreamState>,
    started_at: Option<Duration>,
    last_echo: InputEcho,
    /// For the `world` app's snapshots, and for its events.
    ticks: [TickTracker; 2],
    protocol: Protocol,
}

impl ScenarioBot {
    pub fn new(streams: Rc<[SharedStream]>, protocol: Protocol) -> Self {
        Self {
            states: vec![StreamState::default(); streams.len()],
            streams,
            started_at: None,
            last_echo: InputEcho::default(),
            ticks: Default::default(),
            protocol,
        }
    }

    fn leave_if_done(&self, cx: &mut Context) {
        let mut counted = self
            .streams
            .iter()
            .zip(&self.states)
            .filter_map(|(stream, state)| Some(stream.spec.count? == state.offered))
            .peekable();
        if counted.peek().is_some() && counted.all(|done| done) {
            cx.leave();
        }
    }

    fn has_world_stream(&self) -> bool {
        self.streams.iter().any(|stream| stream.spec.reply == Reply::World)
    }

    /// Parses a message of the `world` app. The index is 0 for a snapshot and 1 for an event.
    fn read_world_message(&self, message: &Message) -> Option<(usize, (Position, InputEcho))> {
        let (bytes, [snapshots, events]) =
            (protocols::strip_prefix(self.protocol, message.bytes()), world::deliveries(self.protocol));
        match message.delivery() {
            delivery if delivery == snapshots => Some((0, world::read::<SNAPSHOT_LEN>(bytes)?)),
            delivery if delivery == events => Some((1, world::read::<EVENT_LEN>(bytes)?)),
            _ => None,
        }
    }

    fn on_world_message(&mut self, cx: &mut Context, message: &Message) {
        let Some((kind, (position, echo))) = self.read_world_message(message) else {
            return cx.corrupt(message);
        };
        let tracker = &mut self.ticks[kind];
        if !tracker
            .number_in_test(position, cx.is_over)
            .is_some_and(|number| cx.check_number(message, number))
        {
            return;
        }
        tracker.on_received();
        cx.count_received(message);
        // Only the first snapshot that echoes an input gives its round trip.
        if echo != InputEcho::default()
            && std::mem::replace(&mut self.last_echo, echo) != echo
            && let Some(header) = PayloadHeader::read(&echo)
        {
            cx.answered(header.due(cx.due()));
        }
    }
}

impl StreamState {
    fn send(
        &mut self,
        cx: &mut Context,
        SharedStream { spec, payloads }: &SharedStream,
        due: Duration,
    ) -> bool {
        if cx.try_send(spec.delivery, payloads.borrow_mut().compose(cx.client(), self.sent, due)).is_err() {
            return false;
        }
        self.sent += 1;
        if spec.reply == Reply::Echo {
            cx.expect(spec.delivery.mode());
        }
        true
    }

    /// Sends the messages that are due at this rate, and returns when the next one is.
    fn send_due(
        &mut self,
        cx: &mut Context,
        stream: &SharedStream,
        rate: f64,
        origin: Duration,
        ticks: &mut [TickTracker; 2],
    ) -> Option<Duration> {
        let count = stream.spec.count.filter(|_| !cx.is_deaf);
        loop {
            let due = origin + Duration::from_secs_f64((f64::from(self.offered) + cx.phase()) / rate);
            if count == Some(self.offered) || due > cx.due() {
                return Some(due).filter(|_| count != Some(self.offered));
            }
            cx.offer(stream.spec.delivery.mode());
            self.send(cx, stream, due);
            if stream.spec.reply == Reply::World {
                let has_event =
                    (self.offered as usize + cx.client()).is_multiple_of(TICKS_PER_EVENT as usize);
                let kinds = ticks.iter_mut().zip(world::deliveries(cx.protocol()));
                for (tracker, delivery) in kinds.take(if has_event { 2 } else { 1 }) {
                    tracker.expect();
                    cx.count_expected(delivery.mode());
                }
            }
            self.offered += 1;
        }
    }

    /// Sends until `window` messages are unanswered. Returns when to try again if no answer comes.
    fn fill_window(&mut self, cx: &mut Context, stream: &SharedStream, window: u32) -> Option<Duration> {
        let (mode, now) = (stream.spec.delivery.mode(), cx.now);
        let timeout = (!mode.is_reliable()).then(|| unreliable_timeout(cx.group.latency.max()));
        if timeout.is_some_and(|timeout| now >= self.resolved_at + timeout) {
            (self.resolved, self.resolved_at) = (self.sent, now);
        }
        while cx.may_send
            && self.sent < self.resolved.saturating_add(window)
            && stream.spec.count != Some(self.sent)
        {
            if !self.send(cx, stream, now) {
                return Some(now + RETRY_DELAY);
            }
            cx.offer(mode);
            self.offered += 1;
        }
        timeout.map(|timeout| self.resolved_at + timeout)
    }

    /// Sends a deaf client's next window if it is due, and returns when the one after it is.
    fn send_window(&mut self, cx: &mut Context, stream: &SharedStream, window: u32) -> Duration {
        let now = cx.now;
        if now >= self.next_window_at {
            let has_room = (0..window).all(|_| self.send(cx, stream, now));
            self.next_window_at = now + if has_room { DEAF_INTERVAL } else { DEAF_RETRY_DELAY };
        }
        self.next_window_at
    }
}

impl Bot for ScenarioBot {
    fn wake(&mut self, cx: &mut Context) {
        if self.streams.is_empty() && cx.protocol() == Protocol::Radon {
            // A Radon server knows a client only by its first message. If this is lost, the client times out.
            let _ = cx.swarm.send(cx.connection, Mode::Reliable, &[0]);
        }
        let origin = *self.started_at.get_or_insert(cx.due());
        let next = self.states.iter_mut().zip(&*self.streams).filter_map(|(state, stream)| {
            match stream.spec.pacing {
                Pacing::Rate(rate) => state.send_due(cx, stream, rate, origin, &mut self.ticks),
                Pacing::Window(window) if cx.is_deaf => Some(state.send_window(cx, stream, window)),
                Pacing::Window(window) => state.fill_window(cx, stream, window),
            }
        });
        if let Some(time) = next.min() {
            cx.wake_at(time);
        }
        self.leave_if_done(cx);
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        let is_echo_stream = |stream: &SharedStream| {
            stream.spec.reply == Reply::Echo
                && (stream.spec.delivery.mode(), stream.spec.delivery.channel())
                    == (message.mode(), message.channel())
        };
        let Some(index) = self.streams.iter().position(is_echo_stream) else {
            if self.has_world_stream() {
                self.on_world_message(cx, message);
            } else if !self.streams.is_empty() && cx.is_measuring() {
                cx.count_unsolicited(message);
            }
            return;
        };
        let (stream, state) = (&self.streams[index], &mut self.states[index]);
        let header = stream
            .payloads
            .borrow()
            .verify(cx.client(), protocols::strip_prefix(cx.protocol(), message.bytes()))
            .filter(|header| header.number < state.sent);
        let Some(header) = header else { return cx.corrupt(message) };
        if !cx.count(message, Some(header.number)) {
            return;
        }
        cx.answered(header.due(cx.due()));
        // `Reliable` answers come in any order. In the other modes, an answer means that no earlier one
        // is worth waiting for.
        state.resolved = if message.mode() == Mode::Reliable {
            state.resolved + 1
        } else {
            state.resolved.max(header.number + 1)
        };
        state.resolved_at = cx.now;
        if let Pacing::Window(window) = stream.spec.pacing
            && let Some(time) = state
                .fill_window(cx, stream, window)
                .filter(|&time| cx.state.wake_at.is_none_or(|timer| time < timer))
        {
            cx.wake_at(time);
        }
        self.leave_if_done(cx);
    }
}

impl SessionBot for ScenarioBot {
    fn early_message(&mut self, message: &Message) {
        if let Some((kind, (position, _))) = self.read_world_message(message) {
            self.ticks[kind].on_early(position);
        }
    }

    fn outstanding(&self) -> u64 {
        let kinds = self.ticks.iter().zip(world::deliveries(self.protocol));
        kinds.map(|(tracker, delivery)| tracker.outstanding(delivery.mode().is_reliable())).sum()
    }

    fn is_paced_by_answers(&self) -> bool {
        self.streams.iter().any(|stream| matches!(stream.spec.pacing, Pacing::Window(_)))
    }

    fn add_final_counts(&self, modes: &mut ModeCounts) {
        let kept_ticking = self.ticks.iter().any(TickTracker::is_passed);
        for (tracker, delivery) in self.ticks.iter().zip(world::deliveries(self.protocol)) {
            tracker.add_final_counts(modes.of(delivery.mode()), kept_ticking);
        }
    }
}
