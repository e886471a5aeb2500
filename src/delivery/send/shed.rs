//! Drops the unreliable messages that cannot leave, oldest first, so that they hold no memory for long.

use super::Sender;
use crate::base::Counter;
use crate::base::time::{MILLISECOND, Micros};
use crate::delivery::Context;
use crate::delivery::records::outgoing::{Outgoing, SendState};

/// While memory is tight, a message waits for no more than this many ticks.
const TICKS_WHILE_TIGHT: Micros = 3;
/// Where they share a queue with reliable ones, finding them takes a look at all, so that is done no more often than this.
const SEARCH_INTERVAL: Micros = 50 * MILLISECOND;

/// Why a queued unreliable message is to be dropped now, if it is.
fn cause(cx: &Context, message: &Outgoing, is_peer_silent: bool) -> Option<Counter> {
    if is_peer_silent {
        return Some(Counter::DroppedBacklog);
    }
    // Dropping a half-sent message would only waste the first half.
    let waited = (message.state == SendState::Queued).then(|| cx.now - message.sent)?;
    if cx.now > message.expires_at {
        return Some(Counter::DroppedExpired);
    }
    let is_needed = || message.payload.is_borrowed() && cx.stats.workers[message.payload.worker()].is_tight();
    (waited > TICKS_WHILE_TIGHT * cx.rules.tick && is_needed()).then_some(Counter::DroppedBacklog)
}

impl Sender {
    #[inline]
    pub fn shed(&mut self, cx: &mut Context, is_peer_silent: bool) {
        if self.backlog > 0 || is_peer_silent {
            self.shed_lanes(cx, is_peer_silent);
        }
    }

    fn shed_lanes(&mut self, cx: &mut Context, is_peer_silent: bool) {
        let looks_past_reliable = cx.rules.capabilities.orders_by_channel && cx.now >= self.search_at;
        if looks_past_reliable {
            self.search_at = cx.now + SEARCH_INTERVAL;
        }
        let mut next_lane = self.lanes.front();
        while let Some(lane) = next_lane {
            next_lane = self.lanes.after(&cx.outgoing.lanes, lane);
            cx.outgoing.lanes[lane].messages += 1;
            let mut next = cx.outgoing.lanes[lane].queue.front();
            while let Some(id) = next {
                next = cx.outgoing.lanes[lane].queue.after(&cx.outgoing.messages, id);
                let message = &cx.outgoing.messages[id];
                if message.is_reliable() && looks_past_reliable {
                    continue;
                } else if message.is_reliable() {
                    break;
                }
                match cause(cx, message, is_peer_silent) {
                    Some(cause) => self.give_up(cx, id, cause),
                    None if message.state == SendState::Queued && message.payload.is_borrowed() => break,
                    None => {}
                }
            }
            self.leave_lane(cx, lane);
        }
    }
}
