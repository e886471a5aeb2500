//! A worker's end of its command queue to one shard, with the pool and the credit that bound its sends.

mod bundling;
mod lifecycle;
mod queued;

use std::sync::Arc;

use bundling::OpenBundle;
use lifecycle::SlotPermits;
pub(crate) use queued::QueuedSends;

use super::command::Command;
use super::completion::{Completion, Payload};
use super::connection_stats::ConnectionStats;
use super::event::{EventKind, EventRecord};
use super::permit::{Permit, Permits};
use super::ring::{Consumer, Producer};
use super::shared_stats::{SharedStats, WorkerStats};
use crate::base::memory::{Buffer, OutOfMemory, PAGE, Pool, Preallocator, Reserve};
use crate::base::{ConnectionId, Delivery, SendError, Slot};
use crate::config::limits::{OFFER_THRESHOLD, credit_cost, within_share};

/// The permits for one payload's command, its completion and, if it can have one, its receipt.
pub(crate) struct SendPermits {
    command: Permit<Command>,
    completion: Permit<Completion>,
    receipt: Option<Permit<EventRecord>>,
}

pub(crate) struct CommandSender {
    stats: Arc<SharedStats>,
    worker: usize,
    /// The index of the shard's first connection.
    first_index: usize,
    pool: Pool,
    /// The payload of a send to many, while that is under way.
    shared: Option<Buffer>,
    open_bundle: Option<OpenBundle>,

    commands: Producer<Command>,
    completions: Consumer<Completion>,
    command_permits: Permits<Command>,
    completion_permits: Permits<Completion>,
    receipt_permits: Permits<EventRecord>,
    slot_permits: SlotPermits,

    /// The receipts among the events that the game holds, and the receive credit that those events are worth.
    held_receipts: usize,
    held_credit: usize,
    /// The credit of the events that have been released since the shard was last woken.
    released_credit: usize,
    /// Credit has come back since `send` answered "full", and no wait has returned since.
    got_room: bool,
    has_unflushed: bool,
    needs_wake: bool,
}

impl CommandSender {
    pub(super) fn new(
        stats: Arc<SharedStats>,
        worker: usize,
        first_index: usize,
        pool: Pool,
        (commands, completions): (Producer<Command>, Consumer<Completion>),
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let capacity = stats.capacity;
        let mut command_permits = Permits::for_free_cells(capacity.commands());
        let sender = Self {
            stats,
            worker,
            first_index,
            pool,
            shared: None,
            open_bundle: None,
            commands,
            completions,
            slot_permits: SlotPermits::new(capacity.slots, &mut command_permits, memory)?,
            command_permits,
            completion_permits: Permits::for_free_cells(capacity.messages),
            receipt_permits: Permits::for_free_cells(capacity.messages),
            held_receipts: 0,
            held_credit: 0,
            released_credit: 0,
            got_room: false,
            has_unflushed: false,
            needs_wake: false,
        };
        sender.publish_free_space();
        Ok(sender)
    }

    pub fn stats(&self) -> &Arc<SharedStats> {
        &self.stats
    }

    pub fn worker(&self) -> usize {
        self.worker
    }

    fn worker_stats(&self) -> &WorkerStats {
        &self.stats.workers[self.worker]
    }

    #[inline]
    pub fn slot(&self, connection: ConnectionId) -> Slot {
        (connection.index() - self.first_index) as Slot
    }

    pub fn connection_stats(&self, connection: ConnectionId) -> &ConnectionStats {
        self.stats.connection(self.slot(connection))
    }

    /// Whether that many commands fit the queue now.
    #[inline]
    pub fn has_room(&mut self, commands: usize) -> bool {
        if self.command_permits.len() < commands {
            self.command_permits.add_free_cells(self.commands.reclaim_taken());
        }
        self.command_permits.len() >= commands
    }

    /// Queues a command that has no payload.
    pub fn try_send(&mut self, command: Command) -> Result<(), SendError> {
        let permit = self.has_room(1).then(|| self.command_permits.take()).flatten();
        permit.map(|permit| self.push(permit, command)).ok_or(SendError::Full)
    }

