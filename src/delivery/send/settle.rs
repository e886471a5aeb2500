//! Follows messages to their end: acknowledged, given up, or dropped with the connection.

use super::{Sender, weight_of};
use crate::base::memory::{Id, List};
use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::base::{Counter, Mode};
use crate::config::GiveUp;
use crate::config::limits::OFFER_THRESHOLD;
use crate::delivery::Context;
use crate::delivery::records::outgoing::{Lane, LaneList, Outgoing, Piece, PieceKind, SendState};
use crate::queues::Mishap;

/// Deadlines are found by looking at every message, so the look is not taken more often than this.
const EXPIRY_INTERVAL: Micros = 10 * MILLISECOND;

impl Sender {
    /// The path has carried a packet, whatever was in it.
    #[inline]
    pub fn on_carried(&mut self, bytes: u16) {
        self.carried = self.carried.saturating_add(bytes);
    }

    /// The packet that carried these pieces has arrived.
    pub fn on_acked(&mut self, cx: &mut Context, mut pieces: List<Piece>) {
        while let Some(id) = pieces.pop_front(&mut cx.outgoing.pieces) {
            let piece = cx.outgoing.pieces[id];
            let message = &mut cx.outgoing.messages[piece.message];
            // Without offers, a large message's first ack ends its wait for a buffer, as a grant would.
            let is_granted = message.payload.len() > OFFER_THRESHOLD
                && message.acked_bytes == 0
                && !cx.rules.capabilities.has_credit;
            // With little queued, little memory is at stake, and any ack counts as progress.
            if message.is_reliable() && (is_granted || self.backlog <= OFFER_THRESHOLD as u64) {
                self.stall.restart(cx.now);
            } else if message.is_reliable() {
                // A transfer that shares a slow path with other messages makes what progress it can.
                let is_transfer = cx.outgoing.lanes[message.lane].backlog > 0;
                let beside = if is_transfer { std::mem::take(&mut self.carried) } else { 0 };
                self.stall.on_bytes(cx.now, piece.len.max(beside.into()) as usize);
            }
            let complete = match piece.kind {
                _ if piece.round != message.round => false,
                PieceKind::Whole => message.is_live(),
                PieceKind::Fragment => {
                    message.acked_bytes += piece.len;
                    message.is_live() && message.acked_bytes == message.len()
                }
                PieceKind::Skip => message.state == SendState::Skipping,
                PieceKind::Offer => false,
            };
            if complete {
                self.on_complete(cx, piece.message);
            }
            self.drop_piece(cx, id);
        }
    }

    /// The peer has all of a message, or its skip. An ordered message's receipt waits for those before
    /// it, since the peer drops out-of-order messages when the connection ends. The caller's piece keeps
    /// the lane alive.
    #[inline]
    fn on_complete(&mut self, cx: &mut Context, id: Id<Outgoing>) {
        let message = &mut cx.outgoing.messages[id];
        let (lane, has_receipt) = (message.lane, message.is_live() && message.delivery.receipt().is_some());
        if has_receipt && message.delivery.mode() == Mode::ReliableOrdered {
            message.state = SendState::Acked;
            cx.outgoing.move_to(id, LaneList::None);
        } else {
            if has_receipt {
                self.report(cx, id, true);
            }
            self.settle(cx, id);
        }
        while let Some(oldest) = cx.outgoing.lanes[lane].window.front()
            && cx.outgoing.messages[oldest].state == SendState::Acked
        {
            self.report(cx, oldest, true);
            self.settle(cx, oldest);
        }
    }

    /// The packet that carried these pieces is declared lost.
    pub fn on_lost(&mut self, cx: &mut Context, mut pieces: List<Piece>) {
        while let Some(id) = pieces.pop_front(&mut cx.outgoing.pieces) {
            if self.should_resend(cx, cx.outgoing.pieces[id]) {
                self.suspect_refusal(&cx.outgoing.pieces[id]);
                cx.outgoing.queue_resend(id);
            } else {
                self.drop_piece(cx, id);
            }
        }
    }

