//! The two unreliable modes: deliver now or drop, and reassemble for a short while.

use super::{Arrival, Receiver, Rejection, VIOLATION};
use crate::base::Counter;
use crate::base::memory::Id;
use crate::base::time::{Micros, NEVER, SECOND};
use crate::config::limits::{MESSAGE_OVERHEAD, reassembly_size};
use crate::delivery::records::assembly::{Assembly, is_well_cut};
use crate::delivery::records::incoming::{Content, Held};
use crate::delivery::{Body, Claim, Context};
use crate::queues::BufferClass;

/// How many receive windows of unreliable messages one connection may have waiting.
pub(crate) const BACKLOG_WINDOWS: usize = 4;
/// How many of its unreliable messages may be incomplete, and for how long after a fragment.
const MAX_PARTIAL: u16 = 32;
pub(crate) const PARTIAL_TIMEOUT: Micros = SECOND;

impl Receiver {
    #[inline]
    pub(super) fn on_unreliable(&mut self, cx: &mut Context, arrival: Arrival) -> Result<(), Rejection> {
        let taken = match arrival.part.body {
            Body::Whole => self.take_whole(cx, arrival),
            Body::Fragment { offset, .. }
                if is_well_cut(offset as usize, arrival.bytes.len(), arrival.total) =>
            {
                self.take_fragment(cx, arrival, offset as usize)
            }
            _ => return Err(VIOLATION),
        };
        taken.or_else(|cause| {
            cx.count_dropped(self.slot, arrival.part.stream, cause);
            if arrival.part.receipt { Err(Rejection::Withhold) } else { Ok(()) }
        })
    }

    fn has_backlog_room(&self, cx: &Context) -> bool {
        self.unreliable_bytes < BACKLOG_WINDOWS * cx.rules.receive_window as usize
    }

    /// Makes room by dropping incomplete messages, which are worth less than a new one.
    #[inline]
    fn make_room(&mut self, cx: &mut Context) -> Result<(), Counter> {
        while !self.has_backlog_room(cx) {
            if self.partial.is_empty() {
                return Err(Counter::DroppedNoRoom);
            }
            self.evict_partial(cx);
        }
        Ok(())
    }

    #[inline]
    fn take_whole(&mut self, cx: &mut Context, arrival: Arrival) -> Result<(), Counter> {
        let Arrival { part, info, bytes, packet, total } = arrival;
        if self.is_stale(cx, part, packet) {
            return Err(Counter::DroppedStale);
        }
        self.make_room(cx)?;
        let buffer = cx
            .events
            .pool
            .allocate_copy(self.slot, bytes, BufferClass::Normal)
            .ok_or(Counter::DroppedNoRoom)?;
        self.unreliable_bytes += total + MESSAGE_OVERHEAD;
        self.deliver(cx, info, packet, buffer, total);
        Ok(())
    }

    /// A split unreliable message is known by the packet that it began in.
    fn take_fragment(&mut self, cx: &mut Context, arrival: Arrival, offset: usize) -> Result<(), Counter> {
        let Arrival { part, info, bytes, total, .. } = arrival;
        let first_packet = arrival.packet.saturating_sub(part.id.into());
        if self.is_stale(cx, part, first_packet) {
            return Err(Counter::DroppedStale);
        }
        let record = match cx.incoming.find(self.slot, part.stream, first_packet as u32) {
            Some(record) => record,
            None => self.begin_partial(cx, arrival, first_packet)?,
        };
        let held = &mut cx.incoming.held.records[record];
        let (Content::Assembling(assembly), true) = (&mut held.content, held.total as usize == total) else {
            return Err(Counter::DroppedMalformed);
        };
        let new_bytes = assembly.add(&mut cx.events.pool, total, offset, bytes);
        if new_bytes > 0 {
            held.touched_at = cx.now;
            cx.incoming.transfers.on_bytes((self.slot, cx.now), new_bytes);
        }
        if assembly.is_complete()
            && let Content::Assembling(assembly) = std::mem::take(&mut held.content)
        {
            cx.end_transfer(self.slot, &assembly.buffer);
            self.remove_partial(cx, record);
            self.deliver(cx, info, first_packet, assembly.buffer, total);
        }
        Ok(())
    }

    fn begin_partial(
        &mut self,
        cx: &mut Context,
        arrival: Arrival,
        first_packet: u64,
    ) -> Result<Id<Held>, Counter> {
        // Starting an evicted message again would acknowledge all its fragments without delivering it.
        if first_packet <= self.partial_floor {
            return Err(Counter::DroppedIncomplete);
        }
        if self.partial_count == MAX_PARTIAL {
            self.evict_partial(cx);
        }
        self.make_room(cx)?;
        if !cx.incoming.held.allows(self.records, false) {
            return Err(Counter::DroppedNoRoom);
        }
        let Arrival { part, total, .. } = arrival;
        let claim = if cx.incoming.transfers.has_open(self.slot) { Claim::Further } else { Claim::Next };
        let buffer = cx.reserve_split(self.slot, reassembly_size(total), BufferClass::Waiting, claim);
        let assembly = Assembly::new(&mut cx.events.pool, buffer.ok_or(Counter::DroppedNoRoom)?, total);
        let held = Held {
            stream: part.stream,
            key: part.key,
            bundle: false,
            id: 0,
            round: 0,
            offered_in: 0,
            total: total as u32,
            packet: first_packet,
            touched_at: cx.now,
            content: Content::Assembling(assembly),
        };
        let record = cx
            .incoming
            .insert((self.slot, &mut self.records), first_packet as u32, held)
            .or(Err(Counter::DroppedNoRoom))?;
        self.partial.push_back(&mut cx.incoming.held.records, record);
        self.partial_count += 1;
        self.unreliable_bytes += total + MESSAGE_OVERHEAD;
        Ok(record)
    }

    pub(super) fn partial_deadline(&self, cx: &Context) -> Micros {
        self.partial
            .front()
            .map_or(NEVER, |oldest| cx.incoming.held.records[oldest].touched_at + PARTIAL_TIMEOUT)
    }

    /// Drops the oldest incomplete message.
    pub(super) fn evict_partial(&mut self, cx: &mut Context) {
        let Some(record) = self.partial.front() else { return };
        let held = &mut cx.incoming.held.records[record];
        self.partial_floor = self.partial_floor.max(held.packet);
        let (stream, total) = (held.stream, held.total as usize);
        if let Content::Assembling(assembly) = std::mem::take(&mut held.content) {
            cx.cancel_transfer(self.slot, assembly.buffer);
        }
        self.release(cx, stream, total);
        self.remove_partial(cx, record);
        cx.count_dropped(self.slot, stream, Counter::DroppedIncomplete);
    }

    fn remove_partial(&mut self, cx: &mut Context, record: Id<Held>) {
        self.partial.remove(&mut cx.incoming.held.records, record);
        self.partial_count -= 1;
        cx.incoming.held.remove(&mut self.records, record);
        self.request_buffer(cx);
    }
}
