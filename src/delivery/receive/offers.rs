//! Grants room to large messages before any of their bytes are sent.

use super::assembly::Assembly;
use super::store::{Content, Held};
use super::{Receiver, Rejection, VIOLATION};
use crate::delivery::uplink::Need;
use crate::delivery::{Context, OFFER_THRESHOLD, Stream, within_share};
use crate::memory::Id;

/// A connection gets room for a further offered message only while it stays within this.
pub(crate) const OFFER_WINDOW: usize = 4 << 20;
/// A sender has at most two offers open on each stream, beside those that it has just given up.
const MAX_OFFERS: u16 = 4 * Stream::RELIABLE as u16;

impl Receiver {
    pub(super) fn on_offer(&mut self, cx: &mut Context, record: Id<Held>) -> Result<(), Rejection> {
        let held = &cx.incoming.held[record];
        if held.total as usize <= OFFER_THRESHOLD {
            return Err(VIOLATION);
        } else if !matches!(held.content, Content::Offered) || self.offers.holds(&cx.incoming.held, record) {
            return Ok(());
        } else if self.offer_count == MAX_OFFERS {
            return Err(Rejection::Withhold);
        }
        self.offers.push_back(&mut cx.incoming.held, record);
        self.offer_count += 1;
        self.ask_for_room(cx);
        Ok(())
    }

    pub(super) fn end_offer(&mut self, cx: &mut Context, record: Id<Held>) {
        if self.offers.holds(&cx.incoming.held, record) {
            self.offers.remove(&mut cx.incoming.held, record);
            self.offer_count -= 1;
            self.ask_for_room(cx);
        }
    }

    /// Joins the line for the arena if there are offers. Call it when this connection's share may
    /// have grown.
    pub(super) fn ask_for_room(&self, cx: &mut Context) {
        if !self.offers.is_empty() {
            cx.incoming.wait(self.slot);
        }
    }

    /// Grants what this connection may have. Returns `false` if the arena is what it waits for.
    pub fn grant(&mut self, cx: &mut Context) -> bool {
        let mut next = self.offers.front().filter(|_| !self.paused);
        while let Some(record) = next {
            next = self.offers.after(&cx.incoming.held, record);
            let held = &mut cx.incoming.held[record];
            if !matches!(held.content, Content::Offered) {
                continue;
            }
            let total = held.total as usize;
            let first = self.offered_bytes == 0;
            let left = cx.uplink.pool.free_bytes().large.saturating_sub(total);
            if !first
                && (self.offered_bytes + total > OFFER_WINDOW
                    || !within_share(self.offered_bytes + total, left))
            {
                return true;
            }
            // One that holds room already asks again when it frees that, and keeps nobody waiting.
            let Some(assembly) = Assembly::reserve(&mut cx.uplink, total, Need::Spare) else { return !first };
            held.content = Content::Granted(assembly, false);
            self.offered_bytes += total;
            (self.grants_due, held.touched_at) = (true, cx.now);
        }
        true
    }

    /// Passes each grant that the peer has not been sent to `write`, until that has no room.
    pub fn take_grants(&mut self, cx: &mut Context, mut write: impl FnMut(Stream, u16) -> bool) {
        let mut next = self.offers.front().filter(|_| self.grants_due);
        while let Some(record) = next {
            next = self.offers.after(&cx.incoming.held, record);
            let held = &mut cx.incoming.held[record];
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
            next = self.offers.after(&cx.incoming.held, record);
            if let Content::Granted(_, told) = &mut cx.incoming.held[record].content {
                (*told, self.grants_due) = (false, true);
            }
        }
    }
}
