//! The receiving half of a connection: turns frames into whole messages, in the order that their mode promises.
//!
//! The wire has no flow control, so a reliable frame that cannot be kept is rejected, its datagram
//! is not acknowledged, and it comes again.

mod assembly;
mod order;
mod runs;
mod splits;
mod store;
mod window;

use order::OrderState;
pub(crate) use store::Store;
use store::{Content, Record, RecordKey};
use window::{IndexState, IndexWindow};

use super::wire::frame::{Frame, Position, has_order};
use super::wire::message::{self, Message};
use crate::base::memory::{Id, List};
use crate::base::time::{Micros, NEVER};
use crate::base::{CHANNELS, Counter, DisconnectReason, MessageInfo, Mode, Slot, StreamId};
use crate::delivery::{ALL, Backlog, Context, PARTIAL_TIMEOUT, Rejection, SIDE, StallTimer};
use crate::queues::BufferClass;

/// The most messages that one connection may have waiting.
const MAX_WAITING: u32 = 8192;

pub(super) struct Receiver {
    slot: Slot,
    pub backlog: Backlog,
    /// Whether the peer's disconnect has come up in the order, and its reliable index if it is an ordered one.
    has_disconnected: bool,
    disconnect_index: Option<u32>,
    /// The messages that are incomplete or early, oldest first, but for those on `partial`.
    waiting: List<Record, ALL>,
    /// Those of them that are incomplete, the longest without a piece first, and those that are complete and sequenced.
    splits: List<Record, SIDE>,
    sequenced: List<Record, SIDE>,
    /// The unreliable messages that are incomplete, the longest untouched first.
    partial: List<Record, SIDE>,
    records: u32,
    stall: StallTimer,
    /// When the next message last had to wait for our memory, which holds up the peer's other messages too.
    refused_at: Micros,
    channels: [order::Expected; CHANNELS],
    indexes: IndexWindow,
}

/// Whether a frame that is not kept may be acknowledged all the same. In any other mode its sender
/// must send it again, or may have asked for a receipt.
pub(super) fn is_expendable(mode: Mode) -> bool {
    mode == Mode::UnreliableSequenced
}

/// What becomes of a frame for which there is no buffer.
fn no_room(cx: &Context, slot: Slot, stream: StreamId) -> Result<(), Rejection> {
    match stream.mode.is_reliable() {
        true => cx.count(Counter::Deferred),
        false => cx.count_dropped(slot, stream, Counter::DroppedNoRoom),
    }
    if is_expendable(stream.mode) { Ok(()) } else { Err(Rejection::Withhold) }
}

/// Senders change the mode of what they split, so a channel's highest limit holds for all its modes.
/// A mode without an order does not name its channel, which may be any.
fn size_limit(cx: &Context, store: &Store, Position { stream, .. }: Position) -> usize {
    let largest =
        if has_order(stream.mode) { cx.rules.largest_on(stream.channel) } else { store.largest_message };
    largest.min(cx.rules.max_received_size)
}

const TOO_LARGE: Rejection = Rejection::Fatal(DisconnectReason::LimitExceeded);

impl Receiver {
    pub fn new(slot: Slot) -> Self {
        Self {
            slot,
            backlog: Backlog::default(),
            has_disconnected: false,
            disconnect_index: None,
            waiting: List::default(),
            sequenced: List::default(),
            partial: List::default(),
            records: 0,
            splits: List::default(),
            stall: StallTimer::default(),
            refused_at: 0,
            channels: Default::default(),
            indexes: IndexWindow::default(),
        }
    }

