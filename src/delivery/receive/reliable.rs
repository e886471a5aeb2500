//! The three reliable modes: each id is taken once, and ordered messages wait for earlier ones.

use super::{Arrival, OVER_LIMIT, Receiver, Rejection, VIOLATION};
use crate::base::memory::{Id, PAGE};
use crate::base::{Counter, MessageInfo, Mode, StreamId, bundle};
use crate::config::limits::{OFFER_THRESHOLD, credit_cost, reassembly_size};
use crate::delivery::records::assembly::{Assembly, is_well_cut};
use crate::delivery::records::incoming::{Content, Held};
use crate::delivery::sequence::lead;
use crate::delivery::{Body, Claim, Context, ID_WINDOW};
use crate::queues::BufferClass;

/// The most reliable messages that one connection may have waiting.
const MAX_HELD: u32 = 2 * ID_WINDOW as u32;

/// Where a part's message stands on its stream.
#[derive(Clone, Copy)]
struct Standing {
    in_order: bool,
    /// It may have memory that waiting messages may not.
    is_urgent: bool,
}

impl Receiver {
    #[inline]
    pub(super) fn on_reliable(&mut self, cx: &mut Context, arrival: Arrival) -> Result<(), Rejection> {
        let Arrival { part, info, bytes, packet, total } = arrival;
        let ahead = (part.id as u16).wrapping_sub(cx.incoming.next_ids.get(self.slot, part.stream));
        if ahead >= ID_WINDOW {
            return Ok(());
        }
        let known =
            if self.held.is_empty() { None } else { cx.incoming.find(self.slot, part.stream, part.id) };
        if known.is_none() {
            // A sender starts a message only while it has some credit left.
            if lead(self.credit_seen, self.credit_announced) > credit_cost(OFFER_THRESHOLD) as i32 {
                return Err(VIOLATION);
            }
            if ahead == 0 && part.body == Body::Whole && !self.is_stale(cx, part, packet) {
                let buffer = cx
                    .events
                    .pool
                    .allocate_copy(self.slot, bytes, BufferClass::Urgent)
                    .ok_or_else(|| self.defer(cx, true))?;
                self.credit_seen = self.credit_seen.wrapping_add(credit_cost(total));
                self.deliver(cx, info, packet, buffer, total);
                self.advance(cx, part.stream);
                return Ok(());
            }
        }
        self.on_out_of_order(cx, arrival, known, ahead == 0)
    }

    /// The slow path, for all but a whole message that is next in order.
    fn on_out_of_order(
        &mut self,
        cx: &mut Context,
        arrival: Arrival,
        known: Option<Id<Held>>,
        in_order: bool,
    ) -> Result<(), Rejection> {
        // The rest of a split message may never come, so only one at a time is urgent.
        let is_split = matches!(arrival.part.body, Body::Fragment { .. });
        let is_urgent = in_order && !(is_split && self.urgent_split.is_some());
        let record = match known {
            Some(record) => record,
            None => self.hold(cx, arrival, is_urgent)?,
        };
        if is_urgent && is_split && known.is_none() {
            self.urgent_split = Some(record);
        }
        let outcome = self.apply(cx, record, arrival, Standing { in_order, is_urgent });
        if outcome.is_err() && known.is_none() && !self.offers.holds(&cx.incoming.held.records, record) {
            self.credit_seen = self.credit_seen.wrapping_sub(credit_cost(arrival.total));
            self.remove_held(cx, record);
        } else if in_order {
            self.release_held(cx, arrival.part.stream);
        }
        outcome
    }

    /// Makes a record for a new id. It has no buffer, and counts as `Offered`, until a part is applied to it.
    fn hold(&mut self, cx: &mut Context, arrival: Arrival, is_urgent: bool) -> Result<Id<Held>, Rejection> {
        if !(cx.incoming.held.allows(self.records, is_urgent) && (is_urgent || self.records < MAX_HELD)) {
            return Err(self.defer(cx, is_urgent));
        }
        let Arrival { part, total, .. } = arrival;
        let held = Held {
            stream: part.stream,
            key: part.key,
            bundle: part.bundle,
            id: part.id as u16,
            round: 0,
            offered_in: 0,
            total: total as u32,
            packet: u64::MAX,
            touched_at: cx.now,
            content: Content::Offered,
        };
        let record =
            cx.incoming.insert((self.slot, &mut self.records), part.id, held).or(Err(Rejection::Withhold))?;
        self.held.push_back(&mut cx.incoming.held.records, record);
        self.credit_seen = self.credit_seen.wrapping_add(credit_cost(total));
        Ok(record)
    }

