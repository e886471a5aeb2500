//! Chooses what goes into a packet.

use std::cmp::Reverse;

use super::oldest::NextPiece;
use super::{Lanes, Repeats, Sender};
use crate::base::memory::{Id, List};
use crate::base::{Counter, Slot};
use crate::config::limits::{FRAGMENT_UNIT, credit_cost};
use crate::delivery::records::outgoing::{Lane, LaneList, Outgoing, Piece, PieceKind, SendState};
use crate::delivery::{Body, Context, Fit, PacketWriter, Part, PartNumbers};
use crate::queues::{NO_VALUE, PacketEvent};

/// A message is not cut just to fill a smaller gap than this.
const MIN_FRAGMENT: usize = 4 * FRAGMENT_UNIT;
/// Enough for a byte to count for something at the highest weight.
const VIRTUAL_TIME_PER_BYTE: u64 = 256;
const MAX_CATCH_UP: u64 = 32 * 1024;

/// A packet being filled, and the pieces that must be followed to its ack or loss.
pub(super) struct PacketBuilder<'a, W> {
    pub packet: &'a mut W,
    pub pieces: List<Piece>,
    pub repeats: Repeats,
    slot: Slot,
    /// The connection's pieces before this packet, and those that it has added.
    earlier_pieces: u32,
    new_pieces: u32,
}

impl<W: PacketWriter> PacketBuilder<'_, W> {
    /// Recuts and skips need not ask, since they are what frees the other pieces.
    #[inline]
    pub fn has_spare_piece(&self, cx: &Context) -> bool {
        cx.outgoing.piece_quota.allows(self.earlier_pieces + self.new_pieces, cx.outgoing.pieces.vacant())
    }

    #[inline]
    fn write(&mut self, cx: &Context, part: &Part, piece: Piece) {
        let numbers = PartNumbers { piece: piece.numbers, ..cx.outgoing.messages[piece.message].numbers };
        self.packet.write(part, piece.bytes(cx), numbers);
    }

    /// Writes bytes that have never been sent.
    #[inline]
    fn put_first(&mut self, cx: &mut Context, part: &Part, piece: Piece) {
        let numbers = self.packet.numbers(part, cx.outgoing.messages[piece.message].numbers);
        cx.outgoing.messages[piece.message].numbers = numbers;
        self.put(cx, part, piece);
        if cx.is_recording {
            self.record_snapshot(cx, piece);
        }
    }

    #[cold]
    fn record_snapshot(&self, cx: &Context, piece: Piece) {
        let message = &cx.outgoing.messages[piece.message];
        if !message.is_reliable() && piece.offset + piece.len == message.len() {
            let waited = if piece.kind == PieceKind::Whole { cx.now - message.sent } else { NO_VALUE };
            let values = [self.packet.number(), message.delivery.channel().into(), waited];
            cx.record(self.slot, PacketEvent::SnapshotSent, values);
        }
    }

    /// Writes a new piece, and tracks it if its message needs that.
    #[inline]
    pub fn put(&mut self, cx: &mut Context, part: &Part, piece: Piece) {
        let Outgoing { numbers, round, .. } = cx.outgoing.messages[piece.message];
        let piece = Piece { numbers: numbers.piece, round, ..piece };
        self.write(cx, part, piece);
        if cx.outgoing.messages[piece.message].is_tracked() {
            self.new_pieces += u32::from(cx.outgoing.track(&mut self.pieces, piece));
        }
    }

    /// How many of `wanted` bytes a fragment carries here: all, a whole number of units, or none.
    fn fragment_len(&self, part: &Part, wanted: u32) -> Option<u32> {
        match self.packet.fragment_room(part) {
            room if room >= wanted as usize => Some(wanted),
            room if room >= MIN_FRAGMENT => Some((room - room % FRAGMENT_UNIT) as u32),
            _ => None,
        }
    }
}