    /// Takes the reliable pieces of a packet that is overdue, for a probe to carry. The unreliable
    /// ones stay, because their receipts must wait until the packet is acknowledged or lost.
    pub fn on_overdue(&mut self, cx: &mut Context, pieces: &mut List<Piece>) -> bool {
        let mut overdue: List<Piece> = List::default();
        let mut next = pieces.front();
        while let Some(id) = next {
            let store = &mut cx.outgoing;
            next = pieces.after(&store.pieces, id);
            let message = &store.messages[store.pieces[id].message];
            if message.is_reliable() && !matches!(message.state, SendState::Acked | SendState::Settled) {
                pieces.remove(&mut store.pieces, id);
                overdue.push_back(&mut store.pieces, id);
            }
        }
        let found = !overdue.is_empty();
        self.on_lost(cx, overdue);
        found
    }

    pub(super) fn should_resend(&mut self, cx: &mut Context, piece: Piece) -> bool {
        let message = &mut cx.outgoing.messages[piece.message];
        let resends = match piece.kind {
            PieceKind::Skip => {
                if message.state == SendState::Skipping {
                    cx.outgoing.move_to(piece.message, LaneList::Skips);
                }
                return false;
            }
            _ if !message.is_live() || piece.round != message.round => return false,
            _ if !message.is_reliable() => {
                self.abandon(cx, piece.message, true);
                return false;
            }
            PieceKind::Offer => return message.state == SendState::Offered,
            PieceKind::Whole if message.recovering => return false,
            PieceKind::Whole => message.resends,
            PieceKind::Fragment => piece.resends,
        };
        if message.superseded || !message.delivery.may_resend_after(resends) {
            // Another whole copy that is still in flight may yet deliver it.
            if piece.kind == PieceKind::Fragment || message.pieces == 1 {
                let cause =
                    if message.superseded { Counter::DroppedSuperseded } else { Counter::DroppedExpired };
                self.give_up(cx, piece.message, cause);
            }
            return false;
        }
        if piece.kind == PieceKind::Whole {
            message.recovering = true;
            cx.outgoing.move_to(piece.message, LaneList::None);
        }
        true
    }

    /// Stops trying to deliver a live message, and counts why.
    pub(super) fn give_up(&mut self, cx: &mut Context, id: Id<Outgoing>, cause: Counter) {
        let Outgoing { delivery, state, .. } = cx.outgoing.messages[id];
        self.has_dropped |= state == SendState::Queued;
        cx.count_each(cause, &delivery);
        cx.stats.channels.count(self.slot, delivery.channel(), Mishap::DroppedOutgoing, delivery.messages());
        let tell =
            delivery.receipt().is_some() || (cause == Counter::DroppedExpired && delivery.is_reportable());
        self.abandon(cx, id, tell);
    }

    fn abandon(&mut self, cx: &mut Context, id: Id<Outgoing>, tell: bool) {
        if tell {
            self.report(cx, id, false);
        }
        self.dequeue(cx, id, cx.outgoing.messages[id].len() - cx.outgoing.messages[id].cursor);
        let message = &mut cx.outgoing.messages[id];
        if message.is_reliable()
            && message.state != SendState::Queued
            && cx.rules.capabilities.give_up == GiveUp::Skip
        {
            message.state = SendState::Skipping;
            cx.outgoing.move_to(id, LaneList::Skips);
        } else {
            self.settle(cx, id);
        }
    }

    fn report(&self, cx: &mut Context, id: Id<Outgoing>, delivered: bool) {
        let message = &mut cx.outgoing.messages[id];
        cx.events.send_receipt(self.slot, &mut message.payload, &message.delivery, delivered);
    }

    /// Takes a message off every list. Its record goes once no piece refers to it.
    #[inline]
    pub(super) fn settle(&mut self, cx: &mut Context, id: Id<Outgoing>) {
        let store = &mut cx.outgoing;
        store.move_to(id, LaneList::None);
        let message = &mut store.messages[id];
        message.state = SendState::Settled;
        let (lane, stream) = (message.lane, message.delivery.stream());
        if stream.mode.is_reliable() {
            self.unsettled_reliable -= 1;
            store.lanes[lane].window.remove(&mut store.messages, id);
        }
        if stream.mode.is_sequenced() {
            let (track, messages) = store.track_of(&cx.rules, self.slot, id);
            track.remove(messages, id);
        }
        self.free_if_unused(cx, id);
    }

    /// Frees a piece that is on no list.
    #[inline]
    pub(super) fn drop_piece(&mut self, cx: &mut Context, id: Id<Piece>) {
        let message = cx.outgoing.pieces[id].message;
        cx.outgoing.pieces.remove(id);
        cx.outgoing.piece_quota.give_back(&mut self.pieces);
        cx.outgoing.messages[message].pieces -= 1;
        self.free_if_unused(cx, message);
    }

