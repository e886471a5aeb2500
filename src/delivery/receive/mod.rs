//! The receiving half of a connection: turns parts into whole messages, in the order that their mode promises.
//!
//! A message that is next on its stream goes straight to the application. Any other waits in the
//! shard's [`ReceiveStore`](super::records::incoming::ReceiveStore). Whatever cannot be kept is rejected, so that it is not acknowledged.

mod offers;
mod reliable;
mod saved;
mod unreliable;
mod window;

pub(crate) use offers::{Answer, OFFER_WINDOW};
pub(crate) use unreliable::{BACKLOG_WINDOWS, PARTIAL_TIMEOUT};

use window::Window;

use super::records::incoming::Held;
use super::records::tracks;
use super::sequence::lead;
use super::{ALL, Body, Context, FIRST_CREDIT, Part, SIDE, StallTimer};
use crate::base::bundle::{self, MAX_BUNDLE};
use crate::base::memory::{Id, List};
use crate::base::time::{Micros, NEVER};
use crate::base::{DisconnectReason, MessageInfo, Slot, StreamId};
use crate::config::limits::{MESSAGE_OVERHEAD, OFFER_THRESHOLD, credit_cost};
use crate::queues::RecvBuffer;

/// Why a part was not taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rejection {
    /// Its packet must not be acknowledged.
    Withhold,
    /// The connection must end.
    Fatal(DisconnectReason),
}

const VIOLATION: Rejection = Rejection::Fatal(DisconnectReason::ProtocolViolation);
const OVER_LIMIT: Rejection = Rejection::Fatal(DisconnectReason::LimitExceeded);

/// A part as it came, in the packet with this number.
#[derive(Clone, Copy)]
struct Arrival<'a> {
    part: &'a Part,
    info: MessageInfo,
    bytes: &'a [u8],
    packet: u64,
    total: usize,
}

pub(crate) struct Receiver {
    slot: Slot,
    paused: bool,
    grants_due: bool,
    recalls_due: bool,
    credit_lost: bool,
    era: u32,
    /// Credit used by the messages seen, by those finished with, and the limit that the peer knows.
    credit_seen: u32,
    credit_released: u32,
    credit_announced: u32,
    window: Window,
    /// What unreliable and offered messages hold, here and with the application.
    unreliable_bytes: usize,
    offered_bytes: usize,
    /// Reliable messages that are incomplete or ahead of their turn.
    held: List<Held, ALL>,
    /// The number of those, and of the incomplete unreliable ones.
    records: u32,
    /// The one split message whose buffer may be urgent.
    urgent_split: Option<Id<Held>>,
    /// Those of them that were offered or recalled, and have no fragment yet.
    offers: List<Held, SIDE>,
    offer_count: u16,
    /// The one that is in the shard's queue for a buffer, and when to tell the peer so again.
    waits_for: Option<Id<Held>>,
    remind_at: Micros,
    /// Incomplete unreliable messages, oldest first.
    partial: List<Held, SIDE>,
    partial_count: u16,
    /// Unreliable messages that began in this packet or before it are no longer reassembled.
    partial_floor: u64,
    stall: StallTimer,
}

impl Receiver {
    pub fn new(cx: &mut Context, slot: Slot) -> Self {
        cx.incoming.tracks.reset(&cx.rules, slot);
        cx.incoming.next_ids.reset(slot);
        Self {
            slot,
            paused: false,
            grants_due: false,
            recalls_due: false,
            credit_lost: false,
            era: 0,
            credit_seen: FIRST_CREDIT,
            credit_released: FIRST_CREDIT,
            credit_announced: FIRST_CREDIT.wrapping_add(cx.rules.receive_window),
            window: Window::new(cx),
            unreliable_bytes: 0,
            offered_bytes: 0,
            held: List::default(),
            records: 0,
            urgent_split: None,
            offers: List::default(),
            offer_count: 0,
            waits_for: None,
            remind_at: NEVER,
            partial: List::default(),
            partial_count: 0,
            partial_floor: 0,
            stall: StallTimer::default(),
        }
    }

    /// Takes on the messages of an earlier peer that the application has yet to release. That receiver has been cleared.
    pub fn take_unread(&mut self, earlier: &Self) {
        let unread_credit = earlier.credit_seen.wrapping_sub(earlier.credit_released);
        self.credit_released = self.credit_released.wrapping_sub(unread_credit);
        (self.unreliable_bytes, self.offered_bytes) = (earlier.unreliable_bytes, earlier.offered_bytes);
        self.window.restart_at(self.credit_released);
    }

