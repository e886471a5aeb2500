//! The bot that plays a scenario's streams.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tickwire::{Delivery, Message, Mode, Protocol};

use super::probe::{Probes, Stamp};
use super::ticks::TickLedger;
use crate::report::Modes;
use crate::session::{SessionBot, unreliable_patience};
use crate::world::{self, EVENT_LEN, Echo, Position, SNAPSHOT_LEN, TICKS_PER_EVENT};
use crate::{Bot, Context, dialect};

/// How soon to try again when the connection is full.
const RETRY: Duration = Duration::from_millis(2);

/// When a stream sends.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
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

#[derive(Clone)]
pub struct Stream {
    pub delivery: Delivery,
    /// Whether the mode was asked for. Otherwise it gives way to what the protocol has.
    pub has_own_mode: bool,
    pub size: usize,
    pub pace: Pace,
    pub reply: Reply,
    /// The client leaves once every stream that has one of these has sent that many.
    pub count: Option<u32>,
}

/// A stream, and the messages that all its clients share.
pub type Part = (Stream, RefCell<Probes>);

#[derive(Clone, Default)]
struct Place {
    /// How many messages have had their turn, and how many of those were sent.
    turns: u32,
    sent: u32,
    /// How many are answered or written off, and when that last grew.
    settled: u32,
    settled_at: Duration,
}

pub struct Scripted {
    parts: Rc<[Part]>,
    places: Vec<Place>,
    started_at: Option<Duration>,
    last_echo: Echo,
    /// Of the world's snapshots, and of its events.
    ticks: [TickLedger; 2],
    protocol: Protocol,
}

impl Scripted {
    pub fn new(parts: Rc<[Part]>, protocol: Protocol) -> Self {
        Self {
            places: vec![Place::default(); parts.len()],
            parts,
            started_at: None,
            last_echo: Echo::default(),
            ticks: Default::default(),
            protocol,
        }
    }

    fn leave_if_done(&self, cx: &mut Context) {
        let mut counted = self
            .parts
            .iter()
            .zip(&self.places)
            .filter_map(|(part, place)| Some(part.0.count? == place.turns))
            .peekable();
        if counted.peek().is_some() && counted.all(|done| done) {
            cx.leave();
        }
    }

    fn plays_world(&self) -> bool {
        self.parts.iter().any(|part| part.0.reply == Reply::World)
    }

    /// Which of the world's streams an intact message is from, and what it holds.
    fn read_world_message(&self, message: &Message) -> Option<(usize, (Position, Echo))> {
        let (bytes, [snapshots, events]) =
            (dialect::strip(self.protocol, message.bytes()), world::deliveries(self.protocol));
        match message.delivery() {
            delivery if delivery == snapshots => Some((0, world::read::<SNAPSHOT_LEN>(bytes)?)),
            delivery if delivery == events => Some((1, world::read::<EVENT_LEN>(bytes)?)),
            _ => None,
        }
    }

    fn on_world_message(&mut self, cx: &mut Context, message: &Message) {
        let Some((stream, (position, echo))) = self.read_world_message(message) else {
            return cx.corrupt(message);
        };
        let ledger = &mut self.ticks[stream];
        if !ledger.admit(position, cx.is_over).is_some_and(|number| cx.check_number(message, number)) {
            return;
        }
        ledger.on_received();
        cx.count_received(message);
        // Only the first snapshot to show an input times it.
        if echo != Echo::default() && std::mem::replace(&mut self.last_echo, echo) != echo {
            Stamp::read(&echo).into_iter().for_each(|stamp| cx.answered(stamp.due(cx.due())));
        }
    }
}

impl Place {
    fn send(&mut self, cx: &mut Context, (stream, probes): &Part, due: Duration) -> bool {
        if cx.try_send(stream.delivery, probes.borrow_mut().compose(cx.client(), self.sent, due)).is_err() {
            return false;
        }
        self.sent += 1;
        if stream.reply == Reply::Echo {
            cx.expect(stream.delivery.mode());
        }
        true
    }

