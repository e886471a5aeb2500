//! Checks and counts what the `world` app sends to one client.

use tickwire::Message;

use super::payload::PayloadHeader;
use super::script::Script;
use super::ticks::TickTracker;
use crate::bot::Context;
use crate::report::ModeCounts;
use crate::world::{self, EVENT_LEN, InputEcho, Position, SNAPSHOT_LEN, TICKS_PER_EVENT};

#[derive(Default)]
pub struct WorldClient {
    last_echo: InputEcho,
    /// For snapshots, and for events.
    ticks: [TickTracker; 2],
    /// Each server counts from zero, so its positions are taken to follow those of the servers before it.
    origins: [Position; 2],
    /// Just past the newest message.
    ends: [Position; 2],
}

/// The index is 0 for a snapshot and 1 for an event.
fn read(script: &Script, message: &Message) -> Option<(usize, (Position, InputEcho))> {
    let [snapshots, events] = world::deliveries(script.protocol);
    match message.delivery() {
        delivery if delivery == snapshots => Some((0, world::read::<SNAPSHOT_LEN>(script.body(message))?)),
        delivery if delivery == events => Some((1, world::read::<EVENT_LEN>(script.body(message))?)),
        _ => None,
    }
}

impl WorldClient {
    /// Expects what a server that keeps its rate sends in the tick of the input with this number.
    pub fn on_input(&mut self, cx: &mut Context, script: &Script, number: u32) {
        let has_event = (number as usize + cx.client()).is_multiple_of(TICKS_PER_EVENT as usize);
        let kinds = self.ticks.iter_mut().zip(world::deliveries(script.protocol));
        for (tracker, delivery) in kinds.take(if has_event { 2 } else { 1 }) {
            tracker.expect();
            cx.count_expected(delivery.mode());
        }
    }

    /// A message has come before the client's first input was due.
    pub fn on_early(&mut self, script: &Script, message: &Message) {
        if let Some((kind, (position, _))) = read(script, message) {
            let position = self.overall(kind, position);
            self.ticks[kind].on_early(position);
        }
    }

    pub fn on_redirected(&mut self) {
        self.origins = self.ends;
    }

    fn overall(&mut self, kind: usize, position: Position) -> Position {
        let (origin, end) = (self.origins[kind], &mut self.ends[kind]);
        let number = position.number.wrapping_add(origin.number);
        let position = Position { number, skipped: position.skipped.wrapping_add(origin.skipped) };
        if number >= end.number {
            *end = Position { number: number.wrapping_add(1), ..position };
        }
        position
    }

    pub fn on_message(&mut self, cx: &mut Context, script: &Script, message: &Message) {
        let Some((kind, (position, echo))) = read(script, message) else { return cx.corrupt(message) };
        let (position, tracker) = (self.overall(kind, position), &mut self.ticks[kind]);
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

    pub fn outstanding(&self, script: &Script) -> u64 {
        let kinds = self.ticks.iter().zip(world::deliveries(script.protocol));
        kinds.map(|(tracker, delivery)| tracker.outstanding(delivery.mode().is_reliable())).sum()
    }

    pub fn add_final_counts(&self, script: &Script, modes: &mut ModeCounts) {
        let kept_ticking = self.ticks.iter().any(TickTracker::is_passed);
        for (tracker, delivery) in self.ticks.iter().zip(world::deliveries(script.protocol)) {
            tracker.add_final_counts(modes.of(delivery.mode()), kept_ticking);
        }
    }
}
