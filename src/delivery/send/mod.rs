//! The sending half of a connection: queues messages, and tracks each until it is settled.
//!
//! [`fill`] chooses what goes into a packet, [`repeat`] adds copies ahead of loss, and [`settle`]
//! follows what became of them.

mod fill;
mod repeat;
mod settle;
mod store;

use store::{Lane, Outgoing, Place, State};
pub(crate) use store::{Piece, SendStore};

use super::sequence::lead;
use super::{Context, Counter, Delivery, FIRST_CREDIT, FIRST_ID, GiveUp, ID_WINDOW, Slot, Spent, Stream};
use crate::memory::{Buffer, Id, List, PAGE};
use crate::time::{Micros, NEVER};

pub(crate) struct Sender {
    slot: Slot,
    /// The streams that have unsettled messages.
    lanes: List<Lane>,
    credit_used: u32,
    credit_limit: u32,
    /// The wire has no numbers left for new reliable parts.
    pub held_back: bool,
    /// How far the weighted share of the link has been dealt out. See [`Lane::turn`].
    turn: u64,
    /// Bytes that have not been sent for the first time.
    backlog: u64,
    unsettled_reliable: u32,
    progress_at: Micros,
    progress_bytes: u32,
    next_expiry: Micros,
    next_ids: [u16; Stream::RELIABLE],
}

