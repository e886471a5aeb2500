//! A shard's end of the event queues.

use std::net::SocketAddr;
use std::sync::Arc;

use super::capacity::Capacity;
use super::command::Command;
use super::completion::Payload;
use super::event::{EventKind, EventRecord, RecvBuffer, Released};
use super::permit::{Permit, Permits};
use super::receive_pool::ReceivePool;
use super::ring::{Consumer, Producer};
use super::router::Router;
use super::shared_stats::SharedStats;
use crate::base::memory::{OutOfMemory, Preallocator, prefetch};
use crate::base::time::{Micros, NEVER};
use crate::base::{Delivery, DisconnectReason, LinkQuality, MessageInfo, RedirectError, Slot};

/// The events that a connection has at most one of in a queue at a time.
#[derive(Clone, Copy)]
enum Lifecycle {
    Request,
    Connected,
    Ended,
    Left,
    Arrived,
    Draining,
}

impl Lifecycle {
    const ALL: [Self; 6] =
        [Self::Request, Self::Connected, Self::Ended, Self::Left, Self::Arrived, Self::Draining];

    /// Whether the queues have a cell for it.
    fn occurs_with(self, capacity: &Capacity) -> bool {
        match self {
            Self::Request => capacity.has_requests,
            Self::Connected | Self::Ended => true,
            Self::Left | Self::Arrived | Self::Draining => capacity.workers > 1,
        }
    }

    fn of(kind: &EventKind) -> Option<Self> {
        match kind {
            EventKind::Request { .. } => Some(Self::Request),
            EventKind::Connected { .. } => Some(Self::Connected),
            EventKind::Disconnected(_) | EventKind::Withdrawn => Some(Self::Ended),
            EventKind::Left { .. } => Some(Self::Left),
            EventKind::Arrived { .. } => Some(Self::Arrived),
            EventKind::Draining { .. } => Some(Self::Draining),
            _ => None,
        }
    }
}

struct SlotEvents {
    generation: u32,
    /// By [`Lifecycle`]. A permit is missing only while its event is in a queue.
    permits: [Option<Permit<EventRecord>>; Lifecycle::ALL.len()],
    /// A change of its address or quality is in a queue.
    has_notice: bool,
}

/// Each kind of event has its permit beforehand. A message's comes with its [`RecvBuffer`], a
/// receipt's with the [`Payload`] that it is about, and a lifecycle event's belongs to the slot.
pub(crate) struct EventSender {
    stats: Arc<SharedStats>,
    router: Router<EventRecord>,
    pub pool: ReceivePool,
    slots: Box<[SlotEvents]>,
    notice_permits: Permits<EventRecord>,
    /// Since when each worker has had events and released none, or `NEVER` if it has none.
    unread_since: Box<[Micros]>,
}

impl EventSender {
    pub(super) fn new(stats: Arc<SharedStats>, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let capacity = stats.capacity;
        let (routed_slots, parked) =
            if capacity.workers > 1 { (capacity.slots, capacity.events()) } else { (0, 0) };
        let permit = |event: Lifecycle| event.occurs_with(&capacity).then(Permit::for_free_cell);
        let sender = Self {
            stats,
            router: Router::new(routed_slots, parked, memory)?,
            pool: ReceivePool::new(&capacity, memory)?,
            slots: memory.filled(capacity.slots, || SlotEvents {
                generation: 0,
                permits: Lifecycle::ALL.map(permit),
                has_notice: false,
            })?,
            notice_permits: Permits::for_free_cells(capacity.notices()),
            unread_since: memory.filled(capacity.workers, || NEVER)?,
        };
        sender.publish_free_space();
        Ok(sender)
    }

    pub(super) fn add_worker(&mut self, queue: Producer<EventRecord>) {
        self.router.add_worker(queue);
    }

    /// Counts the connections that the slot has had.
    pub fn generation(&self, slot: Slot) -> u32 {
        self.slots[slot as usize].generation
    }

    /// The slot's connection is one that an earlier process had.
    pub fn restore(&mut self, slot: Slot, generation: u32, worker: usize) {
        self.slots[slot as usize].generation = generation;
        self.router.set_owner(slot, worker as u8);
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch(&self.slots[slot as usize]);
        self.pool.prefetch(slot);
    }

    /// The worker that has the connection, or `None` during a hand-over.
    pub fn owner(&self, slot: Slot) -> Option<usize> {
        self.router.owner(slot)
    }
}

