//! Carries a sender through a hot restart: its unsettled messages, and the pieces of them that are in flight or lost.

use std::collections::HashMap;

use super::{Sender, weight_of};
use crate::base::Delivery;
use crate::base::memory::{Id, List};
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, enum_field, require};
use crate::base::time::{Micros, NEVER};
use crate::delivery::Context;
use crate::delivery::records::outgoing::{LaneList, Outgoing, Piece, PieceKind, SendState};
use crate::queues::{PayloadReader, PayloadWriter};

enum_field!(
    SendState,
    [
        SendState::Queued,
        SendState::Offered,
        SendState::Recalled,
        SendState::Sending,
        SendState::Skipping,
        SendState::Acked
    ]
);
enum_field!(PieceKind, [PieceKind::Whole, PieceKind::Fragment, PieceKind::Offer, PieceKind::Skip]);

const NO_ROOM: RestoreError = RestoreError::NoRoom("max_queued_messages");
/// Beyond any deadline, and far from an overflow.
const LATEST_EXPIRY: Micros = NEVER / 2;

/// Each saved message's place in its list, by the index of its record.
pub(crate) struct SavedMessages(HashMap<usize, usize>);

impl SavedMessages {
    /// Those of settled messages no longer matter.
    pub fn save_pieces(&self, out: &mut StateWriter, cx: &Context, pieces: impl Iterator<Item = Id<Piece>>) {
        let saved = |piece: Piece| {
            let place = *self.0.get(&piece.message.index())?;
            Some((place, piece.kind, (piece.offset, piece.len), piece.resends, piece.round))
        };
        out.fields(pieces.filter_map(|id| saved(cx.outgoing.pieces[id])));
    }
}

pub(crate) struct RestoredMessages(Vec<Id<Outgoing>>);

impl Sender {
    /// An unreliable message that waits for its receipt is on no list, and is found through `in_flight`.
    pub fn save(
        &self,
        out: &mut StateWriter,
        (cx, payloads): (&Context, &mut PayloadWriter),
        in_flight: impl Iterator<Item = Id<Piece>>,
    ) -> SavedMessages {
        out.put((self.credit_used, self.credit_limit));
        cx.outgoing.next_ids.save(out, self.slot);
        let (store, mut saved) = (&cx.outgoing, SavedMessages(HashMap::new()));
        let lanes = || self.lanes.iter(&store.lanes).map(|lane| &store.lanes[lane]);
        let listed = lanes()
            .flat_map(|lane| lane.window.iter(&store.messages).chain(lane.queue.iter(&store.messages)));
        let unsettled = listed.chain(in_flight.map(|piece| store.pieces[piece].message)).filter(|&id| {
            let place = saved.0.len();
            store.messages[id].state != SendState::Settled
                && *saved.0.entry(id.index()).or_insert(place) == place
        });
        out.list(unsettled, |out, id| {
            let message = &store.messages[id];
            payloads.save(out.put(message.delivery), &cx.completions, &message.payload);
            out.put((message.state, message.id, message.round, message.cursor, message.acked_bytes));
            out.put((message.went_whole, message.recovering, message.superseded, message.resends));
            out.put((message.sent, Some(message.expires_at).filter(|&at| at != NEVER)));
        });
        saved.save_pieces(out, cx, lanes().flat_map(|lane| lane.resends.iter(&store.pieces)));
        saved
    }

    /// On a new sender, whose next packet has this number.
    pub fn restore(
        &mut self,
        input: &mut StateReader,
        (cx, payloads): (&mut Context, &mut PayloadReader),
        next_packet: u64,
    ) -> Restored<RestoredMessages> {
        (self.credit_used, self.credit_limit) = input.get()?;
        cx.outgoing.next_ids.restore(input, self.slot)?;
        let mut messages = RestoredMessages(Vec::new());
        while input.has_item()? {
            let message = self.read_message(input, (cx, payloads), next_packet)?;
            messages.0.push(self.enter(cx, message)?);
        }
        let mut lost = self.restore_pieces(input, cx, &messages)?;
        while let Some(piece) = lost.pop_front(&mut cx.outgoing.pieces) {
            let lane = cx.outgoing.messages[cx.outgoing.pieces[piece].message].lane;
            cx.outgoing.lanes[lane].resends.push_back(&mut cx.outgoing.pieces, piece);
        }
        self.stall.restart(cx.now);
        Ok(messages)
    }

