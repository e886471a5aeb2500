//! The sending half of a connection: queues messages, and tracks each until it is settled, which
//! is to say acknowledged or given up. Each stream with unsettled messages has a *lane*.
//!
//! [`fill`] chooses what goes into a packet, [`repeat`] adds copies ahead of loss, and [`settle`]
//! follows what became of them. [`offers`] deals with large messages, [`shed`] with those that cannot leave,
//! and [`oldest`] with a peer that has no room for them.

mod fill;
mod offers;
mod oldest;
mod repeat;
mod saved;
mod settle;
mod shed;
mod waiting;

use super::records::outgoing::{Lane, LaneList, Outgoing, Piece, SendState};
use super::sequence::lead;
use super::{Context, FIRST_CREDIT, ID_WINDOW, StallTimer};
use crate::base::memory::{Id, List, PAGE};
use crate::base::time::{Micros, NEVER};
use crate::base::{Counter, Delivery, DisconnectReason, Slot, StreamId};
use crate::config::GiveUp;
use crate::config::limits::RESERVE_PER_MESSAGE;
use crate::queues::{Direction, Payload};

/// A lane with no more than this waiting is a game's current state or its events, and not a transfer.
const URGENT_BACKLOG: u32 = 512;

/// A connection that holds more than this many reserves can be the cause of a shortage.
const HEAVY_RESERVES: usize = 4;

/// What a payload counts towards that. Even an empty one takes a record.
#[inline]
fn weight_of(len: usize) -> u32 {
    len.max(RESERVE_PER_MESSAGE) as u32
}

/// How an adaptive channel sends a small message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Repeats {
    /// The first is among them.
    pub copies: u8,
    /// The least time between two, in microseconds.
    pub spacing: u32,
}

/// Which lanes a packet may be filled from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lanes {
    All,
    /// Those with little waiting, and no lane of a higher priority before them.
    Urgent,
}

pub(crate) struct Sender {
    pub(super) slot: Slot,
    /// The streams that have unsettled messages.
    lanes: List<Lane>,
    credit_used: u32,
    credit_limit: u32,
    /// The protocol's send window has no sequence numbers left for new reliable parts.
    pub held_back: bool,
    /// No further reliable message may start, because the connection is about to change its peer.
    pub is_on_hold: bool,
    /// The clock of weighted fair queueing. See [`Lane::virtual_time`].
    virtual_time: u64,
    /// Bytes that have not been sent for the first time.
    backlog: u64,
    has_published_backlog: bool,
    /// See [`waiting`].
    has_dropped: bool,
    /// See [`oldest`].
    oldest_turns: u8,
    unsettled_reliable: u32,
    /// The weight of its payloads, and the number of its pieces.
    held: u32,
    pieces: u32,
    stall: StallTimer,
    /// The bytes of the packets that have been acknowledged since a transfer last made progress.
    carried: u16,
    next_expiry: Micros,
    /// See [`shed`].
    search_at: Micros,
}