    #[inline]
    fn free_if_unused(&mut self, cx: &mut Context, id: Id<Outgoing>) {
        let message = &mut cx.outgoing.messages[id];
        if message.state != SendState::Settled || message.pieces > 0 {
            return;
        }
        let (lane, payload) = (message.lane, std::mem::take(&mut message.payload));
        self.held = self.held.wrapping_sub(weight_of(payload.len()));
        cx.completions.complete(self.slot, payload, message.delivery.messages());
        cx.outgoing.messages.remove(id);
        self.leave_lane(cx, lane);
    }

    #[inline]
    pub(super) fn leave_lane(&mut self, cx: &mut Context, lane: Id<Lane>) {
        let lanes = &mut cx.outgoing.lanes;
        lanes[lane].messages -= 1;
        if lanes[lane].messages == 0 {
            self.lanes.remove(lanes, lane);
            lanes.remove(lane);
        }
    }

    /// Calls `visit` on each unsettled message that has an id or is queued. It may settle that one.
    fn for_each_message(
        &mut self,
        cx: &mut Context,
        mut visit: impl FnMut(&mut Self, &mut Context, Id<Outgoing>),
    ) {
        let mut next_lane = self.lanes.front();
        while let Some(lane) = next_lane {
            next_lane = self.lanes.after(&cx.outgoing.lanes, lane);
            cx.outgoing.lanes[lane].messages += 1;
            let mut next = cx.outgoing.lanes[lane].window.front();
            while let Some(id) = next {
                next = cx.outgoing.lanes[lane].window.after(&cx.outgoing.messages, id);
                visit(self, cx, id);
            }
            next = cx.outgoing.lanes[lane].queue.front();
            while let Some(id) = next {
                next = cx.outgoing.lanes[lane].queue.after(&cx.outgoing.messages, id);
                visit(self, cx, id);
            }
            self.leave_lane(cx, lane);
        }
    }

    pub(super) fn expire(&mut self, cx: &mut Context) {
        let mut earliest = NEVER;
        self.for_each_message(cx, |sender, cx, id| {
            let message = &cx.outgoing.messages[id];
            if !message.is_live() || message.delivery.deadline().is_none() {
            } else if cx.now > message.expires_at {
                sender.give_up(cx, id, Counter::DroppedExpired);
            } else {
                earliest = earliest.min(message.expires_at + 1);
            }
        });
        self.next_expiry = earliest.max(cx.now + EXPIRY_INTERVAL);
    }

    /// Takes on what waited for an earlier peer, which has acknowledged every reliable message that had begun.
    pub fn take_queue(&mut self, cx: &mut Context, earlier: Self) {
        *self = Self {
            credit_used: self.credit_used,
            credit_limit: self.credit_limit,
            is_on_hold: false,
            ..earlier
        };
        cx.outgoing.next_ids.reset(self.slot);
        self.stall.restart(cx.now);
        self.for_each_message(cx, |sender, cx, id| {
            if cx.outgoing.messages[id].state == SendState::Sending {
                sender.give_up(cx, id, Counter::DroppedBacklog);
            }
        });
    }

    /// Drops the pieces of a packet whose connection is ending.
    pub fn forget(&mut self, cx: &mut Context, mut pieces: List<Piece>) {
        while let Some(id) = pieces.pop_front(&mut cx.outgoing.pieces) {
            let message = cx.outgoing.pieces[id].message;
            self.forget_message(cx, message);
            self.drop_piece(cx, id);
        }
    }

    fn forget_message(&mut self, cx: &mut Context, id: Id<Outgoing>) {
        let message = &cx.outgoing.messages[id];
        if message.is_live() || message.state == SendState::Acked {
            cx.count_each(Counter::DroppedClosed, &message.delivery);
        }
        if message.state != SendState::Settled {
            self.settle(cx, id);
        }
    }

    /// Returns every message to the game, as soon as its pieces in flight have been forgotten.
    pub fn clear(&mut self, cx: &mut Context) {
        self.for_each_message(cx, Self::forget_message);
        let mut next = self.lanes.front();
        while let Some(lane) = next {
            next = self.lanes.after(&cx.outgoing.lanes, lane);
            let waiting = std::mem::take(&mut cx.outgoing.lanes[lane].resends);
            self.forget(cx, waiting);
        }
        (self.backlog, self.next_expiry) = (0, NEVER);
        cx.outgoing.next_ids.reset(self.slot);
        self.publish_backlog(cx);
    }
}
