//! Decides which split messages get a buffer, and follows each to its last piece.

use super::assembly::Assembly;
use super::order::OrderState;
use super::store::{Content, Record, RecordKey, Store};
use super::{Receiver, TOO_LARGE, no_room, part_of, size_limit};
use crate::base::memory::Id;
use crate::base::{Counter, DisconnectReason};
use crate::config::limits::OFFER_THRESHOLD;
use crate::delivery::{Context, OFFER_WINDOW, Rejection};
use crate::protocol::raknet::wire::frame::{Frame, Split};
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
            return no_room(cx, frame.mode());
        };
        let class = if self.order_state(position) == OrderState::Early {
            BufferClass::Early
        } else {
            BufferClass::Normal
        };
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
            let (before, doubled) = (assembly.buffer.len(), bytes.len().max(2 * assembly.stride));
            let largest = max_room / split.count as usize - Assembly::reservation(1, 0);
            if assembly.widen(&mut cx.events, doubled.min(largest), class).is_none() {
                return no_room(cx, frame.mode());
            }
            self.bytes[part_of(before)] -= before;
            self.bytes[part_of(assembly.buffer.len())] += assembly.buffer.len();
        }
        assembly.add(&mut cx.events, split.index as usize, bytes);
        if assembly.len > limit {
            return Err(TOO_LARGE);
        } else if assembly.is_complete() {
            self.finish(cx, store, id);
        } else if !frame.mode().is_reliable() {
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
        let held = self.bytes[part_of(size)];
        if !is_reliable && self.partial.iter(&store.held.records).count() == MAX_SPLITS {
            self.evict_partial(cx, store);
        }
        let class = match self.order_state(position) {
            _ if !self.backlog.admits(cx, frame.mode(), size) || store.held.records.vacant() == 0 => {
                return None;
            }
            // A message that is next in order may use the reserve, but only one at a time.
            OrderState::Next | OrderState::Stale if is_reliable && !self.has_split_in_order(store) => {
                if size <= OFFER_THRESHOLD { BufferClass::Urgent } else { BufferClass::Normal }
            }
            _ if is_reliable && self.splits.iter(&store.held.records).count() >= MAX_SPLITS => return None,
            _ if held > 0 && held + size > OFFER_WINDOW => return None,
            // Refusing it could stop the sender's window, and with that the splits that are under way.
            OrderState::Next | OrderState::Stale if is_reliable && store.held.spare() > 0 => {
                BufferClass::Normal
            }
            _ if !self.may_wait(cx, store, position, size) => return None,
            OrderState::Early => BufferClass::Early,
            OrderState::Next | OrderState::Stale => BufferClass::Normal,
        };
        let assembly = Assembly::reserve(&mut cx.events, split.count, bytes.len(), class)?;
        self.hold(cx, store, Some(RecordKey::Split(split.id)), position, Content::Assembling(assembly))
    }

    fn has_split_in_order(&self, store: &Store) -> bool {
        self.splits
            .iter(&store.held.records)
            .any(|id| self.order_state(store.held.records[id].position) != OrderState::Early)
    }

    fn finish(&mut self, cx: &mut Context, store: &mut Store, id: Id<Record>) {
        let (position, Content::Assembling(assembly)) = self.take(store, id) else { return };
        let (buffer, len) = assembly.finish(&mut cx.events);
        let content = if message::is_for_application(cx.events.bytes(&buffer)) {
            Content::Message(buffer, len)
        } else {
            // None of the protocol's own that matter is long enough to be split.
            cx.count(Counter::DroppedUnknown);
            cx.events.free(buffer);
            Content::Nothing
        };
        self.deliver_or_hold(cx, store, position, content);
    }

    pub(super) fn evict_partial(&mut self, cx: &mut Context, store: &mut Store) {
        if let Some(id) = self.partial.front() {
            self.take(store, id).1.release(cx);
            cx.count(Counter::DroppedIncomplete);
        }
    }
}
