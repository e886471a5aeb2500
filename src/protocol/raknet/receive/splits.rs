//! Decides which split messages get room, and follows each to its last piece.

use super::assembly::Assembly;
use super::order::Turn;
use super::store::{Content, Key, Record, Store};
use super::{Receiver, TOO_LARGE, no_room, part_of, size_limit};
use crate::delivery::{Context, Counter, DisconnectReason, Need, OFFER_THRESHOLD, OFFER_WINDOW, Rejection};
use crate::memory::Id;
use crate::protocol::raknet::wire::frame::{Frame, Split};
use crate::protocol::raknet::wire::message;

/// How many of one connection's reliable messages may be incomplete, and as many unreliable ones.
const MAX_SPLITS: usize = 32;
/// Even the lowest size limit leaves room for the lengths and the last place of an honest message.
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
        let known = store.find(self.slot, Key::Split(split.id));
        let Some(id) = known.or_else(|| self.begin(cx, store, frame, split)) else {
            return no_room(cx, frame.mode());
        };
        let need = if self.turn(position) == Turn::Later { Need::Early } else { Need::Spare };
        let assembly = match &mut store.records[id] {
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
            if assembly.widen(&mut cx.uplink, doubled.min(largest), need).is_none() {
                return no_room(cx, frame.mode());
            }
            self.bytes[part_of(before)] -= before;
            self.bytes[part_of(assembly.buffer.len())] += assembly.buffer.len();
        }
        assembly.add(&mut cx.uplink, split.index as usize, bytes);
        if assembly.len > limit {
            return Err(TOO_LARGE);
        } else if assembly.is_complete() {
            self.finish(cx, store, id);
        } else if !frame.mode().is_reliable() {
            store.records[id].touched_at = cx.now;
            self.partial.remove(&mut store.records, id);
            self.partial.push_back(&mut store.records, id);
        }
        Ok(())
    }

    /// Reserves the whole message's room before any of it is acknowledged.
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
        if !is_reliable && self.partial.iter(&store.records).count() == MAX_SPLITS {
            self.evict_partial(cx, store);
        }
        let need = match self.turn(position) {
            _ if !self.backlog.admits(cx, frame.mode(), size) || store.records.vacant() == 0 => return None,
            // What others wait for may use the reserve, but only one such at a time.
            Turn::Now | Turn::Past if is_reliable && !self.has_split_in_turn(store) => {
                if size <= OFFER_THRESHOLD { Need::Urgent } else { Need::Spare }
            }
            _ if is_reliable && self.splits.iter(&store.records).count() >= MAX_SPLITS => return None,
            _ if held > 0 && held + size > OFFER_WINDOW => return None,
            // Refusing it could stop the sender's window, and with that the splits that are under way.
            Turn::Now | Turn::Past if is_reliable && store.spare() > 0 => Need::Spare,
            _ if !self.may_wait(cx, store, position, size) => return None,
            Turn::Later => Need::Early,
            Turn::Now | Turn::Past => Need::Spare,
        };
        let assembly = Assembly::reserve(&mut cx.uplink, split.count, bytes.len(), need)?;
        self.keep(cx, store, Some(Key::Split(split.id)), position, Content::Assembling(assembly))
    }

    fn has_split_in_turn(&self, store: &Store) -> bool {
        self.splits.iter(&store.records).any(|id| self.turn(store.records[id].position) != Turn::Later)
    }

    fn finish(&mut self, cx: &mut Context, store: &mut Store, id: Id<Record>) {
        let (position, Content::Assembling(assembly)) = self.take(store, id) else { return };
        let (buffer, len) = assembly.finish(&mut cx.uplink);
        let content = if message::is_for_application(cx.uplink.pool.bytes(&buffer)) {
            Content::Message(buffer, len)
        } else {
            // None of the protocol's own that matter is long enough to be split.
            cx.count(Counter::DroppedUnknown);
            cx.uplink.release(buffer);
            Content::Nothing
        };
        self.place(cx, store, position, content);
    }

    pub(super) fn evict_partial(&mut self, cx: &mut Context, store: &mut Store) {
        if let Some(id) = self.partial.front() {
            self.take(store, id).1.release(cx);
            cx.count(Counter::DroppedIncomplete);
        }
    }
}
