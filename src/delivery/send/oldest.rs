//! Finds what a peer can take that is short of room. It refuses whole packets, which looks like loss, but keeps room for
//! the oldest message of each stream.

use super::Sender;
use crate::base::memory::Id;
use crate::delivery::Context;
use crate::delivery::records::outgoing::{LaneList, Outgoing, Piece, SendState};

/// A piece that is lost after this many resends has most likely been refused: at 30% loss that is the fate of one in 50,000.
const REFUSED_AFTER: u8 = 8;
/// Then this many packets go to the oldest messages, which keeps the share of refused ones to what a path may lose.
const OLDEST_TURNS: u8 = 8;

/// What can be sent of one message.
#[derive(Clone, Copy)]
pub(super) enum NextPiece {
    Skip,
    Lost(Id<Piece>),
    Unsent,
}

impl Sender {
    pub(super) fn suspect_refusal(&mut self, lost: &Piece) {
        if lost.resends >= REFUSED_AFTER {
            self.oldest_turns = OLDEST_TURNS;
        }
    }

    /// What goes into the next packet, if that is one of [`OLDEST_TURNS`].
    #[inline]
    pub(super) fn take_oldest_turn(&mut self, cx: &Context) -> Option<(Id<Outgoing>, NextPiece)> {
        let turns_left = self.oldest_turns.checked_sub(1)?;
        self.choose_oldest(cx).inspect(|_| self.oldest_turns = turns_left)
    }

    /// The lanes take turns whatever their priority, since the receiver's buffers may be full of messages that wait for any
    /// of them. A message that it has begun to take comes first, because it may take no other until that one is whole.
    pub(super) fn choose_oldest(&self, cx: &Context) -> Option<(Id<Outgoing>, NextPiece)> {
        let store = &cx.outgoing;
        let heads = self.lanes.iter(&store.lanes).filter_map(|lane| store.lanes[lane].window.front());
        heads
            .filter_map(|oldest| Some((oldest, self.next_piece(cx, oldest)?)))
            .min_by_key(|&(oldest, _)| store.messages[oldest].acked_bytes == 0)
    }

    fn next_piece(&self, cx: &Context, id: Id<Outgoing>) -> Option<NextPiece> {
        let (store, message) = (&cx.outgoing, &cx.outgoing.messages[id]);
        let (lane, has_record) = (&store.lanes[message.lane], store.pieces.vacant() > 0);
        if message.lane_list == LaneList::Skips && has_record {
            return Some(NextPiece::Skip);
        }
        let lost = lane.resends.iter(&store.pieces).find(|&piece| store.pieces[piece].message == id);
        let is_half_taken =
            lane.queue.front() == Some(id) && message.state == SendState::Sending && message.acked_bytes > 0;
        let may_go_on = is_half_taken && has_record && !self.holds_back(message);
        lost.map(NextPiece::Lost).or(may_go_on.then_some(NextPiece::Unsent))
    }
}