    #[inline]
    fn push(&mut self, permit: Permit<Command>, command: Command) {
        permit.push(&mut self.commands, command);
        self.has_unflushed = true;
    }

    pub fn has_unflushed(&self) -> bool {
        self.has_unflushed
    }

    /// Whether the shard has taken every command.
    pub fn is_consumed(&self) -> bool {
        self.commands.is_consumed()
    }

    /// Makes the queued commands visible to the shard.
    pub fn publish(&mut self) {
        self.close_bundle();
        self.publish_free_space();
        self.needs_wake |= self.commands.publish();
        self.has_unflushed = false;
    }

    /// The shard counts traffic by the first worker's ticks.
    pub fn publish_tick(&self, tick: u32) {
        if self.worker == 0 {
            self.stats.set_tick(tick);
        }
    }

    fn publish_free_space(&self) {
        self.worker_stats().send_space.set(self.completion_permits.len(), self.pool.free_bytes());
    }

    /// Whether the shard should be woken. Released events can wait for its next pass, unless they are
    /// worth enough credit that a peer may be waiting for it.
    pub fn take_wake(&mut self, receive_window: u32) -> bool {
        let needs_wake =
            std::mem::take(&mut self.needs_wake) || self.released_credit >= receive_window as usize / 8;
        if needs_wake {
            self.released_credit = 0;
        }
        needs_wake
    }
}

/// Messages.
impl CommandSender {
    /// Takes the permits for one more message, if the connection is within `limit` bytes and its fair
    /// share. The message itself may exceed the limit, so that none is too large to send.
    #[inline]
    pub fn reserve(
        &mut self,
        queued: &QueuedSends,
        limit: usize,
        delivery: &Delivery,
        len: usize,
    ) -> Option<SendPermits> {
        let free = self.pool.free_bytes();
        let has_bytes = if len > PAGE {
            let held = queued.large_bytes as usize;
            held == 0 || (held < limit && within_share(held + len, free.large.saturating_sub(len)))
        } else {
            queued.small_cost() < limit && within_share(queued.small_cost(), free.small)
        };
        let has_permits = self.completion_permits.len() > 0
            && within_share(queued.payloads as usize, self.completion_permits.len())
            && (self.receipt_permits.len() > 0 || !delivery.is_reportable())
            && self.has_room(1);
        if !(has_bytes && has_permits) {
            return None;
        }
        Some(SendPermits {
            command: self.command_permits.take()?,
            completion: self.completion_permits.take()?,
            receipt: delivery.is_reportable().then(|| self.receipt_permits.take()).flatten(),
        })
    }

    /// Returns the permits of a message that will not be sent after all, and its buffer if it has one.
    pub fn cancel(&mut self, permits: SendPermits, buffer: Option<Buffer>) {
        self.command_permits.put(permits.command);
        self.completion_permits.put(permits.completion);
        if let Some(permit) = permits.receipt {
            self.receipt_permits.put(permit);
        }
        if let Some(buffer) = buffer {
            self.pool.free(buffer);
        }
    }

    #[inline]
    pub fn store(&mut self, bytes: &[u8]) -> Option<Buffer> {
        let mut buffer = self.pool.allocate(bytes.len(), Reserve::default())?;
        self.pool.bytes_mut(&mut buffer).copy_from_slice(bytes);
        Some(buffer)
    }

    /// Has `write` fill up to `capacity` zeroed bytes in place, and say how many it has used.
    pub fn store_with(&mut self, capacity: usize, write: impl FnOnce(&mut [u8]) -> usize) -> Option<Buffer> {
        let mut buffer = self.pool.allocate(capacity, Reserve::default())?;
        let bytes = self.pool.bytes_mut(&mut buffer);
        bytes.fill(0);
        let len = write(bytes);
        self.pool.shrink(buffer, len)
    }

    /// Another reference to the payload of a send to many, which is stored when it is first needed.
    pub fn store_shared(&mut self, bytes: &[u8]) -> Option<Buffer> {
        if self.shared.is_none() {
            self.shared = self.store(bytes);
        }
        Some(self.pool.share(self.shared.as_mut()?))
    }

