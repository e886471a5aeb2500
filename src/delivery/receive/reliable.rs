//! The three reliable modes: each id is taken once, and ordered messages wait for earlier ones.

use super::{Arrival, OVER_LIMIT, Receiver, Rejection, VIOLATION};
use crate::base::memory::Id;
use crate::base::{Counter, MessageInfo, Mode, StreamId, bundle};
use crate::config::limits::{OFFER_THRESHOLD, credit_cost, within_share};
use crate::delivery::records::assembly::{Assembly, is_well_cut};
use crate::delivery::records::incoming::{Content, Held};
use crate::delivery::sequence::lead;
use crate::delivery::{Body, Context, ID_WINDOW};
use crate::queues::BufferClass;

/// The most reliable messages that one connection may have waiting.
const MAX_HELD: u32 = 2 * ID_WINDOW as u32;

fn defer(cx: &Context) -> Rejection {
    cx.count(Counter::Deferred);
    Rejection::Withhold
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
                let buffer = cx.events.allocate_copy(bytes, BufferClass::Urgent).ok_or_else(|| defer(cx))?;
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
        // The rest of a split message may never come, so only one at a time can use the reserve.
        let is_split = matches!(arrival.part.body, Body::Fragment { .. });
        let class = if in_order && !(is_split && self.using_reserve.is_some()) {
            BufferClass::Urgent
        } else {
            BufferClass::Normal
        };
        let record = match known {
            Some(record) => record,
            None => self.hold(cx, arrival, class)?,
        };
        if class == BufferClass::Urgent && is_split && known.is_none() {
            self.using_reserve = Some(record);
        }
        let outcome = self.apply(cx, record, arrival, class);
        if outcome.is_err() && known.is_none() {
            self.credit_seen = self.credit_seen.wrapping_sub(credit_cost(arrival.total));
            self.remove_held(cx, record);
        } else if in_order {
            self.release_held(cx, arrival.part.stream);
        }
        outcome
    }

    /// Makes a record for a new id. It has no buffer, and counts as `Offered`, until a part is applied to it.
    fn hold(
        &mut self,
        cx: &mut Context,
        arrival: Arrival,
        class: BufferClass,
    ) -> Result<Id<Held>, Rejection> {
        let spare = cx.incoming.held.spare();
        let may_wait = spare > 0
            && self.held_count < MAX_HELD
            && within_share(self.held_count as usize, spare)
            && (arrival.total > OFFER_THRESHOLD
                || within_share(
                    self.held_credit as usize + 4 * arrival.total,
                    cx.events.spare_bytes(arrival.total),
                ));
        if class == BufferClass::Normal && !may_wait {
            return Err(defer(cx));
        }
        let Arrival { part, total, .. } = arrival;
        let (stream, key, id, total) = (part.stream, part.key, part.id as u16, total as u32);
        let held = Held {
            stream,
            key,
            bundle: part.bundle,
            id,
            total,
            packet: u64::MAX,
            touched_at: cx.now,
            content: Content::Offered,
        };
        let record = cx.incoming.insert(self.slot, part.id, held).map_err(|_| defer(cx))?;
        self.held.push_back(&mut cx.incoming.held.records, record);
        self.held_count += 1;
        self.held_credit += credit_cost(arrival.total);
        self.credit_seen = self.credit_seen.wrapping_add(credit_cost(arrival.total));
        Ok(record)
    }

    fn apply(
        &mut self,
        cx: &mut Context,
        record: Id<Held>,
        arrival: Arrival,
        class: BufferClass,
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
            Body::Offer { .. } => return self.on_offer(cx, record),
            _ if self.is_stale(cx, part, packet) => {
                cx.count(Counter::DroppedStale);
                if part.receipt {
                    return Err(Rejection::Withhold);
                }
                self.vacate(cx, record);
            }
            Body::Whole => return self.add_bytes(cx, record, packet, None, bytes, class),
            Body::Fragment { offset, .. } if is_well_cut(offset as usize, bytes.len(), total) => {
                return self.add_bytes(cx, record, packet, Some(offset as usize), bytes, class);
            }
            Body::Fragment { .. } => return Err(VIOLATION),
        }
        Ok(())
    }

    /// Stores a fragment, or with no offset the whole message.
    fn add_bytes(
        &mut self,
        cx: &mut Context,
        record: Id<Held>,
        packet: u64,
        offset: Option<usize>,
        bytes: &[u8],
        class: BufferClass,
    ) -> Result<(), Rejection> {
        let total = cx.incoming.held.records[record].total as usize;
        if matches!(cx.incoming.held.records[record].content, Content::Offered) {
            if total > OFFER_THRESHOLD {
                return Err(VIOLATION);
            }
            let content = match offset {
                Some(_) => Assembly::reserve(&mut cx.events, total, class).map(Content::Assembling),
                None => cx.events.allocate_copy(bytes, class).map(Content::Complete),
            };
            cx.incoming.held.records[record].content = content.ok_or_else(|| defer(cx))?;
        }
        self.end_offer(cx, record);
        let held = &mut cx.incoming.held.records[record];
        held.packet = packet;
        held.content = match std::mem::take(&mut held.content) {
            Content::Granted(mut assembly, _) | Content::Assembling(mut assembly) => {
                assembly.add(&mut cx.events, total, offset.unwrap_or(0), bytes);
                if assembly.is_complete() {
                    Content::Complete(assembly.buffer)
                } else {
                    Content::Assembling(assembly)
                }
            }
            whole => whole,
        };

        let stream = held.stream;
        if let (Content::Complete(buffer), true, Some(_)) = (&held.content, held.bundle, offset) {
            let longest = bundle::inspect(&cx.events.bytes(buffer)[..total]).map(|bundle| bundle.longest);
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

    fn deliver_if_complete(&mut self, cx: &mut Context, record: Id<Held>) {
        let held = &mut cx.incoming.held.records[record];
        match std::mem::take(&mut held.content) {
            Content::Complete(buffer) => {
                let Held { stream, key, bundle, packet, total, .. } = *held;
                let bytes = &cx.events.bytes(&buffer)[..total as usize];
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
            Content::Granted(Assembly { buffer, .. }, _)
            | Content::Assembling(Assembly { buffer, .. })
            | Content::Complete(buffer) => {
                cx.events.free(buffer);
                self.release(cx, stream, total);
            }
            Content::Offered => self.release_credit(total),
            Content::Done => {}
        }
    }

    pub(super) fn remove_held(&mut self, cx: &mut Context, record: Id<Held>) {
        self.held.remove(&mut cx.incoming.held.records, record);
        self.held_count -= 1;
        self.held_credit -= credit_cost(cx.incoming.held.records[record].total as usize);
        self.using_reserve.take_if(|using_reserve| *using_reserve == record);
        cx.incoming.held.remove(record);
    }
}