    /// Returns when the next is due.
    fn keep_schedule(
        &mut self,
        cx: &mut Context,
        part: &Part,
        rate: f64,
        origin: Duration,
        ticks: &mut [TickLedger; 2],
    ) -> Option<Duration> {
        loop {
            let due = origin + Duration::from_secs_f64((f64::from(self.turns) + cx.phase()) / rate);
            if part.0.count == Some(self.turns) || due > cx.due() {
                return Some(due).filter(|_| part.0.count != Some(self.turns));
            }
            cx.offer(part.0.delivery.mode());
            self.send(cx, part, due);
            if part.0.reply == Reply::World {
                let has_event = (self.turns as usize + cx.client()).is_multiple_of(TICKS_PER_EVENT as usize);
                let streams = ticks.iter_mut().zip(world::deliveries(cx.protocol()));
                for (ledger, delivery) in streams.take(if has_event { 2 } else { 1 }) {
                    ledger.expect();
                    cx.count_expected(delivery.mode());
                }
            }
            self.turns += 1;
        }
    }

    /// Returns when to look again, unless an answer comes first.
    fn fill_window(&mut self, cx: &mut Context, part: &Part, window: u32) -> Option<Duration> {
        let (mode, now) = (part.0.delivery.mode(), cx.now);
        let patience = (!mode.is_reliable()).then(|| unreliable_patience(cx.group.latency.max()));
        if patience.is_some_and(|patience| now >= self.settled_at + patience) {
            (self.settled, self.settled_at) = (self.sent, now);
        }
        while cx.may_send
            && self.sent < self.settled.saturating_add(window)
            && part.0.count != Some(self.sent)
        {
            if !self.send(cx, part, now) {
                return Some(now + RETRY);
            }
            cx.offer(mode);
            self.turns += 1;
        }
        patience.map(|patience| self.settled_at + patience)
    }
}

impl Bot for Scripted {
    fn wake(&mut self, cx: &mut Context) {
        if self.parts.is_empty() && cx.protocol() == Protocol::Radon {
            // A Radon server knows a client only by its first message. If this is lost, the client times out.
            let _ = cx.swarm.send(cx.connection, Mode::Reliable, &[0]);
        }
        let origin = *self.started_at.get_or_insert(cx.due());
        let next = self.places.iter_mut().zip(&*self.parts).filter_map(|(place, part)| match part.0.pace {
            Pace::Rate(rate) => place.keep_schedule(cx, part, rate, origin, &mut self.ticks),
            Pace::Window(window) => place.fill_window(cx, part, window),
        });
        next.min().into_iter().for_each(|time| cx.wake_at(time));
        self.leave_if_done(cx);
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        let is_its = |part: &Part| {
            part.0.reply == Reply::Echo
                && (part.0.delivery.mode(), part.0.delivery.channel()) == (message.mode(), message.channel())
        };
        let Some(index) = self.parts.iter().position(is_its) else {
            return match self.plays_world() {
                true => self.on_world_message(cx, message),
                false => {
                    _ = (!self.parts.is_empty() && cx.is_measuring()).then(|| cx.count_unsolicited(message))
                }
            };
        };
        let (part, place) = (&self.parts[index], &mut self.places[index]);
        let stamp = part
            .1
            .borrow()
            .verify(cx.client(), dialect::strip(cx.protocol(), message.bytes()))
            .filter(|stamp| stamp.number < place.sent);
        let Some(stamp) = stamp else { return cx.corrupt(message) };
        if !cx.count(message, Some(stamp.number)) {
            return;
        }
        cx.answered(stamp.due(cx.due()));
        // Where messages may be dropped, a later answer settles the earlier ones.
        place.settled = if message.mode() == Mode::Reliable {
            place.settled + 1
        } else {
            place.settled.max(stamp.number + 1)
        };
        place.settled_at = cx.now;
        if let Pace::Window(window) = part.0.pace
            && let Some(time) = place
                .fill_window(cx, part, window)
                .filter(|&time| cx.notes.wake_at.is_none_or(|alarm| time < alarm))
        {
            cx.wake_at(time);
        }
        self.leave_if_done(cx);
    }
}

impl SessionBot for Scripted {
    fn early_message(&mut self, message: &Message) {
        if let Some((stream, (position, _))) = self.read_world_message(message) {
            self.ticks[stream].on_early(position);
        }
    }

    fn awaited(&self) -> u64 {
        let streams = self.ticks.iter().zip(world::deliveries(self.protocol));
        streams.map(|(ledger, delivery)| ledger.awaited(delivery.mode().is_reliable())).sum()
    }

    fn settle(&self, modes: &mut Modes) {
        let kept_ticking = self.ticks.iter().any(TickLedger::is_passed);
        for (ledger, delivery) in self.ticks.iter().zip(world::deliveries(self.protocol)) {
            ledger.settle(modes.of(delivery.mode()), kept_ticking);
        }
    }
}