    /// Ends a send to many.
    pub fn drop_shared(&mut self) {
        if let Some(buffer) = self.shared.take() {
            self.pool.free(buffer);
        }
    }

    pub fn bytes<'a>(&'a self, buffer: &'a Buffer) -> &'a [u8] {
        self.pool.bytes(buffer)
    }

    #[inline]
    fn push_payload(
        &mut self,
        permits: SendPermits,
        buffer: Buffer,
        command: impl FnOnce(Payload) -> Command,
    ) {
        let SendPermits { command: permit, completion, receipt } = permits;
        self.push(
            permit,
            command(Payload { buffer, worker: self.worker as u8, completion: Some(completion), receipt }),
        );
    }

    #[inline]
    pub fn send(
        &mut self,
        permits: SendPermits,
        to: ConnectionId,
        queued: &mut QueuedSends,
        delivery: Delivery,
        buffer: Buffer,
    ) {
        self.close_bundle();
        queued.newest_command = self.commands.position() as u32;
        let slot = self.slot(to);
        self.push_payload(permits, buffer, |payload| Command::Send { slot, delivery, payload });
    }

    /// The credentials travel to the shard as a message's payload does, and come back the same way.
    pub fn connect(&mut self, permits: SendPermits, connection: ConnectionId, credentials: Buffer) {
        let slot = self.slot(connection);
        self.push_payload(permits, credentials, |credentials| Command::Connect { slot, credentials });
    }
}

/// Credit coming back.
impl CommandSender {
    pub fn has_completions(&self) -> bool {
        self.completions.has_more()
    }

    /// Frees the payloads that the shard has finished with. `on_completed` gets each one's connection
    /// index, length and number of messages.
    pub fn collect_completions(&mut self, mut on_completed: impl FnMut(usize, usize, u16)) {
        if !self.completions.fetch() {
            return;
        }
        self.got_room |= self.worker_stats().wants_room.is_armed();
        while let Some(Completion { slot, buffer, messages, unused_receipt }) = self.completions.pop() {
            on_completed(self.first_index + slot as usize, buffer.len(), messages);
            self.pool.free(buffer);
            self.completion_permits.add_free_cells(1);
            if let Some(permit) = unused_receipt {
                self.receipt_permits.put(permit);
            }
        }
    }

    /// Asks the shard to wake this worker for completions too.
    pub fn want_room(&self) {
        let flag = &self.worker_stats().wants_room;
        if !flag.is_armed() {
            flag.arm();
        }
    }

    pub fn has_wanted_room(&self) -> bool {
        self.got_room || (self.worker_stats().wants_room.is_armed() && self.has_completions())
    }

    /// Ends a wait. Returns whether credit has come back that was wanted.
    pub fn take_wanted_room(&mut self) -> bool {
        self.publish_free_space();
        if self.got_room {
            self.worker_stats().wants_room.disarm();
        }
        std::mem::take(&mut self.got_room)
    }

    /// Notes an event that the game is about to borrow.
    #[inline]
    pub fn on_event_fetched(&mut self, kind: &EventKind) {
        // The shard has a grant to make, or a hand-over to finish, as soon as these are released.
        const WAKE_AT_ONCE: usize = u32::MAX as usize;
        let credit = match *kind {
            EventKind::Message { info, len, .. } if info.stream.mode.is_reliable() => {
                if len as usize > OFFER_THRESHOLD { WAKE_AT_ONCE } else { credit_cost(len as usize) as usize }
            }
            EventKind::Left { .. } => WAKE_AT_ONCE,
            EventKind::Receipt { .. } => return self.held_receipts += 1,
            _ => 0,
        };
        self.held_credit = self.held_credit.saturating_add(credit);
    }

    /// The borrowed events have been released. The shard reclaims their cells before it acts on any
    /// later command, so the permits of their receipts can be issued again.
    pub fn on_events_released(&mut self) {
        self.got_room |= self.held_receipts > 0 && self.worker_stats().wants_room.is_armed();
        self.receipt_permits.add_free_cells(std::mem::take(&mut self.held_receipts));
        self.released_credit = self.released_credit.saturating_add(std::mem::take(&mut self.held_credit));
    }
}
