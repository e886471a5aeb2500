//! What waits in a connection's send queue, and for what.

use super::Sender;
use crate::base::memory::{Id, PAGE};
use crate::base::time::Micros;
use crate::delivery::Context;
use crate::delivery::records::outgoing::{Lane, SendState};

/// The messages that have begun to leave lie at the front of a queue, and are few.
const BEGUN: usize = 4;

#[derive(Default)]
pub(crate) struct Waiting {
    /// The longest wait so far on a stream that has a message of up to a page in front, or an unreliable one.
    pub message: Micros,
    /// The same on the other streams, if there are any.
    pub transfer: Option<Micros>,
    /// Whether a message has been given up before any of it had left.
    pub has_dropped: bool,
    /// Whether a stream waits for the peer to make room, and has nothing in flight.
    pub lacks_credit: bool,
}

impl Sender {
    /// The drops are those since the last call.
    pub fn take_waiting(&mut self, cx: &Context) -> Waiting {
        let mut waiting =
            Waiting { has_dropped: std::mem::take(&mut self.has_dropped), ..Waiting::default() };
        let store = &cx.outgoing;
        for lane in self.lanes.iter(&store.lanes) {
            let queue = store.lanes[lane].queue.iter(&store.messages).map(|id| &store.messages[id]);
            let mut queue = queue.take(BEGUN).peekable();
            let Some(&first) = queue.peek() else { continue };
            let wait = queue.find(|one| one.state == SendState::Queued).map_or(0, |one| cx.now - one.sent);
            if first.is_reliable() && first.payload.len() > PAGE {
                waiting.transfer = waiting.transfer.max(Some(wait));
            } else {
                waiting.message = waiting.message.max(wait);
            }
            waiting.lacks_credit |= self.lacks_credit(cx, lane);
        }
        waiting
    }

    /// With credit that is in flight, it is the path that the stream waits for.
    fn lacks_credit(&self, cx: &Context, lane: Id<Lane>) -> bool {
        let store = &cx.outgoing;
        let is_flowing = |other: Id<Lane>| {
            store.lanes[other].window.front().is_some_and(|id| store.messages[id].state == SendState::Sending)
        };
        !self.is_ready(cx, lane) && !self.lanes.iter(&store.lanes).any(is_flowing)
    }
}
