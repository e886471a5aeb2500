//! RakNet's rules for ordered and sequenced messages, which share one order on each channel.
//!
//! A sequenced message carries the index of the next ordered one. So it never overtakes an earlier
//! ordered message, and is dropped once a later one has been delivered.

use super::Receiver;
use super::store::{Content, Record, RecordKey, Store};
use crate::base::memory::Id;
use crate::base::{Counter, Mode};
use crate::delivery::Context;
use crate::protocol::raknet::wire::frame::{Position, has_order};
use crate::protocol::raknet::wire::{FIRST_NUMBER, lead};

/// The most sequenced messages that wait for ordered ones. Each release looks through them all.
const MAX_HELD_SEQUENCED: usize = 64;

/// A channel's next ordering index, and the lowest sequencing index that it still takes.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    order: u32,
    sequence: u32,
}

impl Default for Expected {
    fn default() -> Self {
        Self { order: FIRST_NUMBER as u32, sequence: FIRST_NUMBER as u32 }
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum OrderState {
    Stale,
    Next,
    Early,
}

impl Receiver {
    #[inline]
    pub(super) fn order_state(&self, position: Position) -> OrderState {
        let (expected, mode) = (self.channels[usize::from(position.stream.channel)], position.stream.mode);
        match lead(position.order, expected.order) {
            _ if !has_order(mode) => OrderState::Next,
            0 if !mode.is_sequenced() || lead(position.sequence, expected.sequence) >= 0 => OrderState::Next,
            ..=0 => OrderState::Stale,
            1.. => OrderState::Early,
        }
    }

    pub(super) fn may_hold_sequenced(&self, store: &Store) -> bool {
        self.sequenced.iter(&store.held.records).count() < MAX_HELD_SEQUENCED
    }

    /// Delivers, holds or drops a whole message. If it is early, a record is vacant.
    #[inline]
    pub(super) fn deliver_or_hold(
        &mut self,
        cx: &mut Context,
        store: &mut Store,
        position: Position,
        content: Content,
    ) {
        let (channel, is_ordered) = (position.stream.channel, position.stream.mode == Mode::ReliableOrdered);
        let key = is_ordered.then_some(RecordKey::Ordered { channel, order: position.order });
        match self.order_state(position) {
            OrderState::Early if key.is_none_or(|key| store.find(self.slot, key).is_none()) => {
                _ = self.hold(cx, store, key, position, content)
            }
            _ => self.deliver_if_next(cx, position, content),
        }
        while is_ordered
            && self.records > 0
            && let Some(id) = self.next_held(store, channel)
        {
            let (position, content) = self.take(store, id);
            self.deliver_if_next(cx, position, content);
        }
    }

    /// Delivers a message if it is next in order, and otherwise drops it.
    #[inline]
    fn deliver_if_next(&mut self, cx: &mut Context, position: Position, content: Content) {
        if self.order_state(position) != OrderState::Next {
            cx.count_dropped(self.slot, position.stream, Counter::DroppedStale);
            return content.release(cx, self.slot);
        }
        let channel = position.stream.channel;
        match position.stream.mode {
            Mode::ReliableOrdered => self.advance_order(channel, 1),
            mode if mode.is_sequenced() => {
                self.channels[usize::from(channel)].sequence = position.sequence + 1
            }
            _ => {}
        }
        self.deliver(cx, position, content);
    }

    #[inline]
    pub(super) fn advance_order(&mut self, channel: u8, count: u32) {
        let expected = &mut self.channels[usize::from(channel)];
        *expected = Expected { order: expected.order.wrapping_add(count), sequence: 0 };
    }

    /// Of those with the expected ordering index, the sequenced go first, and in their order.
    fn next_held(&self, store: &Store, channel: u8) -> Option<Id<Record>> {
        let (Expected { order, sequence }, records) =
            (self.channels[usize::from(channel)], &store.held.records);
        let is_due = |&id: &Id<Record>| {
            records[id].position.stream.channel == channel && lead(records[id].position.order, order) == 0
        };
        let first_sequenced = self
            .sequenced
            .iter(records)
            .filter(is_due)
            .min_by_key(|&id| lead(records[id].position.sequence, sequence));
        first_sequenced.or_else(|| store.find(self.slot, RecordKey::Ordered { channel, order }))
    }
}
