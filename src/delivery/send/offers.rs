//! Acts on what a receiver says about the buffer of a large message.

use super::Sender;
use crate::base::memory::{Id, PAGE};
use crate::base::{Counter, StreamId};
use crate::config::limits::reassembly_size;
use crate::delivery::records::outgoing::{Lane, LaneList, Outgoing, SendState, SendStore};
use crate::delivery::{Answer, Context, next_round};

/// How far into a stream's window a recalled message is looked for. Recalls are repeated, so one that is
/// further in is found once those before it are settled.
const RECALL_DEPTH: usize = 8;

impl Sender {
    pub fn on_answer(&mut self, cx: &mut Context, stream: StreamId, id: u16, answer: Answer) {
        let Some(lane) = self.find_lane(cx, stream) else { return };
        match answer {
            Answer::Grant => self.on_grant(cx, lane, id),
            Answer::Recall { round } => self.on_recall(cx, lane, id, round),
        }
    }

    /// Messages that have an id lie at the front of the queue.
    fn on_grant(&mut self, cx: &mut Context, lane: Id<Lane>, id: u16) {
        let SendStore { lanes, messages, .. } = &mut cx.outgoing;
        let granted = lanes[lane]
            .queue
            .iter(messages)
            .take_while(|&queued| messages[queued].state != SendState::Queued)
            .find(|&queued| messages[queued].state == SendState::Offered && messages[queued].id == id);
        if let Some(granted) = granted {
            messages[granted].state = SendState::Sending;
            self.stall.restart(cx.now);
        }
    }

    fn on_recall(&mut self, cx: &mut Context, lane: Id<Lane>, id: u16, round: u8) {
        let SendStore { lanes, messages, .. } = &cx.outgoing;
        let is_named = |message: &Outgoing| {
            message.id == id && message.is_live() && reassembly_size(message.payload.len()) > PAGE
        };
        let mut oldest = lanes[lane].window.iter(messages).take(RECALL_DEPTH);
        let Some(recalled) = oldest.find(|&message| is_named(&messages[message])) else { return };
        drop(oldest);
        self.stall.excuse(cx.now);
        if round != next_round(messages[recalled].round) {
        } else if messages[recalled].superseded {
            self.give_up(cx, recalled, Counter::DroppedSuperseded);
        } else {
            self.start_again(cx, recalled, round);
        }
    }

    /// Its pieces that are still in flight are of the old round, and count for nothing.
    fn start_again(&mut self, cx: &mut Context, id: Id<Outgoing>, round: u8) {
        let store = &mut cx.outgoing;
        store.move_to(id, LaneList::Queue);
        let message = &mut store.messages[id];
        let (lane, sent, own_id) =
            (&mut store.lanes[message.lane], std::mem::take(&mut message.cursor), message.id);
        (message.state, message.round, message.acked_bytes) = (SendState::Recalled, round, 0);
        (message.went_whole, message.recovering) = (false, false);
        (lane.backlog, self.backlog) = (lane.backlog + sent, self.backlog + u64::from(sent));
        let is_later =
            |other: &Outgoing| other.state == SendState::Queued || other.id.wrapping_sub(own_id) as i16 > 0;
        let later = lane.queue.iter(&store.messages).find(|&other| is_later(&store.messages[other]));
        if let Some(later) = later {
            lane.queue.remove(&mut store.messages, id);
            lane.queue.insert_before(&mut store.messages, later, id);
        }
    }
}