    fn read_message(
        &mut self,
        input: &mut StateReader,
        (cx, payloads): (&mut Context, &mut PayloadReader),
        next_packet: u64,
    ) -> Restored<Outgoing> {
        let delivery: Delivery = input.get()?;
        require(cx.rules.allows_key(delivery.stream(), delivery.key()))?;
        let payload = payloads.restore(
            input,
            cx.connection_id(self.slot),
            (delivery.messages(), delivery.is_reportable()),
        )?;
        let lane = self
            .find_lane(cx, delivery.stream())
            .or_else(|| self.open_lane(cx, delivery.stream()))
            .ok_or(NO_ROOM)?;
        let mut message = Outgoing::new(lane, delivery, payload, (cx.outgoing.pass, cx.now), NEVER);
        (message.state, message.id, message.round, message.cursor, message.acked_bytes) = input.get()?;
        (message.went_whole, message.recovering, message.superseded, message.resends) = input.get()?;
        let (sent, expires_at): (u64, Option<Micros>) = input.get()?;
        (message.sent, message.expires_at) = (sent, expires_at.unwrap_or(NEVER));
        let is_consistent = match message.state {
            SendState::Queued => message.cursor == 0 && sent <= cx.now,
            SendState::Sending => {
                message.is_reliable() || message.cursor == message.len() || sent <= next_packet
            }
            SendState::Offered | SendState::Recalled => message.is_reliable() && message.cursor == 0,
            _ => message.is_reliable() && message.cursor == message.len(),
        };
        let has_expiry = delivery.deadline().is_none() || message.expires_at < LATEST_EXPIRY;
        require(is_consistent && has_expiry && message.cursor.max(message.acked_bytes) <= message.len())?;
        Ok(message)
    }

    /// Puts a message on the lists that its state calls for. A skip that was in flight goes once more.
    fn enter(&mut self, cx: &mut Context, message: Outgoing) -> Restored<Id<Outgoing>> {
        let Outgoing { lane, state, delivery, superseded, .. } = message;
        let (unsent, store) = (message.len() - message.cursor, &mut cx.outgoing);
        self.backlog += u64::from(unsent);
        self.held = self.held.wrapping_add(weight_of(message.payload.len()));
        if delivery.deadline().is_some() {
            self.next_expiry = self.next_expiry.min(message.expires_at + 1);
        }
        let id = store.messages.insert(message).or(Err(NO_ROOM))?;
        store.lanes[lane].messages += 1;
        store.lanes[lane].backlog += unsent;
        self.unsettled_reliable += u32::from(delivery.mode().is_reliable());
        if delivery.mode().is_reliable() && state != SendState::Queued {
            store.lanes[lane].window.push_back(&mut store.messages, id);
        }
        match state {
            SendState::Skipping => store.move_to(id, LaneList::Skips),
            SendState::Acked | SendState::Sending if unsent == 0 => {}
            _ => store.move_to(id, LaneList::Queue),
        }
        if delivery.mode().is_sequenced() && (!superseded || state == SendState::Queued) {
            let (track, messages) = store.track_of(&cx.rules, self.slot, id);
            track.push_back(messages, id);
        }
        Ok(id)
    }

    pub fn restore_pieces(
        &mut self,
        input: &mut StateReader,
        cx: &mut Context,
        messages: &RestoredMessages,
    ) -> Restored<List<Piece>> {
        let (mut pieces, store) = (List::default(), &mut cx.outgoing);
        while let Some((place, kind, (offset, len), resends, round)) =
            input.next::<(usize, _, (u32, u32), _, _)>()?
        {
            let id = *messages.0.get(place).ok_or(RestoreError::Damaged)?;
            let message = &store.messages[id];
            require(
                message.state != SendState::Queued
                    && offset.checked_add(len).is_some_and(|end| end <= message.len()),
            )?;
            let piece = Piece { resends, round, ..Piece::new(id, kind, offset, len) };
            store.track(&mut pieces, piece).then_some(()).ok_or(NO_ROOM)?;
            store.piece_quota.take(&mut self.pieces, 1);
        }
        Ok(pieces)
    }
}