    #[inline]
    pub fn on_part(
        &mut self,
        cx: &mut Context,
        packet: u64,
        part: &Part,
        bytes: &[u8],
    ) -> Result<(), Rejection> {
        let total = part.body.total(bytes.len());
        let mut info = MessageInfo { stream: part.stream, key: part.key, members: None };
        let size = match part.body {
            Body::Whole if part.bundle => {
                let bundle = bundle::inspect(bytes).ok_or(VIOLATION)?;
                info.members = Some(bundle.members);
                bundle.longest
            }
            // A split bundle is checked once it is whole, and a skip may stand for one.
            Body::Fragment { .. } if part.bundle => (total <= MAX_BUNDLE).then_some(0).ok_or(VIOLATION)?,
            Body::Skip { .. } if total <= MAX_BUNDLE => 0,
            _ => total,
        };
        if size > cx.rules.received_limit(part.stream) || !cx.rules.allows_key(part.stream, part.key) {
            return Err(OVER_LIMIT);
        }
        if tracks::era_of(packet) > self.era {
            let old = std::mem::replace(&mut self.era, tracks::era_of(packet));
            cx.incoming.tracks.enter_era(&cx.rules, self.slot, old, self.era);
        }
        if !self.held.is_empty() {
            self.stall.on_bytes(cx.now, bytes.len());
        }
        let arrival = Arrival { part, info, bytes, packet, total };
        if part.stream.mode.is_reliable() {
            self.on_reliable(cx, arrival)
        } else {
            self.on_unreliable(cx, arrival)
        }
    }

    /// Whether no reliable message is waiting for another, or for a part of its own.
    pub fn is_whole(&self) -> bool {
        self.held.is_empty()
    }

    /// Whether a newer message of the track has been delivered.
    ///
    /// A sender never sends an older sequenced message after a newer one, so packet numbers order them.
    #[inline]
    fn is_stale(&self, cx: &Context, part: &Part, packet: u64) -> bool {
        part.stream.mode.is_sequenced()
            && cx.incoming.tracks.is_stale(&cx.rules, (self.slot, part.stream, part.key), packet)
    }

    #[inline]
    fn deliver(&self, cx: &mut Context, info: MessageInfo, packet: u64, buffer: RecvBuffer, len: usize) {
        if info.stream.mode.is_sequenced() {
            cx.incoming.tracks.set(&cx.rules, (self.slot, info.stream, info.key), packet);
        }
        cx.deliver(self.slot, info, buffer, len);
    }

    /// A message was released by the application, or will never reach it.
    #[inline]
    pub fn release(&mut self, cx: &mut Context, stream: StreamId, len: usize) {
        if !stream.mode.is_reliable() {
            self.unreliable_bytes -= len + MESSAGE_OVERHEAD;
            return;
        }
        self.release_credit(len);
        if len > OFFER_THRESHOLD {
            self.offered_bytes -= len;
            self.request_buffer(cx);
        }
    }

    fn release_credit(&mut self, len: usize) {
        self.credit_released = self.credit_released.wrapping_add(credit_cost(len));
    }

    /// While paused, the peer gets no new credit and no grants.
    pub fn set_paused(&mut self, cx: &mut Context, paused: bool) {
        self.paused = paused;
        self.request_buffer(cx);
    }

    fn credit_gain(&self) -> u32 {
        let limit = self.credit_released.wrapping_add(self.window.size());
        if self.paused { 0 } else { lead(limit, self.credit_announced).max(0) as u32 }
    }

    /// Whether credit or grants need a packet even if nothing else is going.
    #[inline]
    pub fn has_update(&self, cx: &Context) -> bool {
        self.grants_due
            || self.recalls_due
            || self.credit_lost
            || self.credit_gain() >= cx.rules.receive_window / 4
    }

    /// The credit limit for the packet being written, if it is worth the bytes.
    #[inline]
    pub fn take_credit(&mut self, cx: &Context, round_trip: Micros) -> Option<u32> {
        let gain = self.credit_gain();
        (std::mem::take(&mut self.credit_lost) || gain >= cx.rules.receive_window / 8).then(|| {
            self.credit_announced = self.credit_announced.wrapping_add(gain);
            self.window.on_released(cx, self.credit_released, round_trip);
            self.credit_announced
        })
    }

    pub fn on_credit_lost(&mut self) {
        self.credit_lost = true;
    }

    /// When [`on_timer`](Self::on_timer) has something to do.
    #[inline]
    pub fn deadline(&self, cx: &Context) -> Micros {
        let stall_at = self.held_since(cx).map_or(NEVER, |since| self.stall.deadline(cx, since));
        stall_at.min(self.partial_deadline(cx)).min(self.remind_at)
    }

    /// A message may be held for longer than the stall timeout only while bytes keep arriving.
    fn held_since(&self, cx: &Context) -> Option<Micros> {
        self.held.front().map(|oldest| cx.incoming.held.records[oldest].touched_at)
    }

    /// Drops what will never be completed. Returns why the connection must end, if the peer has stalled what is held.
    pub fn on_timer(&mut self, cx: &mut Context, is_in_the_way: bool) -> Option<DisconnectReason> {
        while cx.now >= self.partial_deadline(cx) {
            self.evict_partial(cx);
        }
        if cx.now >= self.remind_at {
            self.remind(cx);
        }
        self.stall.verdict(cx, self.held_since(cx)?, is_in_the_way)
    }

    pub fn clear(&mut self, cx: &mut Context) {
        self.set_paused(cx, true);
        while let Some(id) = self.held.front() {
            self.vacate(cx, id);
            self.remove_held(cx, id);
        }
        while !self.partial.is_empty() {
            self.evict_partial(cx);
        }
        (self.grants_due, self.recalls_due, self.credit_lost) = (false, false, false);
    }
}
