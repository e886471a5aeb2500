//! The three reliable modes: each id is taken once, and ordered messages wait for their turn.

use super::assembly::{Assembly, is_well_cut};
use super::store::{Content, Held};
use super::{Arrival, OVER_LIMIT, Receiver, Rejection, VIOLATION};
use crate::delivery::sequence::lead;
use crate::delivery::uplink::Need;
use crate::delivery::{
    Body, Context, Counter, ID_WINDOW, Label, Mode, OFFER_THRESHOLD, Stream, bundle, credit_cost,
    within_share,
};
use crate::memory::Id;

/// The most reliable messages that one connection may have waiting.
const MAX_HELD: u32 = 2 * ID_WINDOW as u32;

fn defer(cx: &Context) -> Rejection {
    cx.count(Counter::Deferred);
    Rejection::Withhold
}

impl Receiver {
    #[inline]
    pub(super) fn on_reliable(&mut self, cx: &mut Context, arrival: Arrival) -> Result<(), Rejection> {
        let Arrival { part, label, bytes, packet, total } = arrival;
        let ahead = (part.id as u16).wrapping_sub(self.next_ids[part.stream.reliable_index()]);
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
                let buffer = cx.uplink.claim_copy(bytes, Need::Urgent).ok_or_else(|| defer(cx))?;
                self.credit_seen = self.credit_seen.wrapping_add(credit_cost(total));
                self.deliver(cx, label, packet, buffer, total);
                self.advance(cx, part.stream);
                return Ok(());
            }
        }
        self.on_out_of_turn(cx, arrival, known, ahead == 0)
    }

    /// Everything but a whole message in its turn.
    fn on_out_of_turn(
        &mut self,
        cx: &mut Context,
        arrival: Arrival,
        known: Option<Id<Held>>,
        in_turn: bool,
    ) -> Result<(), Rejection> {
        // The rest of a split message may never come, so only one at a time can use the reserve.
        let is_split = matches!(arrival.part.body, Body::Fragment { .. });
        let need = if in_turn && !(is_split && self.favoured.is_some()) { Need::Urgent } else { Need::Spare };
        let record = match known {
            Some(record) => record,
            None => self.hold(cx, arrival, need)?,
        };
        if need == Need::Urgent && is_split && known.is_none() {
            self.favoured = Some(record);
        }
        let outcome = self.apply(cx, record, arrival, need);
        if outcome.is_err() && known.is_none() {
            self.credit_seen = self.credit_seen.wrapping_sub(credit_cost(arrival.total));
            self.remove_held(cx, record);
        } else if in_turn {
            self.release_held(cx, arrival.part.stream);
        }
        outcome
    }

    /// Makes a record for a new id. It is `Offered`, which is to say without room, until applied.
    fn hold(&mut self, cx: &mut Context, arrival: Arrival, need: Need) -> Result<Id<Held>, Rejection> {
        let spare = cx.incoming.spare();
        let may_wait = spare > 0
            && self.held_count < MAX_HELD
            && within_share(self.held_count as usize, spare)
            && (arrival.total > OFFER_THRESHOLD
                || within_share(
                    self.held_credit as usize + 4 * arrival.total,
                    cx.uplink.spare_bytes(arrival.total),
                ));
        if need == Need::Spare && !may_wait {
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
        let record = cx.incoming.insert(self.slot, part.id, held).ok_or_else(|| defer(cx))?;
        self.held.push_back(&mut cx.incoming.held, record);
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
        need: Need,
    ) -> Result<(), Rejection> {
        let Arrival { part, bytes, total, .. } = arrival;
        let held = &cx.incoming.held[record];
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
            Body::Whole => return self.add_bytes(cx, record, packet, None, bytes, need),
            Body::Fragment { offset, .. } if is_well_cut(offset as usize, bytes.len(), total) => {
                return self.add_bytes(cx, record, packet, Some(offset as usize), bytes, need);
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
        need: Need,
    ) -> Result<(), Rejection> {
        let total = cx.incoming.held[record].total as usize;
        if matches!(cx.incoming.held[record].content, Content::Offered) {
            if total > OFFER_THRESHOLD {
                return Err(VIOLATION);
            }
            let content = match offset {
                Some(_) => Assembly::reserve(&mut cx.uplink, total, need).map(Content::Assembling),
                None => cx.uplink.claim_copy(bytes, need).map(Content::Complete),
            };
            cx.incoming.held[record].content = content.ok_or_else(|| defer(cx))?;
        }
        self.end_offer(cx, record);
        let held = &mut cx.incoming.held[record];
        held.packet = packet;
        held.content = match std::mem::take(&mut held.content) {
            Content::Granted(mut assembly, _) | Content::Assembling(mut assembly) => {
                assembly.add(&mut cx.uplink, total, offset.unwrap_or(0), bytes);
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
            let longest = bundle::survey(&cx.uplink.pool.bytes(buffer)[..total]).map(|survey| survey.longest);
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
        let held = &mut cx.incoming.held[record];
        match std::mem::take(&mut held.content) {
            Content::Complete(buffer) => {
                let Held { stream, key, bundle, packet, total, .. } = *held;
                let bytes = &cx.uplink.pool.bytes(&buffer)[..total as usize];
                let members = bundle.then(|| bundle::survey(bytes)).flatten().map(|survey| survey.members);
                self.deliver(cx, Label { stream, key, members }, packet, buffer, total as usize);
            }
            other => held.content = other,
        }
    }

    /// Moves a stream past the message that was its next.
    #[inline]
    fn advance(&mut self, cx: &mut Context, stream: Stream) {
        let next = &mut self.next_ids[stream.reliable_index()];
        *next = next.wrapping_add(1);
        if !self.held.is_empty() {
            self.release_held(cx, stream);
        }
    }

    /// Delivers and passes the stream's held messages for as long as the next one is finished.
    fn release_held(&mut self, cx: &mut Context, stream: Stream) {
        let index = stream.reliable_index();
        while let Some(record) = cx.incoming.find(self.slot, stream, self.next_ids[index].into()) {
            self.deliver_if_complete(cx, record);
            if !matches!(cx.incoming.held[record].content, Content::Done) {
                return;
            }
            self.remove_held(cx, record);
            self.next_ids[index] = self.next_ids[index].wrapping_add(1);
        }
    }

    /// Gives up a held message's room and credit, and leaves its id marked as seen.
    pub(super) fn vacate(&mut self, cx: &mut Context, record: Id<Held>) {
        self.end_offer(cx, record);
        let held = &mut cx.incoming.held[record];
        let (stream, total) = (held.stream, held.total as usize);
        match std::mem::take(&mut held.content) {
            Content::Granted(Assembly { buffer, .. }, _)
            | Content::Assembling(Assembly { buffer, .. })
            | Content::Complete(buffer) => {
                cx.uplink.release(buffer);
                self.release(cx, stream, total);
            }
            Content::Offered => self.release_credit(total),
            Content::Done => {}
        }
    }

    pub(super) fn remove_held(&mut self, cx: &mut Context, record: Id<Held>) {
        self.held.remove(&mut cx.incoming.held, record);
        self.held_count -= 1;
        self.held_credit -= credit_cost(cx.incoming.held[record].total as usize);
        self.favoured.take_if(|favoured| *favoured == record);
        cx.incoming.remove(record);
    }
}