impl Piece {
    pub(super) fn new(message: Id<Outgoing>, kind: PieceKind, offset: u32, len: u32) -> Self {
        Self { message, kind, offset, len, resends: 0, round: 0, numbers: 0 }
    }

    #[inline]
    fn bytes<'a>(&self, cx: &'a Context) -> &'a [u8] {
        &cx.completions.bytes(&cx.outgoing.messages[self.message].payload)[self.offset as usize..]
            [..self.len as usize]
    }

    fn body(&self, message: &Outgoing) -> Body {
        match self.kind {
            PieceKind::Whole => Body::Whole,
            PieceKind::Fragment => Body::Fragment { offset: self.offset, total: message.len() },
            PieceKind::Offer => Body::Offer { total: message.len(), round: self.round },
            PieceKind::Skip => Body::Skip { total: message.len() },
        }
    }
}

impl Sender {
    #[inline]
    fn begin_packet<'a, W>(&self, packet: &'a mut W, repeats: Repeats) -> PacketBuilder<'a, W> {
        PacketBuilder {
            packet,
            pieces: List::default(),
            repeats,
            slot: self.slot,
            earlier_pieces: self.pieces,
            new_pieces: 0,
        }
    }

    #[inline]
    fn end_packet<W>(&mut self, cx: &mut Context, builder: PacketBuilder<W>) -> List<Piece> {
        cx.outgoing.piece_quota.take(&mut self.pieces, builder.new_pieces);
        builder.pieces
    }

    /// Fills a packet by priority and weight, and returns the pieces in it.
    pub fn fill<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        packet: &mut W,
        lanes: Lanes,
        repeats: Repeats,
    ) -> List<Piece> {
        if lanes == Lanes::All
            && let Some(oldest) = self.take_oldest_turn(cx)
        {
            return self.fill_with_piece(cx, packet, oldest);
        }
        let mut builder = self.begin_packet(packet, repeats);
        // Repeats get a quarter of the packet and whatever new data leaves, never more.
        let floor = builder.packet.remaining() * 3 / 4;
        let more_repeats = self.write_repeats(cx, &mut builder, floor);
        cx.outgoing.fills += 1;
        while let Some(lane) = self.next_lane(cx, lanes) {
            let before = builder.packet.remaining();
            // The lane must outlive its last message, which may settle as it is written.
            cx.outgoing.lanes[lane].messages += 1;
            self.write_lane(cx, &mut builder, lane);
            cx.outgoing.lanes[lane].served_in = cx.outgoing.fills;
            self.charge(&mut cx.outgoing.lanes[lane], before - builder.packet.remaining());
            self.leave_lane(cx, lane);
        }
        if more_repeats {
            self.write_repeats(cx, &mut builder, 0);
        }
        self.end_packet(cx, builder)
    }

    /// Writes at most one piece, of a message that has none before it on its stream.
    pub fn fill_with_oldest<W: PacketWriter>(&mut self, cx: &mut Context, packet: &mut W) -> List<Piece> {
        self.choose_oldest(cx).map(|oldest| self.fill_with_piece(cx, packet, oldest)).unwrap_or_default()
    }

    /// The message's lane then goes to the end of the line.
    fn fill_with_piece<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        packet: &mut W,
        (message, next): (Id<Outgoing>, NextPiece),
    ) -> List<Piece> {
        let mut builder = self.begin_packet(packet, Repeats::NONE);
        let lane = cx.outgoing.messages[message].lane;
        self.lanes.remove(&mut cx.outgoing.lanes, lane);
        self.lanes.push_back(&mut cx.outgoing.lanes, lane);
        cx.outgoing.lanes[lane].messages += 1;
        match next {
            NextPiece::Skip => write_skip(cx, &mut builder, message),
            NextPiece::Lost(piece) => self.write_resend(cx, &mut builder, lane, piece),
            NextPiece::Unsent => self.write_fragment(cx, &mut builder, message),
        };
        self.leave_lane(cx, lane);
        self.end_packet(cx, builder)
    }

    /// Writes a lost packet's pieces into another of the same size, but for those that are given up.
    pub fn refill<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        packet: &mut W,
        mut lost: List<Piece>,
    ) -> List<Piece> {
        let mut builder = self.begin_packet(packet, Repeats::NONE);
        while let Some(id) = lost.pop_front(&mut cx.outgoing.pieces) {
            if self.should_resend(cx, cx.outgoing.pieces[id]) {
                resend(cx, &mut builder, id);
            } else {
                self.drop_piece(cx, id);
            }
        }
        self.end_packet(cx, builder)
    }

    /// A lane that has been blocked may catch up on the others, but only so far.
    fn charge(&mut self, lane: &mut Lane, bytes: usize) {
        if bytes > 0 {
            let start =
                lane.virtual_time.max(self.virtual_time.saturating_sub(MAX_CATCH_UP * VIRTUAL_TIME_PER_BYTE));
            self.virtual_time = self.virtual_time.max(start);
            lane.virtual_time = start + bytes as u64 * VIRTUAL_TIME_PER_BYTE / u64::from(lane.weight);
        }
    }

    fn next_lane(&self, cx: &Context, open: Lanes) -> Option<Id<Lane>> {
        let lanes = &cx.outgoing.lanes;
        self.lanes
            .iter(lanes)
            .filter(|&lane| lanes[lane].served_in != cx.outgoing.fills && self.is_ready(cx, lane))
            .filter(|&lane| open == Lanes::All || self.is_urgent(cx, lane))
            .min_by_key(|&lane| (Reverse(lanes[lane].priority), lanes[lane].virtual_time))
    }

    /// Skips and resends go first, since the receiver may be waiting for them. Stops at the first
    /// thing that cannot go, which keeps the lane in order.
    fn write_lane<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        builder: &mut PacketBuilder<W>,
        lane: Id<Lane>,
    ) -> Option<()> {
        loop {
            let lists = &cx.outgoing.lanes[lane];
            // The last record is for `fill_with_oldest`, in case all the others hold pieces that the peer has no room for.
            if let Some(message) = lists.skips.front().filter(|_| cx.outgoing.pieces.vacant() > 1) {
                write_skip(cx, builder, message)?;
            } else if let Some(piece) = cx.outgoing.next_resend(lists) {
                self.write_resend(cx, builder, lane, piece)?;
            } else {
                self.write_queued(cx, builder, lane, lists.queue.front()?)?;
            }
        }
    }

    fn write_queued<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        builder: &mut PacketBuilder<W>,
        lane: Id<Lane>,
        id: Id<Outgoing>,
    ) -> Option<()> {
        let message = &cx.outgoing.messages[id];
        // Dropping a half-sent unreliable message would only waste the first half.
        if cx.now > message.expires_at && (message.cursor == 0 || message.delivery.deadline().is_some()) {
            self.give_up(cx, id, Counter::DroppedExpired);
            return Some(());
        }
        if message.is_tracked() && !builder.has_spare_piece(cx) {
            return None;
        }
        match message.state {
            SendState::Queued if !self.can_start(cx, message) => None,
            SendState::Queued if message.needs_offer(&cx.rules) => self.write_offer(cx, builder, id),
            SendState::Recalled => self.write_offer(cx, builder, id),
            SendState::Queued => {
                match builder.packet.fit(&message.part(Body::Whole), message.payload.len()) {
                    Fit::Here => {
                        self.write_whole(cx, builder, id);
                        Some(())
                    }
                    Fit::NextPacket => None,
                    Fit::Nowhere => self.write_fragment(cx, builder, id),
                }
            }
            SendState::Sending if !self.holds_back(message) => {
                self.offer_next(cx, builder, lane, id);
                self.write_fragment(cx, builder, id)
            }
            _ => None,
        }
    }

    /// Gives a reliable message its id and debits its credit.
    #[inline]
    fn start(&mut self, cx: &mut Context, id: Id<Outgoing>, state: SendState) {
        let store = &mut cx.outgoing;
        let message = &mut store.messages[id];
        message.state = state;
        if message.is_reliable() {
            message.id = store.next_ids.take(self.slot, message.delivery.stream());
            self.credit_used = self.credit_used.wrapping_add(credit_cost(message.payload.len()));
            store.lanes[message.lane].window.push_back(&mut store.messages, id);
        }
    }

    #[inline]
    fn write_whole<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        builder: &mut PacketBuilder<W>,
        id: Id<Outgoing>,
    ) {
        self.start(cx, id, SendState::Sending);
        let message = &cx.outgoing.messages[id];
        let len = message.len();
        builder.put_first(cx, &message.part(Body::Whole), Piece::new(id, PieceKind::Whole, 0, len));
        if self.advance(cx, id, len) {
            Self::plan_repeats(cx, id, builder.repeats);
        }
    }

    fn write_fragment<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        builder: &mut PacketBuilder<W>,
        id: Id<Outgoing>,
    ) -> Option<()> {
        let (message, packet) = (&cx.outgoing.messages[id], builder.packet.number());
        let (offset, total) = (message.cursor, message.len());
        let first_packet = if offset == 0 { packet } else { message.sent };
        let part_of = |message: &Outgoing| {
            let part = message.part(Body::Fragment { offset, total });
            if message.is_reliable() { part } else { Part { id: (packet - first_packet) as u32, ..part } }
        };
        let len = builder.fragment_len(&part_of(message), total - offset)?;
        if message.state == SendState::Queued {
            self.start(cx, id, SendState::Sending);
        }
        cx.outgoing.messages[id].sent = first_packet;
        let part = part_of(&cx.outgoing.messages[id]);
        builder.put_first(cx, &part, Piece::new(id, PieceKind::Fragment, offset, len));
        self.advance(cx, id, len);
        (offset + len == total).then_some(())
    }

    /// Notes that `len` more bytes have gone. Returns whether the message is still to be followed.
    #[inline]
    fn advance(&mut self, cx: &mut Context, id: Id<Outgoing>, len: u32) -> bool {
        self.dequeue(cx, id, len);
        let message = &cx.outgoing.messages[id];
        if message.cursor < message.len() {
            return true;
        }
        let tracked = message.is_tracked();
        cx.outgoing.move_to(id, LaneList::None);
        if !tracked {
            self.settle(cx, id);
        }
        tracked
    }

    fn write_offer<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        builder: &mut PacketBuilder<W>,
        id: Id<Outgoing>,
    ) -> Option<()> {
        let message = &cx.outgoing.messages[id];
        let (body, state) = (Body::Offer { total: message.len(), round: message.round }, message.state);
        (builder.packet.fit(&cx.outgoing.messages[id].part(body), 0) == Fit::Here).then(|| {
            match state {
                SendState::Recalled => cx.outgoing.messages[id].state = SendState::Offered,
                _ => self.start(cx, id, SendState::Offered),
            }
            builder.put(cx, &cx.outgoing.messages[id].part(body), Piece::new(id, PieceKind::Offer, 0, 0));
        })
    }

    /// Offers the message behind the one being sent, so that its grant is back in time. Offers
    /// go one at a time, so a later message never holds the buffer that an earlier one needs.
    fn offer_next<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        builder: &mut PacketBuilder<W>,
        lane: Id<Lane>,
        head: Id<Outgoing>,
    ) {
        let (lane, messages) = (&cx.outgoing.lanes[lane], &cx.outgoing.messages);
        if let Some(next) = lane.queue.after(messages, head)
            && builder.has_spare_piece(cx)
            && messages[next].state == SendState::Queued
            && messages[next].needs_offer(&cx.rules)
            && self.can_start(cx, &messages[next])
        {
            self.write_offer(cx, builder, next);
        }
    }

    fn write_resend<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        builder: &mut PacketBuilder<W>,
        lane: Id<Lane>,
        id: Id<Piece>,
    ) -> Option<()> {
        let piece = cx.outgoing.pieces[id];
        let message = &cx.outgoing.messages[piece.message];
        let answered = piece.kind == PieceKind::Offer && message.state != SendState::Offered;
        if piece.round != message.round {
        } else if message.is_live() && (message.superseded || cx.now > message.expires_at) {
            let cause = if message.superseded { Counter::DroppedSuperseded } else { Counter::DroppedExpired };
            self.give_up(cx, piece.message, cause);
        } else if message.is_live() && !answered {
            // Cutting only what no packet holds keeps repeated loss from shredding a message.
            return match builder.packet.fit(&message.part(piece.body(message)), piece.len as usize) {
                Fit::Here => {
                    cx.outgoing.lanes[lane].resends.remove(&mut cx.outgoing.pieces, id);
                    resend(cx, builder, id);
                    Some(())
                }
                Fit::NextPacket => None,
                Fit::Nowhere => recut(cx, builder, lane, id),
            };
        }
        cx.outgoing.lanes[lane].resends.remove(&mut cx.outgoing.pieces, id);
        self.drop_piece(cx, id);
        Some(())
    }
}