/// Sending events.
impl EventSender {
    #[inline(always)]
    fn record(&self, slot: Slot, kind: EventKind) -> EventRecord {
        EventRecord { slot, generation: self.generation(slot), kind }
    }

    /// Delivers the first `len` bytes of a buffer.
    #[inline]
    pub fn send_message(
        &mut self,
        slot: Slot,
        info: MessageInfo,
        buffer: RecvBuffer,
        len: usize,
        arrived_at: Micros,
    ) {
        let RecvBuffer { buffer, permit } = buffer;
        self.pool.count_unread(slot, len, info.stream.mode.is_reliable().into());
        let record = self.record(slot, EventKind::Message { info, len: len as u32, buffer, arrived_at });
        self.router.send_to_owner(slot, permit, record);
    }

    /// A payload has at most one receipt. It goes to the worker that sent it, whose permit it uses.
    pub fn send_receipt(&mut self, slot: Slot, payload: &mut Payload, delivery: &Delivery, delivered: bool) {
        if let Some(permit) = payload.receipt.take() {
            let kind = EventKind::Receipt { stream: delivery.stream(), tag: delivery.receipt(), delivered };
            self.router.send_to(payload.worker.into(), permit, self.record(slot, kind));
        }
    }

    /// Tells the worker that asked for a redirect how it has ended.
    pub fn send_redirect_answer(
        &mut self,
        slot: Slot,
        payload: &mut Payload,
        answer: Result<(), RedirectError>,
    ) {
        let failed = |error: RedirectError| EventKind::RedirectFailed { error, credentials: None };
        if let Some(permit) = payload.receipt.take() {
            let kind = answer.map_or_else(failed, |()| EventKind::RedirectAccepted);
            self.router.send_to(payload.worker.into(), permit, self.record(slot, kind));
        }
    }

    /// Tells a client's game where a redirect has taken it, or why nowhere.
    pub fn send_redirected(
        &mut self,
        slot: Slot,
        RecvBuffer { buffer, permit }: RecvBuffer,
        outcome: Result<SocketAddr, RedirectError>,
    ) {
        let kind = match outcome {
            Ok(server) => EventKind::Redirected { peer: server.into(), credentials: buffer },
            Err(error) => EventKind::RedirectFailed { error, credentials: Some(buffer) },
        };
        self.router.send_to_owner(slot, permit, self.record(slot, kind));
    }

    pub fn send_request(&mut self, slot: Slot, peer: SocketAddr, peer_info: Option<RecvBuffer>) {
        self.send_lifecycle(slot, EventKind::Request { peer: peer.into(), peer_info });
    }

    pub fn send_connected(&mut self, slot: Slot, peer: SocketAddr, peer_info: Option<RecvBuffer>) {
        self.send_lifecycle(slot, EventKind::Connected { peer: peer.into(), peer_info });
    }

    pub fn send_disconnected(&mut self, slot: Slot, reason: DisconnectReason) {
        self.send_lifecycle(slot, EventKind::Disconnected(reason));
    }

    pub fn send_withdrawn(&mut self, slot: Slot) {
        self.send_lifecycle(slot, EventKind::Withdrawn);
    }

    pub fn send_draining(&mut self, slot: Slot, code: u32) {
        self.send_lifecycle(slot, EventKind::Draining { code });
    }

    fn lifecycle_permit(&mut self, slot: Slot, event: Lifecycle) -> &mut Option<Permit<EventRecord>> {
        &mut self.slots[slot as usize].permits[event as usize]
    }

    /// A connection's phases only go forward, so it sends each of these once. A repeat would find no permit.
    fn send_lifecycle(&mut self, slot: Slot, kind: EventKind) {
        match Lifecycle::of(&kind).and_then(|event| self.lifecycle_permit(slot, event).take()) {
            Some(permit) => self.router.send_to_owner(slot, permit, self.record(slot, kind)),
            None => self.free_bytes_of(slot, kind),
        }
    }

    pub fn hand_over(&mut self, slot: Slot, to: u8, peer: SocketAddr) {
        if let Some(permit) = self.lifecycle_permit(slot, Lifecycle::Left).take() {
            let left = self.record(slot, EventKind::Left { to, peer: peer.into() });
            self.router.begin_hand_over(slot, permit, left);
        }
    }

    /// Returns `false` if the game has not released the last notice, and the caller must try again later.
    pub fn try_send_quality(&mut self, slot: Slot, quality: LinkQuality) -> bool {
        self.try_send(slot, EventKind::Quality(quality))
    }

