//! Decides which split messages get a buffer, and follows each to its last piece.

use super::assembly::Assembly;
use super::order::OrderState;
use super::store::{Content, Record, RecordKey, Store};
use super::{Receiver, TOO_LARGE, no_room, size_limit};
use crate::base::memory::{Id, PAGE};
use crate::base::{Counter, DisconnectReason};
use crate::delivery::{Claim, Context, Rejection};
use crate::protocol::raknet::wire::frame::{Frame, Position, Split};
use crate::protocol::raknet::wire::message;
use crate::queues::BufferClass;

/// How many of one connection's reliable messages may be incomplete, and as many unreliable ones.
const MAX_SPLITS: usize = 32;
/// Even the lowest size limit leaves space for the fragments' lengths, and for a last cell that is partly used.
const SLACK: usize = 256;

impl Receiver {
    pub(super) fn on_piece(
        &mut self,
        cx: &mut Context,
        store: &mut Store,
        frame: &Frame,
        split: Split,
    ) -> Result<(), Rejection> {
        let &Frame { position, bytes, .. } = frame;
        let limit = size_limit(cx, store, position);
        let max_room = 2 * limit + SLACK;
        if Assembly::reservation(split.count, bytes.len()) > max_room {
            return Err(TOO_LARGE);
        }
        let known = store.find(self.slot, RecordKey::Split(split.id));
        let Some(id) = known.or_else(|| self.begin(cx, store, frame, split)) else {
            return no_room(cx, self.slot, frame.position.stream);
        };
        let (class, claim) = self.standing(position);
        let assembly = match &mut store.held.records[id] {
            Record { content: Content::Assembling(assembly), position: first, .. }
                if *first == position && assembly.count == split.count =>
            {
                assembly
            }
            _ => return Err(Rejection::Fatal(DisconnectReason::ProtocolViolation)),
        };
        if bytes.len() > assembly.stride {
            // Doubling keeps a peer from having the pieces moved again and again.
            let largest = max_room / split.count as usize - Assembly::reservation(1, 0);
            let stride = bytes.len().max(2 * assembly.stride).min(largest);
            let size = Assembly::reservation(split.count, stride);
            let Some(wider) = cx.reserve_split(self.slot, size, class, claim) else {
                self.refused_at = cx.now;
                return no_room(cx, self.slot, frame.position.stream);
            };
            let narrow = assembly.widen(&mut cx.events.pool, wider, stride);
            cx.cancel_transfer(self.slot, narrow);
        }
        let before = assembly.len;
        assembly.last_piece_at = cx.now;
        assembly.add(&mut cx.events.pool, split.index as usize, bytes);
        cx.incoming.transfers.on_bytes((self.slot, cx.now), assembly.len - before);
        if assembly.len > limit {
            return Err(TOO_LARGE);
        } else if assembly.is_complete() {
            self.finish(cx, store, id);
        } else if frame.mode().is_reliable() {
            self.splits.remove(&mut store.held.records, id);
            self.splits.push_back(&mut store.held.records, id);
        } else {
            store.held.records[id].touched_at = cx.now;
            self.partial.remove(&mut store.held.records, id);
            self.partial.push_back(&mut store.held.records, id);
        }
        Ok(())
    }

    /// Reserves the whole message's buffer before any of it is acknowledged.
    fn begin(
        &mut self,
        cx: &mut Context,
        store: &mut Store,
        frame: &Frame,
        split: Split,
    ) -> Option<Id<Record>> {
        let (&Frame { position, bytes, .. }, is_reliable) = (frame, frame.mode().is_reliable());
        let size = Assembly::reservation(split.count, bytes.len());
        if !is_reliable && self.partial.iter(&store.held.records).count() == MAX_SPLITS {
            self.evict_partial(cx, store);
        }
        let (class, claim) = self.standing(position);
        // The rest of a split message may never come, so only one at a time is urgent.
        let is_urgent = class == BufferClass::Urgent && !self.has_split_in_order(store);
        let has_share = || size <= PAGE || cx.events.pool.lends_large(self.slot, size);
        let may_begin = match is_urgent {
            true => store.held.allows(self.records, true),
            false if is_reliable && self.splits.iter(&store.held.records).count() >= MAX_SPLITS => false,
            false => self.may_wait(store, position) && has_share(),
        };
        if !(may_begin && self.backlog.admits(cx, frame.mode(), size)) {
            return None;
        }
        let class = if is_urgent { class } else { BufferClass::Waiting };
        let Some(buffer) = cx.reserve_split(self.slot, size, class, claim) else {
            cx.incoming.transfers.on_refused_bytes((self.slot, cx.arrived_at), bytes.len());
            // The messages that wait for this one are not stalled while it waits for our memory.
            if is_urgent {
                self.stall.restart(cx.now);
                self.refused_at = cx.now;
            }
            return None;
        };
        let assembly = Assembly::new(&mut cx.events.pool, buffer, split.count, bytes.len());
        self.hold(cx, store, Some(RecordKey::Split(split.id)), position, Content::Assembling(assembly))
    }

    /// What a split message may have, of the blocks and of the arena.
    fn standing(&self, position: Position) -> (BufferClass, Claim) {
        match self.order_state(position) {
            OrderState::Early => (BufferClass::Waiting, Claim::Early),
            _ if position.stream.mode.is_reliable() => (BufferClass::Urgent, Claim::Irrevocable),
            _ => (BufferClass::Waiting, Claim::Next),
        }
    }

    fn has_split_in_order(&self, store: &Store) -> bool {
        self.splits
            .iter(&store.held.records)
            .any(|id| self.order_state(store.held.records[id].position) != OrderState::Early)
    }

    fn finish(&mut self, cx: &mut Context, store: &mut Store, id: Id<Record>) {
        let (position, Content::Assembling(assembly)) = self.take(store, id) else { return };
        cx.end_transfer(self.slot, &assembly.buffer);
        let (buffer, len) = assembly.finish(&mut cx.events.pool);
        let content = if message::is_for_application(cx.events.pool.bytes(&buffer)) {
            Content::Message(buffer, len)
        } else {
            // None of the protocol's own that matter is long enough to be split.
            cx.count(Counter::DroppedUnknown);
            cx.events.pool.free(self.slot, buffer);
            Content::Nothing
        };
        self.deliver_or_hold(cx, store, position, content);
    }

    pub(super) fn evict_partial(&mut self, cx: &mut Context, store: &mut Store) {
        if let Some(id) = self.partial.front() {
            let (position, content) = self.take(store, id);
            content.release(cx, self.slot);
            cx.count_dropped(self.slot, position.stream, Counter::DroppedIncomplete);
        }
    }
}