    /// The messages that wait for an urgent one are not stalled while that waits for our memory.
    fn defer(&mut self, cx: &Context, is_urgent: bool) -> Rejection {
        if is_urgent && !cx.incoming.transfers.has_open(self.slot) {
            self.stall.restart(cx.now);
        }
        cx.count(Counter::Deferred);
        Rejection::Withhold
    }

    fn apply(
        &mut self,
        cx: &mut Context,
        record: Id<Held>,
        arrival: Arrival,
        standing: Standing,
    ) -> Result<(), Rejection> {
        let Arrival { part, bytes, total, .. } = arrival;
        let held = &cx.incoming.held.records[record];
        let is_skip = matches!(part.body, Body::Skip { .. });
        if matches!(held.content, Content::Complete(_) | Content::Done) {
            return Ok(());
        } else if held.total as usize != total
            || ((held.key, held.bundle) != (part.key, part.bundle) && !is_skip)
        {
            return Err(VIOLATION);
        }
        let packet = held.packet.min(arrival.packet);
        match part.body {
            Body::Skip { .. } => self.vacate(cx, record),
            Body::Offer { round, .. } => return self.on_offer(cx, record, (round, arrival.packet)),
            // Taking it would end the grant, which its sender may not have yet.
            _ if held.round > 0
                && held.content.assembly().is_some()
                && lead(arrival.packet as u32, held.offered_in) <= 0 =>
            {
                return Err(Rejection::Withhold);
            }
            _ if self.is_stale(cx, part, packet) => {
                cx.count_dropped(self.slot, part.stream, Counter::DroppedStale);
                if part.receipt {
                    return Err(Rejection::Withhold);
                }
                self.vacate(cx, record);
            }
            Body::Whole => return self.add_bytes(cx, record, packet, (None, bytes), standing),
            Body::Fragment { offset, .. } if is_well_cut(offset as usize, bytes.len(), total) => {
                return self.add_bytes(cx, record, packet, (Some(offset as usize), bytes), standing);
            }
            Body::Fragment { .. } => return Err(VIOLATION),
        }
        Ok(())
    }

    /// Finds a buffer for a message that needs no offer. If the arena has no room for a split one that is next
    /// in order, it is recalled and waits its turn. Its fragments would otherwise keep every packet from being acknowledged.
    fn begin(
        &mut self,
        cx: &mut Context,
        record: Id<Held>,
        whole: Option<&[u8]>,
        Standing { in_order, is_urgent }: Standing,
    ) -> Result<(), Rejection> {
        let total = cx.incoming.held.records[record].total as usize;
        let (class, claim) =
            if is_urgent { (BufferClass::Urgent, Claim::Next) } else { (BufferClass::Waiting, Claim::Early) };
        let content = match whole {
            // It might take the very room that the message before it is waiting for.
            _ if !is_urgent && reassembly_size(total) > PAGE && self.lacks_buffer(cx) => None,
            Some(bytes) => cx.events.pool.allocate_copy(self.slot, bytes, class).map(Content::Complete),
            None => cx
                .reserve_split(self.slot, reassembly_size(total), class, claim)
                .map(|buffer| Content::Assembling(Assembly::new(&mut cx.events.pool, buffer, total))),
        };
        let Some(content) = content else {
            if in_order && whole.is_none() && reassembly_size(total) > PAGE {
                self.start_round(cx, record);
            }
            return Err(self.defer(cx, is_urgent));
        };
        cx.incoming.held.records[record].content = content;
        Ok(())
    }