    /// As [`try_send_quality`](Self::try_send_quality).
    pub fn try_send_moved(&mut self, slot: Slot, peer: SocketAddr) -> bool {
        self.try_send(slot, EventKind::Moved(peer.into()))
    }

    fn try_send(&mut self, slot: Slot, kind: EventKind) -> bool {
        let has_notice = &mut self.slots[slot as usize].has_notice;
        let Some(permit) = (!*has_notice).then(|| self.notice_permits.take()).flatten() else { return false };
        *has_notice = true;
        self.router.send_to_owner(slot, permit, self.record(slot, kind));
        true
    }

    /// Makes the worker's new events visible to it. Returns whether there are any.
    pub fn publish(&mut self, worker: usize) -> bool {
        self.router.publish(worker)
    }

    pub fn publish_free_space(&self) {
        self.pool.publish_free_space(&self.stats.receive_space);
    }

    pub fn buffers_in_use(&self) -> usize {
        self.stats.capacity.receive.messages - self.pool.free_records()
    }

    /// Marks the workers that have left events unread for longer than `timeout`. Returns the longest that any has.
    pub fn check_workers(&mut self, now: Micros, timeout: Micros) -> Micros {
        for (worker, since) in self.unread_since.iter_mut().enumerate() {
            if self.router.has_unreclaimed(worker) {
                *since = now.min(*since);
            }
            self.stats.workers[worker].set_stalled(now.saturating_sub(*since) > timeout);
        }
        self.unread_since.iter().map(|&since| now.saturating_sub(since)).fold(0, Micros::max)
    }
}

/// Taking back what the workers have released.
impl EventSender {
    pub(super) fn fetch_with(&mut self, worker: usize, commands: &mut Consumer<Command>) {
        self.router.fetch(worker, commands);
    }

    pub fn has_released(&self) -> bool {
        self.router.has_released()
    }

    /// Frees the oldest event that the worker has released, and says what it was.
    #[inline]
    pub fn reclaim(&mut self, worker: usize) -> Option<(Slot, Released)> {
        let (permit, EventRecord { slot, kind, .. }) = self.router.reclaim(worker)?;
        self.unread_since[worker] = NEVER;
        let released = match kind {
            EventKind::Message { info, len, buffer, .. } => {
                self.pool.count_unread(slot, len as usize, -i32::from(info.stream.mode.is_reliable()));
                self.pool.free(slot, RecvBuffer { buffer, permit });
                Released::Message { stream: info.stream, len: len as usize }
            }
            EventKind::Redirected { credentials: buffer, .. }
            | EventKind::RedirectFailed { credentials: Some(buffer), .. } => {
                self.pool.free(slot, RecvBuffer { buffer, permit });
                Released::Other
            }
            other => self.reclaim_other(slot, permit, other),
        };
        Some((slot, released))
    }

    fn reclaim_other(&mut self, slot: Slot, permit: Permit<EventRecord>, kind: EventKind) -> Released {
        // Any other has the permit of a receipt, which the worker issued again when it released the event.
        if let Some(event) = Lifecycle::of(&kind) {
            *self.lifecycle_permit(slot, event) = Some(permit);
        } else if matches!(kind, EventKind::Quality(_) | EventKind::Moved(_)) {
            self.slots[slot as usize].has_notice = false;
            self.notice_permits.put(permit);
        }
        match kind {
            EventKind::Disconnected(_) | EventKind::Withdrawn => {
                self.slots[slot as usize].generation = self.generation(slot).wrapping_add(1);
                self.router.set_owner(slot, 0);
                return Released::LastEvent;
            }
            // An earlier `Arrived` came before this `Left` in the same queue, so its permit is back.
            EventKind::Left { to, peer } => {
                if let Some(permit) = self.lifecycle_permit(slot, Lifecycle::Arrived).take() {
                    self.router.finish_hand_over(
                        slot,
                        to,
                        permit,
                        self.record(slot, EventKind::Arrived { peer }),
                    );
                }
            }
            other => self.free_bytes_of(slot, other),
        }
        Released::Other
    }

    fn free_bytes_of(&mut self, slot: Slot, kind: EventKind) {
        if let EventKind::Request { peer_info: Some(buffer), .. }
        | EventKind::Connected { peer_info: Some(buffer), .. } = kind
        {
            self.pool.free(slot, buffer);
        }
    }
}