impl Sender {
    pub fn new(slot: Slot, peer_window: u32) -> Self {
        Self {
            slot,
            lanes: List::default(),
            credit_used: FIRST_CREDIT,
            credit_limit: FIRST_CREDIT.wrapping_add(peer_window),
            held_back: false,
            turn: 0,
            backlog: 0,
            unsettled_reliable: 0,
            progress_at: 0,
            progress_bytes: 0,
            next_expiry: NEVER,
            next_ids: [FIRST_ID; Stream::RELIABLE],
        }
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn backlog(&self) -> u64 {
        self.backlog
    }

    /// Returns a message to the game unsent, because its connection is gone.
    pub fn discard(cx: &mut Context, slot: Slot, delivery: Delivery, payload: Buffer) {
        cx.count_each(Counter::DroppedClosed, &delivery);
        cx.uplink.give_back(Spent {
            slot,
            payload,
            messages: delivery.messages(),
            receipt_unused: delivery.is_reportable(),
        });
    }

    /// Takes a message. The game has debited a record for it, so there is one.
    pub fn enqueue(&mut self, cx: &mut Context, delivery: Delivery, payload: Buffer) {
        let stream = delivery.stream();
        let queue = cx.rules.queue_of(stream);
        let Some(lane) = self.find_lane(cx, queue).or_else(|| self.open_lane(cx, queue)) else {
            return Self::discard(cx, self.slot, delivery, payload);
        };
        let len = payload.len();
        let message = Outgoing::new(lane, delivery, payload, cx.outgoing.pass, self.expiry(cx, &delivery));
        let id = match cx.outgoing.messages.insert(message) {
            Ok(id) => id,
            Err(message) => return Self::discard(cx, self.slot, delivery, message.payload),
        };
        cx.count_each(Counter::MessagesSent, &delivery);
        cx.outgoing.lanes[lane].messages += 1;
        self.backlog += len as u64;
        if stream.mode.is_reliable() {
            if self.unsettled_reliable == 0 {
                self.progress_at = cx.now;
            }
            self.unsettled_reliable += 1;
        }
        cx.outgoing.place(id, Place::Queue);
        if stream.mode.is_sequenced() && cx.rules.abilities.give_up == GiveUp::Skip {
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
        let (pass, mut took_a_place) = (cx.outgoing.pass, false);
        loop {
            let (track, messages) = cx.outgoing.track_of(&cx.rules, self.slot, new);
            track.back(messages).into_iter().for_each(|previous| messages[previous].superseded = true);
            let Some(old) = track.front().filter(|&old| messages[old].pass != pass) else {
                return track.push_back(messages, new);
            };
            track.remove(messages, old);
            if messages[old].state == State::Queued {
                if !std::mem::replace(&mut took_a_place, true) {
                    let store = &mut cx.outgoing;
                    let queue = &mut store.lanes[store.messages[new].lane].queue;
                    queue.remove(&mut store.messages, new);
                    queue.insert_before(&mut store.messages, old, new);
                }
                self.give_up(cx, old, Counter::DroppedSuperseded);
            }
        }
    }

    fn find_lane(&self, cx: &Context, stream: Stream) -> Option<Id<Lane>> {
        let lanes = &cx.outgoing.lanes;
        self.lanes.iter(lanes).find(|&lane| lanes[lane].stream == stream)
    }

    fn open_lane(&mut self, cx: &mut Context, stream: Stream) -> Option<Id<Lane>> {
        let lane = cx.outgoing.lanes.insert(Lane::new(stream, cx.rules.channel(stream), self.turn)).ok()?;
        self.lanes.push_back(&mut cx.outgoing.lanes, lane);
        Some(lane)
    }

    pub fn on_credit(&mut self, limit: u32) {
        if lead(limit, self.credit_limit) > 0 {
            self.credit_limit = limit;
        }
    }

    /// The peer has set room aside for an offered message, which is one of the first two queued.
    pub fn on_grant(&mut self, cx: &mut Context, stream: Stream, id: u16) {
        let Some(lane) = self.find_lane(cx, stream) else { return };
        let SendStore { lanes, messages, .. } = &mut cx.outgoing;
        let is_granted = |message: &Outgoing| message.state == State::Offered && message.id == id;
        let granted = lanes[lane].queue.iter(messages).take(2).find(|&queued| is_granted(&messages[queued]));
        if let Some(granted) = granted {
            messages[granted].state = State::Sending;
            self.progress_at = cx.now;
        }
    }

    /// Whether there is anything to send, repeats aside.
    pub fn has_data(&self, cx: &Context) -> bool {
        self.lanes.iter(&cx.outgoing.lanes).any(|lane| self.is_ready(cx, lane))
    }

    fn is_ready(&self, cx: &Context, lane: Id<Lane>) -> bool {
        let lane = &cx.outgoing.lanes[lane];
        let can_go = |head: Id<Outgoing>| match cx.outgoing.messages[head].state {
            State::Queued => self.can_start(cx, &cx.outgoing.messages[head]),
            state => state == State::Sending && !self.holds_back(&cx.outgoing.messages[head]),
        };
        lane.queue.front().is_some_and(can_go) || !lane.resends.is_empty() || !lane.skips.is_empty()
    }

    fn holds_back(&self, message: &Outgoing) -> bool {
        self.held_back && message.is_reliable()
    }

    fn is_amid_a_message(&self, cx: &Context) -> bool {
        let store = &cx.outgoing;
        let mut heads = self.lanes.iter(&store.lanes).filter_map(|lane| store.lanes[lane].queue.front());
        heads.any(|head| store.messages[head].state == State::Sending)
    }

    /// Whether the peer's credit and the stream's ids allow one more message. The last message may
    /// overdraw the credit, so none is too large for it.
    fn can_start(&self, cx: &Context, message: &Outgoing) -> bool {
        if !message.is_reliable() {
            return true;
        } else if !cx.rules.abilities.has_credit {
            // A peer with room for one large message could finish neither of two that came interleaved.
            return !self.held_back && (message.payload.len() <= PAGE || !self.is_amid_a_message(cx));
        }
        let lane = &cx.outgoing.lanes[message.lane];
        let next = self.next_ids[lane.stream.reliable_index()];
        let oldest = lane.window.front().map_or(next, |oldest| cx.outgoing.messages[oldest].id);
        lead(self.credit_limit, self.credit_used) > 0 && next.wrapping_sub(oldest) < ID_WINDOW
    }

    /// The stamps of the reliable pieces that are still wanted, among these and those waiting to go again.
    pub fn open_stamps<'a>(
        &'a self,
        cx: &'a Context,
        in_flight: impl Iterator<Item = &'a List<Piece>>,
    ) -> impl Iterator<Item = u16> {
        let store = &cx.outgoing;
        let waiting = self.lanes.iter(&store.lanes).map(|lane| &store.lanes[lane].resends);
        let pieces =
            in_flight.chain(waiting).flat_map(|list| list.iter(&store.pieces)).map(|id| &store.pieces[id]);
        let is_open = |message: &Outgoing| message.is_reliable() && message.is_live();
        pieces.filter(move |piece| is_open(&store.messages[piece.message])).map(|piece| piece.stamp)
    }

    /// When [`on_timer`](Self::on_timer) has something to do.
    pub fn deadline(&self, cx: &Context) -> Micros {
        match self.unsettled_reliable {
            0 => self.next_expiry,
            _ => self.next_expiry.min(self.progress_at + cx.rules.stall_timeout),
        }
    }

    /// Gives up what has expired. Returns whether the peer has stalled the reliable messages.
    pub fn on_timer(&mut self, cx: &mut Context) -> bool {
        if cx.now >= self.next_expiry {
            self.expire(cx);
        }
        if self.unsettled_reliable == 0 || cx.now < self.progress_at + cx.rules.stall_timeout {
            return false;
        }
        // Messages that only wait behind our own higher priorities are not the peer's fault.
        self.progress_at = cx.now;
        self.lanes.iter(&cx.outgoing.lanes).any(|id| {
            let lane = &cx.outgoing.lanes[id];
            let in_flight = lane.window.front().is_some_and(|oldest| cx.outgoing.messages[oldest].pieces > 0);
            lane.stream.mode.is_reliable() && (in_flight || !self.is_ready(cx, id))
        })
    }
}
