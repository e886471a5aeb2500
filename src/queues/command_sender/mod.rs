//! A worker's end of its command queue to one shard, with the pool and the permits that bound its sends.

mod bundling;
mod funding;
mod lifecycle;
mod queued;
mod restoring;

use std::sync::Arc;

use bundling::OpenBundle;
pub(crate) use funding::{Allowance, Request};
use lifecycle::SlotPermits;
pub(crate) use queued::QueuedSends;

use super::command::Command;
use super::completion::{Completion, Payload};
use super::connection_stats::ConnectionStats;
use super::event::{EventKind, EventRecord};
use super::ledger::Ledger;
use super::permit::{Permit, Permits};
use super::ring::{Consumer, Producer};
use super::shared_stats::{SharedStats, WorkerStats};
use crate::base::memory::{Buffer, OutOfMemory, Pool, Preallocator};
use crate::base::{ConnectionId, Delivery, SendError, Slot, StreamId};
use crate::config::limits::{OFFER_THRESHOLD, credit_cost};

pub(crate) struct CommandSender {
    stats: Arc<SharedStats>,
    worker: usize,
    /// The index of the shard's first connection.
    first_index: usize,
    pool: Pool,
    ledger: Ledger,
    /// The payload of a send to many, or one that the game is writing in place. It is kept here so that
    /// it can still be freed if the game's closure panics.
    staged: Option<Buffer>,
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
    /// There has been room again since `send` answered "full", and no wait has returned since.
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
            ledger: Ledger::new(&capacity.send, capacity.slots),
            staged: None,
            open_bundle: None,
            commands,
            completions,
            slot_permits: SlotPermits::new(capacity, &mut command_permits, memory)?,
            command_permits,
            completion_permits: Permits::for_free_cells(capacity.send.messages),
            receipt_permits: Permits::for_free_cells(capacity.send.messages),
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

    /// The largest message that the connection's peer takes, or more if this host's own limit is the lower.
    #[inline]
    pub fn peer_limit(&self, connection: ConnectionId, stream: StreamId) -> usize {
        self.stats.peer_limits.get(self.slot(connection), stream)
    }

    /// Whether that many commands without a payload fit the queue now. Freed slots get their permits first,
    /// or a game that fills the queue in every tick would never get its events.
    pub fn has_room(&mut self, commands: usize) -> bool {
        self.renew_slot_permits() && self.has_command_permits(commands)
    }

    #[inline]
    fn has_command_permits(&mut self, commands: usize) -> bool {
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

    #[inline(always)]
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
        self.worker_stats().set_tight(self.is_tight());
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
    #[inline]
    fn has_send_permits(&mut self, needs_receipt: bool) -> bool {
        self.completion_permits.len() > 0
            && (self.receipt_permits.len() > 0 || !needs_receipt)
            && self.has_command_permits(1)
    }

    /// Frees a stored message that will not be sent after all.
    pub fn free(&mut self, buffer: Buffer) {
        self.pool.free(buffer);
    }

    #[inline]
    pub fn store(&mut self, bytes: &[u8]) -> Option<Buffer> {
        let mut buffer = self.allocate(bytes.len())?;
        self.pool.bytes_mut(&mut buffer).copy_from_slice(bytes);
        Some(buffer)
    }

    /// Has `write` fill up to `capacity` zeroed bytes in place, and say how many it has used.
    pub fn store_with(&mut self, capacity: usize, write: impl FnOnce(&mut [u8]) -> usize) -> Option<Buffer> {
        self.drop_staged();
        let buffer = self.allocate(capacity).map(|buffer| self.staged.insert(buffer))?;
        let bytes = self.pool.bytes_mut(buffer);
        bytes.fill(0);
        let len = write(bytes);
        self.pool.shrink(self.staged.take()?, len)
    }

    /// Another reference to the payload of a send to many, which is stored when it is first needed.
    pub fn store_shared(&mut self, bytes: &[u8]) -> Option<Buffer> {
        if self.staged.is_none() {
            self.staged = self.store(bytes);
        }
        Some(self.pool.share(self.staged.as_mut()?))
    }

    /// Ends a send to many, or what a panic has left of a send.
    pub fn drop_staged(&mut self) {
        if let Some(buffer) = self.staged.take() {
            self.pool.free(buffer);
        }
    }

    pub fn bytes<'a>(&'a self, buffer: &'a Buffer) -> &'a [u8] {
        self.pool.bytes(buffer)
    }

    /// Queues a stored message that [`may_send`](Self::may_send) has just allowed.
    #[inline]
    pub fn send(
        &mut self,
        (to, queued): (ConnectionId, &mut QueuedSends),
        delivery: Delivery,
        (buffer, allowance): (Buffer, Allowance),
    ) {
        self.close_bundle();
        queued.newest_command = self.commands.position() as u32;
        let slot = self.slot(to);
        self.push_payload(queued, (buffer, allowance), delivery.is_reportable(), |payload| Command::Send {
            slot,
            delivery,
            payload,
        });
    }

    /// Queues a command that has credentials. They travel to the shard as a message's payload does, and come back the same way.
    pub fn send_credentials(
        &mut self,
        (to, queued): (ConnectionId, &mut QueuedSends),
        (credentials, needs_receipt): (&[u8], bool),
        command: impl FnOnce(Slot, Payload) -> Command,
    ) -> Option<()> {
        let request =
            Request { to, len: credentials.len(), limit: usize::MAX, needs_receipt, is_shared: false };
        let allowance = self.renew_slot_permits().then(|| self.may_send(queued, &request).ok())??;
        let (buffer, slot) = (self.store(credentials)?, self.slot(to));
        self.push_payload(queued, (buffer, allowance), needs_receipt, |payload| command(slot, payload));
        Some(())
    }

    /// Takes the permits for a command, its completion and, if it can have one, its receipt. The allowance
    /// shows that there are those.
    #[inline]
    fn push_payload(
        &mut self,
        queued: &mut QueuedSends,
        (mut buffer, allowance): (Buffer, Allowance),
        needs_receipt: bool,
        command: impl FnOnce(Payload) -> Command,
    ) {
        let Some(permit) = self.command_permits.take() else { return self.pool.free(buffer) };
        queued.add(buffer.len());
        self.ledger.charge(&mut queued.account, &mut buffer, allowance.0);
        let completion = self.completion_permits.take();
        let receipt = needs_receipt.then(|| self.receipt_permits.take()).flatten();
        self.push(permit, command(Payload { buffer, worker: self.worker as u8, completion, receipt }));
    }
}

/// What comes back from the shard.
impl CommandSender {
    pub fn has_completions(&self) -> bool {
        self.completions.has_more()
    }

    /// Frees the payloads that the shard has finished with. `queued_at` finds a connection's account in
    /// `table`, by its index.
    pub fn collect_completions<T>(
        &mut self,
        table: &mut T,
        queued_at: impl Fn(&mut T, usize) -> &mut QueuedSends,
    ) {
        if !self.completions.fetch() {
            return;
        }
        self.got_room |= self.worker_stats().wants_room.is_armed();
        while let Some(Completion { slot, buffer, messages, unused_receipt }) = self.completions.pop() {
            let queued = queued_at(table, self.first_index + slot as usize);
            queued.remove(buffer.len(), messages);
            self.ledger.credit(&mut queued.account, &buffer);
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

    /// Ends a wait. Returns whether the room that was wanted has come.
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
            EventKind::Receipt { .. }
            | EventKind::RedirectAccepted
            | EventKind::RedirectFailed { credentials: None, .. } => return self.held_receipts += 1,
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