    /// An ordered disconnect waits for every reliable message before it, on any channel.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.has_disconnected && self.disconnect_index.is_none_or(|index| self.indexes.has_all_before(index))
    }

    /// Whether a reliable frame has been taken before.
    #[inline]
    pub fn has_taken(&self, frame: &Frame) -> bool {
        self.indexes.state_of(frame.reliable_index) == IndexState::Taken
    }

    /// Takes a frame that has not been taken before.
    #[inline]
    pub fn on_frame(&mut self, cx: &mut Context, store: &mut Store, frame: &Frame) -> Result<(), Rejection> {
        let is_reliable = frame.mode().is_reliable();
        if is_reliable && self.indexes.state_of(frame.reliable_index) == IndexState::TooEarly {
            return no_room(cx, self.slot, frame.position.stream);
        }
        match frame.split {
            Some(split) => self.on_piece(cx, store, frame, split),
            None => self.on_whole(cx, store, frame),
        }?;
        if is_reliable {
            self.indexes.take(frame.reliable_index);
        }
        if self.records > 0 {
            self.stall.on_bytes(cx.now, frame.bytes.len());
        }
        Ok(())
    }

    #[inline]
    fn on_whole(&mut self, cx: &mut Context, store: &mut Store, frame: &Frame) -> Result<(), Rejection> {
        let (&Frame { position, bytes, .. }, mode) = (frame, frame.mode());
        let class = match self.order_state(position) {
            OrderState::Stale => {
                cx.count_dropped(self.slot, position.stream, Counter::DroppedStale);
                return Ok(());
            }
            OrderState::Next if mode.is_reliable() => BufferClass::Urgent,
            OrderState::Next => BufferClass::Normal,
            OrderState::Early if self.may_wait(store, position) => BufferClass::Waiting,
            OrderState::Early => return no_room(cx, self.slot, position.stream),
        };
        let content = if !message::is_for_application(bytes) {
            if Message::parse(bytes) == Some(Message::Disconnect) {
                self.disconnect_index = (mode == Mode::ReliableOrdered).then_some(frame.reliable_index);
                Content::Disconnect
            } else {
                Content::Nothing
            }
        } else if bytes.len() > cx.rules.received_limit(position.stream)
            && bytes.len() > size_limit(cx, store, position)
        {
            return Err(TOO_LARGE);
        } else if let Some(buffer) = self
            .backlog
            .admits(cx, mode, bytes.len())
            .then(|| cx.events.pool.allocate_copy(self.slot, bytes, class))
            .flatten()
        {
            Content::Message(buffer, bytes.len())
        } else {
            return no_room(cx, self.slot, position.stream);
        };
        self.deliver_or_hold(cx, store, position, content);
        Ok(())
    }

    /// Whether the connection may have a record for one more message that is not urgent.
    fn may_wait(&self, store: &Store, position: Position) -> bool {
        self.records < MAX_WAITING
            && store.held.allows(self.records, false)
            && (!position.stream.mode.is_sequenced() || self.may_hold_sequenced(store))
    }

    #[inline]
    fn deliver(&mut self, cx: &mut Context, position: Position, content: Content) {
        match content {
            Content::Message(buffer, len) if !self.is_finished() => {
                self.backlog.deliver(cx, self.slot, MessageInfo::plain(position.stream), (buffer, len))
            }
            Content::Disconnect => self.has_disconnected = true,
            other => other.release(cx, self.slot),
        }
    }

    /// The caller has checked that a record is vacant.
    fn hold(
        &mut self,
        cx: &mut Context,
        store: &mut Store,
        key: Option<RecordKey>,
        position: Position,
        content: Content,
    ) -> Option<Id<Record>> {
        let id = store
            .held
            .insert(
                &mut self.records,
                key.map(|key| key.of(self.slot)),
                Record { position, touched_at: cx.now, content },
            )
            .map_err(|record| record.content.release(cx, self.slot))
            .ok()?;
        match (&store.held.records[id].content, position.stream.mode) {
            (Content::Assembling(_), mode) if !mode.is_reliable() => {
                self.partial.push_back(&mut store.held.records, id);
                return Some(id);
            }
            (Content::Assembling(_), _) => self.splits.push_back(&mut store.held.records, id),
            (_, mode) if mode.is_sequenced() => self.sequenced.push_back(&mut store.held.records, id),
            _ => {}
        }
        self.waiting.push_back(&mut store.held.records, id);
        Some(id)
    }

    /// The reverse of [`hold`](Self::hold).
    fn take(&mut self, store: &mut Store, id: Id<Record>) -> (Position, Content) {
        let position = store.held.records[id].position;
        match store.held.records[id].content {
            Content::Assembling(_) if position.stream.mode.is_reliable() => {
                self.splits.remove(&mut store.held.records, id)
            }
            Content::Assembling(_) => self.partial.remove(&mut store.held.records, id),
            _ => self.sequenced.remove(&mut store.held.records, id),
        }
        self.waiting.remove(&mut store.held.records, id);
        let content = std::mem::take(&mut store.held.records[id].content);
        store.held.remove(&mut self.records, id);
        (position, content)
    }

    /// When [`on_timer`](Self::on_timer) has something to do.
    #[inline]
    pub fn deadline(&self, cx: &Context, store: &Store) -> Micros {
        let stall_at = self.waiting_since(store).map_or(NEVER, |since| self.stall.deadline(cx, since));
        stall_at.min(self.partial_deadline(store)).min(self.split_deadline(cx, store))
    }

    /// Other traffic does not excuse a reliable split message that gets no more pieces.
    fn split_deadline(&self, cx: &Context, store: &Store) -> Micros {
        let last_piece_at = self.splits.front().and_then(|id| match &store.held.records[id].content {
            Content::Assembling(assembly) => Some(assembly.last_piece_at),
            _ => None,
        });
        last_piece_at.map_or(NEVER, |at| at.max(self.refused_at) + cx.rules.stall_timeout)
    }

    /// A message may wait for longer than the stall timeout only while bytes keep arriving.
    fn waiting_since(&self, store: &Store) -> Option<Micros> {
        self.waiting.front().map(|oldest| store.held.records[oldest].touched_at)
    }

    fn partial_deadline(&self, store: &Store) -> Micros {
        self.partial.front().map_or(NEVER, |oldest| store.held.records[oldest].touched_at + PARTIAL_TIMEOUT)
    }

    /// Drops what will never be completed. Returns why the connection must end, if the peer has stalled what waits.
    pub fn on_timer(
        &mut self,
        cx: &mut Context,
        store: &mut Store,
        is_in_the_way: bool,
    ) -> Option<DisconnectReason> {
        while cx.now >= self.partial_deadline(store) {
            self.evict_partial(cx, store);
        }
        if cx.now >= self.split_deadline(cx, store) {
            return Some(DisconnectReason::Stalled);
        }
        self.stall.verdict(cx, self.waiting_since(store)?, is_in_the_way)
    }

    /// Only unreliable messages can be taken back. The pieces of the others have been acknowledged.
    pub fn recall(&mut self, cx: &mut Context, store: &mut Store) {
        while !self.partial.is_empty() {
            self.evict_partial(cx, store);
        }
    }

    pub fn clear(&mut self, cx: &mut Context, store: &mut Store) {
        while let Some(id) = self.waiting.front().or(self.partial.front()) {
            self.take(store, id).1.release(cx, self.slot);
        }
    }
}
