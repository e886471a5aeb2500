//! Gets a large message its buffer before any of its bytes are sent, and takes it back.
//!
//! The sender offers the message, and the receiver answers with a grant. A recall starts a new *round*:
//! the receiver drops what it has, and the sender offers the message again with the round's number. Only
//! that offer leads to a new grant, so the sender never counts an ack for bytes that were dropped.

use super::{Receiver, Rejection, VIOLATION};
use crate::base::memory::Id;
use crate::base::time::{Micros, NEVER, SECOND};
use crate::base::{Counter, StreamId};
use crate::config::limits::{OFFER_THRESHOLD, reassembly_size};
use crate::delivery::records::assembly::Assembly;
use crate::delivery::records::incoming::{Content, Held};
use crate::delivery::{Claim, Context, next_round};
use crate::queues::RecvBuffer;

/// A further offer is granted only while the connection's offered messages stay within this.
pub(crate) const OFFER_WINDOW: usize = 4 << 20;
/// A sender has at most two offers open on each stream, beside those that it has just given up.
const MAX_OFFERS: u16 = 4 * StreamId::RELIABLE as u16;

/// What a receiver says about a message's buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answer {
    Grant,
    /// There is none in this round, so far.
    Recall {
        round: u8,
    },
}

/// What a message of this size counts against [`OFFER_WINDOW`].
fn offered_size(total: usize) -> usize {
    if total > OFFER_THRESHOLD { total } else { 0 }
}

impl Receiver {
    pub(super) fn on_offer(
        &mut self,
        cx: &mut Context,
        record: Id<Held>,
        (round, packet): (u8, u64),
    ) -> Result<(), Rejection> {
        let is_listed = self.offers.holds(&cx.incoming.held.records, record);
        let held = &mut cx.incoming.held.records[record];
        match held.content {
            Content::Recalled if round == held.round => {
                (held.content, held.offered_in) = (Content::Offered, packet as u32)
            }
            Content::Offered if is_listed => return Ok(()),
            Content::Offered if held.total as usize <= OFFER_THRESHOLD => return Err(VIOLATION),
            Content::Offered if self.offer_count >= MAX_OFFERS => return Err(Rejection::Withhold),
            Content::Offered => self.list_offer(cx, record),
            _ => return Ok(()),
        }
        self.request_buffer(cx);
        Ok(())
    }

    pub(super) fn list_offer(&mut self, cx: &mut Context, record: Id<Held>) {
        if !self.offers.holds(&cx.incoming.held.records, record) {
            self.offers.push_back(&mut cx.incoming.held.records, record);
            self.offer_count += 1;
        }
    }

    pub(super) fn end_offer(&mut self, cx: &mut Context, record: Id<Held>) {
        if self.offers.holds(&cx.incoming.held.records, record) {
            self.offers.remove(&mut cx.incoming.held.records, record);
            self.offer_count -= 1;
        }
    }

    /// Whether an offered or recalled message has no buffer.
    pub(super) fn lacks_buffer(&self, cx: &Context) -> bool {
        let records = &cx.incoming.held.records;
        self.offers.iter(records).any(|id| records[id].content.assembly().is_none())
    }

    fn distance_from_head(&self, cx: &Context, held: &Held) -> u16 {
        held.id.wrapping_sub(cx.incoming.next_ids.get(self.slot, held.stream))
    }

    /// The offer that is nearest to the head of its stream, and of those the smallest. None goes before a
    /// recalled message, which its sender will send first.
    fn next_offer(&self, cx: &Context) -> Option<Id<Held>> {
        let records = &cx.incoming.held.records;
        let waiting =
            self.offers.iter(records).filter(|&id| !matches!(records[id].content, Content::Granted(..)));
        let next =
            waiting.min_by_key(|&id| (self.distance_from_head(cx, &records[id]), records[id].total))?;
        let Held { ref content, total, .. } = records[next];
        // Messages that wait for a stream's head must not keep it out.
        let is_head = self.distance_from_head(cx, &records[next]) == 0;
        let held = if is_head { cx.events.pool.unread_large(self.slot) } else { self.offered_bytes };
        let has_room = held == 0 || held + offered_size(total as usize) <= OFFER_WINDOW;
        (matches!(content, Content::Offered) && !self.paused && has_room).then_some(next)
    }

    /// Whether it has a buffer in the arena that will be freed without any other being granted.
    fn has_head_under_way(&self, cx: &Context) -> bool {
        let head_of = |stream: StreamId| {
            cx.incoming.find(self.slot, stream, cx.incoming.next_ids.get(self.slot, stream).into())
        };
        let mut heads = StreamId::all().filter(|stream| stream.mode.is_reliable()).filter_map(head_of);
        !self.partial.is_empty()
            || heads
                .any(|id| cx.incoming.held.records[id].content.assembly().is_some_and(Assembly::is_transfer))
    }

    /// Asks for the next offer's buffer. Call it whenever the offers, or what the connection holds, have changed.
    ///
    /// Only a connection with nothing under way waits in the shard's queue. Any other asks again when that ends.
    #[inline]
    pub(super) fn request_buffer(&mut self, cx: &mut Context) {
        if !self.offers.is_empty() || self.waits_for.is_some() {
            self.request_next(cx);
        }
    }