    /// Stores a fragment, or with no offset the whole message.
    fn add_bytes(
        &mut self,
        cx: &mut Context,
        record: Id<Held>,
        packet: u64,
        (offset, bytes): (Option<usize>, &[u8]),
        standing: Standing,
    ) -> Result<(), Rejection> {
        let Held { total, round, stream, ref content, .. } = cx.incoming.held.records[record];
        let (total, must_wait) = (total as usize, stream.mode == Mode::ReliableOrdered && !standing.in_order);
        match content {
            Content::Recalled => return Err(self.defer(cx, false)),
            Content::Offered if round > 0 => return Err(self.defer(cx, false)),
            Content::Offered if total > OFFER_THRESHOLD => return Err(VIOLATION),
            Content::Offered => self.begin(cx, record, offset.is_none().then_some(bytes), standing)?,
            // Once complete it could not be recalled, however long it waited in the short-term part.
            Content::Granted(assembly, _) | Content::Assembling(assembly)
                if must_wait
                    && assembly.may_complete_with(bytes.len())
                    && cx.events.pool.is_short_term(&assembly.buffer) =>
            {
                return Err(self.defer(cx, false));
            }
            _ => {}
        }
        let has_changed = self.offers.holds(&cx.incoming.held.records, record);
        self.end_offer(cx, record);
        cx.incoming.held.records[record].packet = packet;
        if self.assemble(cx, record, offset.unwrap_or(0), bytes) || has_changed {
            self.request_buffer(cx);
        }
        let held = &cx.incoming.held.records[record];
        if let (Content::Complete(buffer), true, Some(_)) = (&held.content, held.bundle, offset) {
            let longest =
                bundle::inspect(&cx.events.pool.bytes(buffer)[..total]).map(|bundle| bundle.longest);
            if longest.is_none_or(|len| len > cx.rules.received_limit(stream)) {
                self.vacate(cx, record);
                return Err(longest.map_or(VIOLATION, |_| OVER_LIMIT));
            }
        }
        if stream.mode != Mode::ReliableOrdered {
            self.deliver_if_complete(cx, record);
        }
        Ok(())
    }

    /// Returns whether the bytes have completed a message that was split.
    fn assemble(&mut self, cx: &mut Context, record: Id<Held>, offset: usize, bytes: &[u8]) -> bool {
        let held = &mut cx.incoming.held.records[record];
        let mut assembly = match std::mem::take(&mut held.content) {
            Content::Granted(assembly, _) | Content::Assembling(assembly) => assembly,
            whole => {
                held.content = whole;
                return false;
            }
        };
        let new_bytes = assembly.add(&mut cx.events.pool, held.total as usize, offset, bytes);
        cx.incoming.transfers.on_bytes((self.slot, cx.now), new_bytes);
        let is_complete = assembly.is_complete();
        if is_complete {
            cx.end_transfer(self.slot, &assembly.buffer);
        }
        cx.incoming.held.records[record].content =
            if is_complete { Content::Complete(assembly.buffer) } else { Content::Assembling(assembly) };
        is_complete
    }

    fn deliver_if_complete(&mut self, cx: &mut Context, record: Id<Held>) {
        let held = &mut cx.incoming.held.records[record];
        match std::mem::take(&mut held.content) {
            Content::Complete(buffer) => {
                let Held { stream, key, bundle, packet, total, .. } = *held;
                let bytes = &cx.events.pool.bytes(&buffer)[..total as usize];
                let members = bundle.then(|| bundle::inspect(bytes)).flatten().map(|bundle| bundle.members);
                self.deliver(cx, MessageInfo { stream, key, members }, packet, buffer, total as usize);
            }
            other => held.content = other,
        }
    }

    /// Moves a stream past the message that was its next.
    #[inline]
    fn advance(&mut self, cx: &mut Context, stream: StreamId) {
        cx.incoming.next_ids.take(self.slot, stream);
        if !self.held.is_empty() {
            self.release_held(cx, stream);
        }
    }

    /// Delivers and passes the stream's held messages for as long as the next one is finished.
    fn release_held(&mut self, cx: &mut Context, stream: StreamId) {
        while let Some(record) =
            cx.incoming.find(self.slot, stream, cx.incoming.next_ids.get(self.slot, stream).into())
        {
            self.deliver_if_complete(cx, record);
            if !matches!(cx.incoming.held.records[record].content, Content::Done) {
                return;
            }
            self.remove_held(cx, record);
            cx.incoming.next_ids.take(self.slot, stream);
        }
    }

    /// Frees a held message's buffer and credit, and leaves its id marked as seen.
    pub(super) fn vacate(&mut self, cx: &mut Context, record: Id<Held>) {
        self.end_offer(cx, record);
        let held = &mut cx.incoming.held.records[record];
        let (stream, total) = (held.stream, held.total as usize);
        match std::mem::take(&mut held.content) {
            Content::Granted(assembly, _) | Content::Assembling(assembly) => {
                cx.cancel_transfer(self.slot, assembly.buffer);
                self.release(cx, stream, total);
            }
            Content::Complete(buffer) => {
                cx.events.pool.free(self.slot, buffer);
                self.release(cx, stream, total);
            }
            Content::Offered | Content::Recalled => self.release_credit(total),
            Content::Done => {}
        }
        self.request_buffer(cx);
    }

    pub(super) fn remove_held(&mut self, cx: &mut Context, record: Id<Held>) {
        self.held.remove(&mut cx.incoming.held.records, record);
        self.urgent_split.take_if(|urgent| *urgent == record);
        cx.incoming.held.remove(&mut self.records, record);
    }
}