fn write_skip<W: PacketWriter>(
    cx: &mut Context,
    builder: &mut PacketBuilder<W>,
    id: Id<Outgoing>,
) -> Option<()> {
    let message = &cx.outgoing.messages[id];
    let part = Part { key: None, receipt: false, ..message.part(Body::Skip { total: message.len() }) };
    (builder.packet.fit(&part, 0) == Fit::Here).then(|| {
        builder.put(cx, &part, Piece::new(id, PieceKind::Skip, 0, 0));
        cx.outgoing.move_to(id, LaneList::None);
    })
}

/// Moves a lost piece into this packet. It needs no new record, so it can always make progress.
fn resend<W: PacketWriter>(cx: &mut Context, builder: &mut PacketBuilder<W>, id: Id<Piece>) {
    let store = &mut cx.outgoing;
    builder.pieces.push_back(&mut store.pieces, id);
    let piece = &mut store.pieces[id];
    piece.resends = piece.resends.saturating_add(1);
    let piece = *piece;
    let message = &cx.outgoing.messages[piece.message];
    cx.count_resend(builder.slot, message.delivery.channel());
    builder.write(cx, &message.part(piece.body(message)), piece);
    if piece.kind == PieceKind::Whole {
        let message = &mut cx.outgoing.messages[piece.message];
        (message.recovering, message.resends) = (false, message.resends.saturating_add(1));
        Sender::plan_repeats(cx, piece.message, builder.repeats);
    }
}

/// Sends the start of a lost piece that the path has become too narrow for.
fn recut<W: PacketWriter>(
    cx: &mut Context,
    builder: &mut PacketBuilder<W>,
    lane: Id<Lane>,
    id: Id<Piece>,
) -> Option<()> {
    let store = &mut cx.outgoing;
    if store.pieces.vacant() == 0 {
        // Those behind it may fit as they are, and their acks will free a record.
        store.lanes[lane].resends.remove(&mut store.pieces, id);
        store.lanes[lane].resends.push_back(&mut store.pieces, id);
        return None;
    }
    let piece = Piece { kind: PieceKind::Fragment, ..store.pieces[id] };
    let message = &store.messages[piece.message];
    let part = message.part(piece.body(message));
    let len = builder.fragment_len(&part, piece.len)?;
    store.pieces[id] = Piece { offset: piece.offset + len, len: piece.len - len, ..piece };
    builder.put(cx, &part, Piece { len, resends: piece.resends.saturating_add(1), ..piece });
    cx.count_resend(builder.slot, part.stream.channel);
    None
}
