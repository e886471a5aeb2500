//! Reserves the buffer of a large message before any of its bytes are sent. The sender offers the
//! message, and the receiver answers with a grant.

use super::{Receiver, Rejection, VIOLATION};
use crate::base::StreamId;
use crate::base::memory::Id;
use crate::config::limits::{OFFER_THRESHOLD, within_share};
use crate::delivery::Context;
use crate::delivery::records::assembly::Assembly;
use crate::delivery::records::incoming::{Content, Held};
use crate::queues::BufferClass;

/// A further offer is granted only while the connection's offered messages stay within this.
pub(crate) const OFFER_WINDOW: usize = 4 << 20;
/// A sender has at most two offers open on each stream, beside those that it has just given up.
const MAX_OFFERS: u16 = 4 * StreamId::RELIABLE as u16;

impl Receiver {
    pub(super) fn on_offer(&mut self, cx: &mut Context, record: Id<Held>) -> Result<(), Rejection> {
        let held = &cx.incoming.held.records[record];
        if held.total as usize <= OFFER_THRESHOLD {
            return Err(VIOLATION);
        } else if !matches!(held.content, Content::Offered)
            || self.offers.holds(&cx.incoming.held.records, record)
        {
            return Ok(());
        } else if self.offer_count == MAX_OFFERS {
            return Err(Rejection::Withhold);
        }
        self.offers.push_back(&mut cx.incoming.held.records, record);
        self.offer_count += 1;
        self.queue_for_grant(cx);
        Ok(())
    }

    pub(super) fn end_offer(&mut self, cx: &mut Context, record: Id<Held>) {
        if self.offers.holds(&cx.incoming.held.records, record) {
            self.offers.remove(&mut cx.incoming.held.records, record);
            self.offer_count -= 1;
            self.queue_for_grant(cx);
        }
    }

    /// Joins the queue for the large pool if there are offers. Call it when this connection's share may
    /// have grown.
    pub(super) fn queue_for_grant(&self, cx: &mut Context) {
        if !self.offers.is_empty() {
            cx.incoming.wait(self.slot);
        }
    }

    /// Grants what this connection may have. Returns `false` if the large pool is too full for that.
    pub fn grant(&mut self, cx: &mut Context) -> bool {
        let mut next = self.offers.front().filter(|_| !self.paused);
        while let Some(record) = next {
            next = self.offers.after(&cx.incoming.held.records, record);
            let held = &mut cx.incoming.held.records[record];
            if !matches!(held.content, Content::Offered) {
                continue;
            }
            let total = held.total as usize;
            let first = self.offered_bytes == 0;
            let left = cx.events.free_large_bytes().saturating_sub(total);
            if !first
                && (self.offered_bytes + total > OFFER_WINDOW
                    || !within_share(self.offered_bytes + total, left))
            {
                return true;
            }
            // A connection that already has a large buffer asks again when it frees that, so it leaves the queue.
            let Some(assembly) = Assembly::reserve(&mut cx.events, total, BufferClass::Normal) else {
                return !first;
            };
            held.content = Content::Granted(assembly, false);
            self.offered_bytes += total;
            (self.grants_due, held.touched_at) = (true, cx.now);
        }
        true
    }

    /// Passes each grant that the peer has not been sent to `write`, until the packet is full.
    pub fn take_grants(&mut self, cx: &mut Context, mut write: impl FnMut(StreamId, u16) -> bool) {
        let mut next = self.offers.front().filter(|_| self.grants_due);
        while let Some(record) = next {
            next = self.offers.after(&cx.incoming.held.records, record);
            let held = &mut cx.incoming.held.records[record];
            if let Content::Granted(_, told @ false) = &mut held.content {
                if !write(held.stream, held.id) {
                    return;
                }
                *told = true;
            }
        }
        self.grants_due = false;
    }

    pub fn on_grants_lost(&mut self, cx: &mut Context) {
        let mut next = self.offers.front();
        while let Some(record) = next {
            next = self.offers.after(&cx.incoming.held.records, record);
            if let Content::Granted(_, told) = &mut cx.incoming.held.records[record].content {
                (*told, self.grants_due) = (false, true);
            }
        }
    }
}