impl Sender {
    pub fn new(slot: Slot, peer_window: u32) -> Self {
        Self {
            slot,
            lanes: List::default(),
            credit_used: FIRST_CREDIT,
            credit_limit: FIRST_CREDIT.wrapping_add(peer_window),
            held_back: false,
            is_on_hold: false,
            virtual_time: 0,
            backlog: 0,
            has_published_backlog: false,
            has_dropped: false,
            oldest_turns: 0,
            unsettled_reliable: 0,
            held: 0,
            pieces: 0,
            stall: StallTimer::default(),
            carried: 0,
            next_expiry: NEVER,
            search_at: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn has_reliable(&self) -> bool {
        self.unsettled_reliable > 0
    }

    /// Whether an unsettled message has an id.
    pub fn has_started_reliable(&self, cx: &Context) -> bool {
        self.lanes.iter(&cx.outgoing.lanes).any(|lane| !cx.outgoing.lanes[lane].window.is_empty())
    }

    pub fn backlog(&self) -> u64 {
        self.backlog
    }

    /// Tells the game what each channel has waiting, for its budgets.
    #[inline]
    pub fn publish_backlog(&mut self, cx: &Context) {
        if std::mem::replace(&mut self.has_published_backlog, self.backlog > 0) || self.backlog > 0 {
            self.publish_by_channel(cx);
        }
    }

    #[inline(never)]
    fn publish_by_channel(&self, cx: &Context) {
        let lanes = self.lanes.iter(&cx.outgoing.lanes).map(|lane| &cx.outgoing.lanes[lane]);
        cx.stats.backlogs.set(self.slot, lanes.map(|lane| (lane.stream.channel, lane.backlog)));
    }

    /// Returns a message to the game unsent, because its connection is gone.
    pub fn discard(cx: &mut Context, slot: Slot, delivery: Delivery, payload: Payload) {
        cx.count_each(Counter::DroppedClosed, &delivery);
        cx.completions.complete(slot, payload, delivery.messages());
    }

    /// Takes a message. The game has debited a record for it, so there is one.
    pub fn enqueue(&mut self, cx: &mut Context, delivery: Delivery, payload: Payload) {
        let stream = delivery.stream();
        let queue = cx.rules.queue_of(stream);
        let Some(lane) = self.find_lane(cx, queue).or_else(|| self.open_lane(cx, queue)) else {
            return Self::discard(cx, self.slot, delivery, payload);
        };
        let len = payload.len();
        let message =
            Outgoing::new(lane, delivery, payload, (cx.outgoing.pass, cx.now), self.expiry(cx, &delivery));
        let id = match cx.outgoing.messages.insert(message) {
            Ok(id) => id,
            Err(message) => return Self::discard(cx, self.slot, delivery, message.payload),
        };
        cx.count_sent_message(self.slot, &delivery, len);
        cx.outgoing.lanes[lane].messages += 1;
        cx.outgoing.lanes[lane].backlog += len as u32;
        (self.backlog, self.held) = (self.backlog + len as u64, self.held.wrapping_add(weight_of(len)));
        if stream.mode.is_reliable() {
            if self.unsettled_reliable == 0 {
                self.stall.restart(cx.now);
            }
            self.unsettled_reliable += 1;
        }
        cx.outgoing.move_to(id, LaneList::Queue);
        if stream.mode.is_sequenced() && cx.rules.capabilities.give_up == GiveUp::Skip {
            self.supersede(cx, id);
        }
    }

    /// An unreliable message without a deadline still expires, but no timer is set for it.
    fn expiry(&mut self, cx: &Context, delivery: &Delivery) -> Micros {
        match delivery.deadline() {
            Some(deadline) => {
                self.next_expiry = self.next_expiry.min(cx.now + deadline + 1);
                cx.now + deadline
            }
            None if delivery.mode().is_reliable() => NEVER,
            None => cx.now + cx.rules.unreliable_expiry,
        }
    }

    /// Makes the older messages of a track obsolete. Those held back from an earlier pass give
    /// way, and the new one takes the first one's place, so that no key starves behind others.
    fn supersede(&mut self, cx: &mut Context, new: Id<Outgoing>) {
        let (pass, mut has_replaced) = (cx.outgoing.pass, false);
        loop {
            let (track, messages) = cx.outgoing.track_of(&cx.rules, self.slot, new);
            if let Some(previous) = track.back(messages) {
                messages[previous].superseded = true;
            }
            let Some(old) = track.front().filter(|&old| messages[old].pass != pass) else {
                return track.push_back(messages, new);
            };
            track.remove(messages, old);
            if messages[old].state == SendState::Queued {
                if !std::mem::replace(&mut has_replaced, true) {
                    let store = &mut cx.outgoing;
                    let queue = &mut store.lanes[store.messages[new].lane].queue;
                    queue.remove(&mut store.messages, new);
                    queue.insert_before(&mut store.messages, old, new);
                }
                self.give_up(cx, old, Counter::DroppedSuperseded);
            }
        }
    }

    fn find_lane(&self, cx: &Context, stream: StreamId) -> Option<Id<Lane>> {
        let lanes = &cx.outgoing.lanes;
        self.lanes.iter(lanes).find(|&lane| lanes[lane].stream == stream)
    }

    fn open_lane(&mut self, cx: &mut Context, stream: StreamId) -> Option<Id<Lane>> {
        let lane =
            cx.outgoing.lanes.insert(Lane::new(stream, cx.rules.channel(stream), self.virtual_time)).ok()?;
        self.lanes.push_back(&mut cx.outgoing.lanes, lane);
        Some(lane)
    }

    pub fn on_credit(&mut self, limit: u32) {
        if lead(limit, self.credit_limit) > 0 {
            self.credit_limit = limit;
        }
    }

    /// Whether there is anything to send, repeats aside.
    pub fn has_data(&self, cx: &Context) -> bool {
        self.lanes.iter(&cx.outgoing.lanes).any(|lane| self.is_ready(cx, lane))
    }

    pub fn has_urgent(&self, cx: &Context) -> bool {
        self.lanes.iter(&cx.outgoing.lanes).any(|lane| self.is_urgent(cx, lane) && self.is_ready(cx, lane))
    }

    fn is_urgent(&self, cx: &Context, id: Id<Lane>) -> bool {
        let lanes = &cx.outgoing.lanes;
        let resend = lanes[id].resends.front().map_or(0, |piece| cx.outgoing.pieces[piece].len);
        let is_before =
            |other: Id<Lane>| lanes[other].priority > lanes[id].priority && self.is_ready(cx, other);
        lanes[id].backlog.saturating_add(resend) <= URGENT_BACKLOG && !self.lanes.iter(lanes).any(is_before)
    }

    /// Takes bytes that have gone, or never will, off the backlog.
    #[inline]
    fn dequeue(&mut self, cx: &mut Context, id: Id<Outgoing>, len: u32) {
        let message = &mut cx.outgoing.messages[id];
        message.cursor += len;
        cx.outgoing.lanes[message.lane].backlog -= len;
        self.backlog -= u64::from(len);
    }

    fn is_ready(&self, cx: &Context, lane: Id<Lane>) -> bool {
        let lane = &cx.outgoing.lanes[lane];
        let can_go = |head: Id<Outgoing>| match cx.outgoing.messages[head].state {
            SendState::Queued => self.can_start(cx, &cx.outgoing.messages[head]),
            SendState::Recalled => true,
            state => state == SendState::Sending && !self.holds_back(&cx.outgoing.messages[head]),
        };
        lane.queue.front().is_some_and(can_go)
            || cx.outgoing.next_resend(lane).is_some()
            || !lane.skips.is_empty()
    }

    fn holds_back(&self, message: &Outgoing) -> bool {
        self.held_back && message.is_reliable()
    }

    fn is_amid_a_message(&self, cx: &Context) -> bool {
        let store = &cx.outgoing;
        let mut heads = self.lanes.iter(&store.lanes).filter_map(|lane| store.lanes[lane].queue.front());
        heads.any(|head| store.messages[head].state == SendState::Sending)
    }

    /// Whether the peer's credit and the stream's ids allow one more message. The last message may
    /// overdraw the credit, so none is too large for it.
    fn can_start(&self, cx: &Context, message: &Outgoing) -> bool {
        if !message.is_reliable() {
            return true;
        } else if !cx.rules.capabilities.has_credit {
            // A peer with a buffer for one large message could finish neither of two that came interleaved.
            return !self.held_back && (message.payload.len() <= PAGE || !self.is_amid_a_message(cx));
        }
        let lane = &cx.outgoing.lanes[message.lane];
        let next = cx.outgoing.next_ids.get(self.slot, lane.stream);
        let oldest = lane.window.front().map_or(next, |oldest| cx.outgoing.messages[oldest].id);
        !self.is_on_hold
            && lead(self.credit_limit, self.credit_used) > 0
            && next.wrapping_sub(oldest) < ID_WINDOW
    }

    /// The sequence numbers of the unsettled reliable pieces, among these and those waiting to go again.
    pub fn unacked_numbers<'a>(
        &'a self,
        cx: &'a Context,
        in_flight: impl Iterator<Item = &'a List<Piece>>,
    ) -> impl Iterator<Item = u16> {
        let store = &cx.outgoing;
        let waiting = self.lanes.iter(&store.lanes).map(|lane| &store.lanes[lane].resends);
        let pieces =
            in_flight.chain(waiting).flat_map(|list| list.iter(&store.pieces)).map(|id| &store.pieces[id]);
        let is_open = |message: &Outgoing| message.is_reliable() && message.is_live();
        pieces.filter(move |piece| is_open(&store.messages[piece.message])).map(|piece| piece.numbers)
    }

    /// When [`on_timer`](Self::on_timer) has something to do.
    pub fn deadline(&self, cx: &Context) -> Micros {
        match self.unsettled_reliable {
            0 => self.next_expiry,
            _ => self.next_expiry.min(self.stall.deadline(cx, 0)),
        }
    }

    /// Gives up what has expired. Returns why the connection must end, if the peer has stalled the reliable messages.
    pub fn on_timer(&mut self, cx: &mut Context, is_server: bool) -> Option<DisconnectReason> {
        if cx.now >= self.next_expiry {
            self.expire(cx);
        }
        let is_heavy = self.held as usize > HEAVY_RESERVES * cx.stats.capacity.send.reserve.bytes.max(PAGE);
        let is_in_the_way = is_server && is_heavy && cx.pressure.is_on(Direction::Sent, cx.now);
        let reason = self.stall.verdict(cx, 0, is_in_the_way).filter(|_| self.unsettled_reliable > 0)?;
        self.stall.restart(cx.now);
        self.lanes
            .iter(&cx.outgoing.lanes)
            .any(|lane| self.waits_for_peer(cx, lane, is_server))
            .then_some(reason)
    }

    /// Messages that only wait behind our own higher priorities are not the peer's fault. Nor is it stalling
    /// if a server without offers has yet to take any of a large message: it is waiting for a buffer.
    fn waits_for_peer(&self, cx: &Context, id: Id<Lane>, is_server: bool) -> bool {
        let lane = &cx.outgoing.lanes[id];
        let oldest = lane.window.front().map(|oldest| &cx.outgoing.messages[oldest]);
        let awaits_buffer = !is_server
            && !cx.rules.capabilities.has_credit
            && oldest.is_some_and(|oldest| oldest.payload.len() > PAGE && oldest.acked_bytes == 0);
        let is_held_up = oldest.is_some_and(|oldest| oldest.pieces > 0) || !self.is_ready(cx, id);
        lane.stream.mode.is_reliable() && is_held_up && !awaits_buffer
    }
}