    fn request_next(&mut self, cx: &mut Context) {
        let next = self.next_offer(cx);
        let request = |held: &Held| {
            (reassembly_size(held.total as usize), held.touched_at, self.distance_from_head(cx, held))
        };
        let (size, since, distance) = next.map_or((0, 0, 0), |id| request(&cx.incoming.held.records[id]));
        if let Some(record) = next.filter(|_| cx.incoming.transfers.has_open(self.slot)) {
            if let Some(buffer) = cx.reserve_transfer(self.slot, size, Claim::Further) {
                self.grant(cx, record, buffer);
            } else if distance == 0 && !self.has_head_under_way(cx) {
                self.give_up_buffers(cx);
            }
        }
        self.waits_for = next.filter(|_| !cx.incoming.transfers.has_open(self.slot));
        cx.incoming.transfers.set_round_trip(self.slot, cx.stats.connection(self.slot).rtt());
        cx.incoming.transfers.wait_for((self.slot, cx.now), self.waits_for.map_or(0, |_| size), since);
        if self.waits_for.is_some() {
            self.remind_at = self.remind_at.min(cx.now + reminder_interval(cx));
        }
    }

    /// Its turn in the shard's queue has come.
    pub fn on_buffer(&mut self, cx: &mut Context, buffer: RecvBuffer) {
        match self.waits_for.take() {
            Some(record) => self.grant(cx, record, buffer),
            None => cx.cancel_transfer(self.slot, buffer),
        }
    }

    fn grant(&mut self, cx: &mut Context, record: Id<Held>, buffer: RecvBuffer) {
        let held = &mut cx.incoming.held.records[record];
        held.content =
            Content::Granted(Assembly::new(&mut cx.events.pool, buffer, held.total as usize), false);
        self.offered_bytes += offered_size(held.total as usize);
        self.grants_due = true;
        self.stall.restart(cx.now);
    }

    /// Gives up the arena's buffers of all unfinished messages.
    pub fn recall(&mut self, cx: &mut Context) {
        while !self.partial.is_empty() {
            self.evict_partial(cx);
        }
        self.give_up_buffers(cx);
        self.request_buffer(cx);
    }

    fn give_up_buffers(&mut self, cx: &mut Context) {
        let mut next = self.held.front();
        while let Some(record) = next {
            next = self.held.after(&cx.incoming.held.records, record);
            let held = &mut cx.incoming.held.records[record];
            match std::mem::take(&mut held.content) {
                Content::Granted(assembly, _) | Content::Assembling(assembly) if assembly.is_transfer() => {
                    self.offered_bytes -= offered_size(held.total as usize);
                    cx.cancel_transfer(self.slot, assembly.buffer);
                    cx.count(Counter::Recalls);
                    self.start_round(cx, record);
                }
                other => held.content = other,
            }
        }
    }

    /// Has the sender stop, and offer a message that has no buffer.
    pub(super) fn start_round(&mut self, cx: &mut Context, record: Id<Held>) {
        let held = &mut cx.incoming.held.records[record];
        (held.content, held.round) = (Content::Recalled, next_round(held.round));
        self.list_offer(cx, record);
        self.stall.restart(cx.now);
        self.remind(cx);
    }

    /// The offer that waits for memory which other connections hold, and not for this one's game to read.
    fn excused(&self, cx: &Context) -> Option<Id<Held>> {
        self.waits_for.filter(|_| cx.events.pool.unread_large(self.slot) == 0)
    }

    /// Repeats the recalls, which also tells a sender that its wait is not its own fault.
    pub(super) fn remind(&mut self, cx: &Context) {
        let records = &cx.incoming.held.records;
        let is_recalled = |id: Id<Held>| matches!(records[id].content, Content::Recalled);
        self.recalls_due = self.excused(cx).is_some() || self.offers.iter(records).any(is_recalled);
        self.remind_at = if self.recalls_due { cx.now + reminder_interval(cx) } else { NEVER };
        if self.excused(cx).is_some() {
            self.stall.restart(cx.now);
        }
    }

    /// Passes each answer that the peer has not been sent to `write`, until the packet is full.
    pub fn take_answers(&mut self, cx: &mut Context, mut write: impl FnMut(StreamId, u16, Answer) -> bool) {
        let mut next = self.offers.front().filter(|_| self.grants_due || self.recalls_due);
        // They are all repeated soon, so those that do not fit need no packet of their own.
        let (recalls_due, excused) = (std::mem::take(&mut self.recalls_due), self.excused(cx));
        while let Some(record) = next {
            next = self.offers.after(&cx.incoming.held.records, record);
            let held = &mut cx.incoming.held.records[record];
            if let Content::Granted(_, told @ false) = &mut held.content {
                if !write(held.stream, held.id, Answer::Grant) {
                    return;
                }
                *told = true;
            } else if recalls_due && (matches!(held.content, Content::Recalled) || excused == Some(record)) {
                write(held.stream, held.id, Answer::Recall { round: held.round });
            }
        }
        self.grants_due = false;
    }

    pub fn on_answers_lost(&mut self, cx: &mut Context) {
        let mut next = self.offers.front();
        while let Some(record) = next {
            next = self.offers.after(&cx.incoming.held.records, record);
            match &mut cx.incoming.held.records[record].content {
                Content::Granted(_, told) => (*told, self.grants_due) = (false, true),
                Content::Recalled => self.recalls_due = true,
                _ => {}
            }
        }
    }
}

fn reminder_interval(cx: &Context) -> Micros {
    SECOND.min(cx.rules.stall_timeout / 4)
}
