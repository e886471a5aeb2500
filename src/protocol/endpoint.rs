//! One shard's share of a protocol: routes datagrams, commands and timers to connections.

use std::sync::Arc;

use super::admission::Admission;
use super::connection::Phase;
use super::dialer::Dialer;
use super::role::Role;
use super::session::Session;
use super::state::EndpointState;
use super::table::SlotState;
use super::wire::{TableOf, Wire};
use crate::base::datagram::{Outbox, RecvMeta};
use crate::base::memory::{OutOfMemory, Preallocator, prefetch_bytes};
use crate::base::saved::{Restored, StateReader, StateWriter};
use crate::base::time::{Micros, NEVER};
use crate::base::{Counter, DenyReason, DisconnectReason, Slot};
use crate::delivery::{Context, Decision, Sender};
use crate::queues::{Command, PayloadReader, Policy, Released, RestoredConnection};

/// The most timers that fire in one pass, so that many connections timing out together make no long pass.
const TIMERS_PER_PASS: usize = 512;

pub(crate) struct Endpoint<W: Wire> {
    state: EndpointState<W::Store>,
    table: TableOf<W>,
    wire: W,
}

impl<W: Wire> Endpoint<W> {
    pub fn new(
        state: EndpointState<()>,
        shard: u8,
        role: Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let store = W::store(&state, &role, hash_secret, memory)?;
        let EndpointState { cx, config, entropy, key_log, unix_time, store: () } = state;
        let state = EndpointState { store, cx, config, entropy, key_log, unix_time };
        Ok(Self {
            table: TableOf::<W>::new(state.cx.slots, memory)?,
            wire: W::new(&state, shard, role, hash_secret, memory)?,
            state,
        })
    }

    #[inline]
    pub fn cx(&self) -> &Context {
        &self.state.cx
    }

    #[inline]
    pub fn cx_mut(&mut self) -> &mut Context {
        &mut self.state.cx
    }

    /// `unix_time` is in seconds.
    pub fn set_clocks(&mut self, now: Micros, unix_time: u64) {
        (self.state.cx.now, self.state.unix_time) = (now, unix_time);
    }

    /// Starts to fetch what a coming datagram will need.
    #[inline]
    pub fn prefetch(&mut self, datagram: &[u8]) {
        self.wire.prefetch(&mut self.state, &self.table, datagram);
    }

    /// The same for a coming command.
    #[inline]
    pub fn prefetch_command(&self, command: &Command) {
        if let Command::Send { slot, .. } = command {
            self.table.prefetch(*slot);
        }
    }

    /// Takes a datagram, or counts why not.
    #[inline]
    pub fn receive(&mut self, meta: &RecvMeta, datagram: &mut [u8], outbox: &mut Outbox) {
        let cx = &mut self.state.cx;
        cx.arrived_at = meta.arrived_at;
        cx.count(Counter::DatagramsReceived);
        cx.add(Counter::BytesReceived, datagram.len() as u64);
        if let Err(reason) = self.wire.receive(&mut self.state, &mut self.table, &meta.path, datagram, outbox)
        {
            self.state.cx.count(reason);
        }
    }

    #[inline]
    pub fn on_command(&mut self, command: Command, outbox: &mut Outbox) {
        let (state, table) = (&mut self.state, &mut self.table);
        let Command::Send { slot, delivery, payload } = command else {
            return self.on_control_command(command, outbox);
        };
        prefetch_bytes(state.cx.completions.bytes(&payload));
        state.cx.prefetch_send(slot, delivery.stream());
        W::prefetch_send(state, slot);
        match table.session(slot) {
            Some(session) => session.connection().send(&mut state.cx, delivery, payload),
            None => Sender::discard(&mut state.cx, slot, delivery, payload),
        }
    }

    /// Every command but a message.
    fn on_control_command(&mut self, command: Command, outbox: &mut Outbox) {
        let (state, table) = (&mut self.state, &mut self.table);
        match (command.slot().and_then(|slot| table.session(slot)), command) {
            (_, Command::Connect { slot, server, credentials }) => {
                self.wire.dial(state, table, slot, server, credentials)
            }
            (Some(session), Command::Redirect { server, credentials, .. }) => {
                session.redirect(state, server, credentials)
            }
            (None, Command::Redirect { slot, credentials, .. }) => {
                state.cx.completions.complete(slot, credentials, 1)
            }
            (Some(session), Command::Accept { .. }) => {
                if matches!(session.connection().phase, Phase::Requested { .. }) {
                    self.wire.on_approval(state, session, Ok(()), outbox);
                }
            }
            (Some(_), Command::Close { slot, code }) => {
                let timeout = state.config.close_timeout;
                self.close(slot, (code, timeout), DenyReason::Refused(code), outbox);
            }
            (None, Command::Close { slot, code }) => {
                table.stop_dialling(slot, DisconnectReason::Closed(code))
            }
            (Some(session), Command::Pause { paused, .. }) => {
                if session.connection().carries_messages() {
                    session.connection().diagnosis.is_paused = paused;
                    session.pause(&mut state.cx, paused);
                }
            }
            (Some(session), Command::CapRate { bytes_per_second, .. }) => {
                session.connection().cap_rate(&state.cx, bytes_per_second)
            }
            (Some(session), Command::HandOver { slot, to }) => {
                // A connection that is closing stays with its worker until its disconnected event.
                if matches!(session.connection().phase, Phase::Open) {
                    state.cx.events.hand_over(slot, to, session.connection().path.remote);
                }
            }
            (_, Command::Policy(policy)) => self.apply(policy),
            (_, Command::Drain { code, timeout }) => self.drain(code, timeout, outbox),
            (None, _) | (_, Command::Send { .. }) => {}
        }
    }

    fn apply(&mut self, policy: Policy) {
        if let Some(acceptor) = self.wire.acceptor() {
            acceptor.apply(policy);
        }
    }

    /// The command comes from the first worker, after all that it has sent. The others may still be sending.
    fn drain(&mut self, code: u32, timeout: Micros, outbox: &mut Outbox) {
        self.apply(Policy::Admitting(false));
        for slot in 0..self.state.cx.slots as Slot {
            if self.state.cx.events.owner(slot) == Some(0) {
                self.close(slot, (code, timeout), DenyReason::Draining, outbox);
            } else if let Some(session) = self.table.session(slot) {
                session.connection().close_after_worker(&mut self.state.cx, code, timeout);
            }
        }
    }

    /// Closes a connection, or refuses it if it is waiting for approval.
    fn close(
        &mut self,
        slot: Slot,
        (code, timeout): (u32, Micros),
        refusal: DenyReason,
        outbox: &mut Outbox,
    ) {
        let (state, Some(session)) = (&mut self.state, self.table.session(slot)) else { return };
        if matches!(session.connection().phase, Phase::Requested { .. }) {
            state.cx.count(Counter::Denials);
            self.wire.on_approval(state, session, Err(refusal), outbox);
            session.connection().end(&mut state.cx, DisconnectReason::Denied(refusal));
        } else {
            session.connection().close(&mut state.cx, code, timeout);
        }
    }

    /// Frees the events that a worker has released.
    pub fn reclaim_events(&mut self, worker: usize) {
        let cx = &mut self.state.cx;
        while let Some((slot, released)) = cx.events.reclaim(worker) {
            match (released, &mut self.table.entries[slot as usize]) {
                (Released::Message { stream, len }, SlotState::Session(session)) => {
                    let has_update = session.on_consumed(cx, stream, len);
                    if has_update {
                        self.table.scheduler.touch(slot);
                    }
                }
                (Released::LastEvent, _) => {
                    if let Some(acceptor) = self.wire.acceptor() {
                        acceptor.free(slot);
                    }
                }
                _ => {}
            }
        }
    }

    pub fn fire_timers(&mut self) {
        let (state, table) = (&mut self.state, &mut self.table);
        for _ in 0..TIMERS_PER_PASS {
            let Some(slot) = table.scheduler.next_due(state.cx.now) else { return };
            table.scheduler.touch(slot);
            match &mut table.entries[slot as usize] {
                SlotState::Dialer(dialer) => {
                    if state.cx.now >= dialer.dial().give_up_at {
                        table.stop_dialling(slot, DisconnectReason::NoAnswer);
                    }
                }
                SlotState::Session(session) => match session.connection().phase {
                    Phase::Ended { until, .. } if state.cx.now >= until => table.vacate(state, slot),
                    _ => session.on_timer(state),
                },
                SlotState::Empty => {}
            }
        }
    }

    /// Does the work that belongs to no one connection. Call it once in each pass.
    pub fn do_shared_work(&mut self, outbox: &mut Outbox) {
        let state = &mut self.state;
        while let Some(decision) = state.cx.incoming.transfers.decide(&mut state.cx.events.pool, state.cx.now)
        {
            let (Decision::Grant(slot, _) | Decision::Recall(slot)) = decision;
            match (self.table.session(slot), decision) {
                (Some(session), Decision::Grant(_, buffer)) => session.on_buffer(&mut state.cx, buffer),
                (Some(session), Decision::Recall(_)) => session.recall(state),
                (None, Decision::Grant(_, buffer)) => state.cx.cancel_transfer(slot, buffer),
                (None, Decision::Recall(_)) => {}
            }
        }
        state.cx.update_pressure();
        self.wire.work(&mut self.state, outbox);
    }

    /// Writes the packets of the connections that are scheduled, until the outbox is full.
    pub fn transmit(&mut self, outbox: &mut Outbox) {
        while !outbox.is_full() {
            let Some(slot) = self.table.scheduler.next_touched() else {
                return self.state.cx.outgoing.end_pass();
            };
            if let Some(next) = self.table.scheduler.upcoming() {
                self.table.prefetch(next);
            }
            self.poll_transmit(slot, outbox);
        }
    }

    /// Writes one connection's packets, and sets its timer.
    #[inline]
    pub fn poll_transmit(&mut self, slot: Slot, outbox: &mut Outbox) {
        let deadline = match &mut self.table.entries[slot as usize] {
            SlotState::Empty => Some(NEVER),
            SlotState::Dialer(_) => self.table.transmit_dialer(&mut self.state, slot, outbox),
            SlotState::Session(session) => {
                let deadline = session.transmit(&mut self.state, outbox);
                if session.connection().is_over() {
                    session.drop_held(&mut self.state);
                }
                if let (true, Some(acceptor)) = (session.connection().has_ended(), self.wire.acceptor()) {
                    acceptor.vacate(slot);
                }
                deadline
            }
        };
        match deadline {
            Some(deadline) => self.table.scheduler.wake_at(slot, deadline.max(self.state.cx.now + 1)),
            None => self.table.scheduler.touch(slot),
        }
    }

    /// Has every connection tell its peer that the host is going away.
    pub fn shut_down(&mut self) {
        for slot in 0..self.state.cx.slots as Slot {
            if let Some(session) = self.table.session(slot) {
                session.connection().shut_down(&mut self.state.cx);
            }
            self.table.stop_dialling(slot, DisconnectReason::PeerShutDown);
        }
    }

    /// Whether [`transmit`](Self::transmit) has connections left to visit.
    pub fn has_output(&self) -> bool {
        self.table.scheduler.has_touched()
    }

    /// Whether handshakes are waiting for their key agreements.
    pub fn has_logins(&self) -> bool {
        self.wire.has_work()
    }

    /// When the first of the connections' timers is due.
    pub fn next_timer(&self) -> Micros {
        self.table.scheduler.next_deadline()
    }

    /// When the endpoint next has work, unless a datagram or a command comes first.
    pub fn next_deadline(&self) -> Micros {
        if self.has_output() || self.wire.has_work() {
            0
        } else {
            self.next_timer().min(self.state.cx.incoming.transfers.deadline())
        }
    }
}

/// A hot restart.
impl<W: Wire> Endpoint<W> {
    pub fn admission(&mut self) -> Option<Arc<Admission>> {
        self.wire.acceptor().map(|acceptor| acceptor.admission.clone())
    }

    /// Has the clients that wait for the game's verdict start again, with whichever process serves next.
    pub fn withdraw_requests(&mut self) {
        let has_requests = self.state.cx.stats.capacity.has_requests;
        let connections = self.table.sessions_mut().take_while(|_| has_requests).map(Session::connection);
        let waiting = connections.filter(|connection| matches!(connection.phase, Phase::Requested { .. }));
        for slot in waiting.map(|connection| connection.slot).collect::<Vec<Slot>>() {
            self.wire.on_request_withdrawn(slot);
            self.table.end(&mut self.state, slot, DisconnectReason::NoAnswer);
        }
    }

    pub fn save(&mut self, out: &mut StateWriter) {
        self.wire.save(out, &self.state, &self.table);
    }

    pub fn restore(
        &mut self,
        input: &mut StateReader,
        payloads: &mut PayloadReader,
    ) -> Restored<Vec<RestoredConnection>> {
        // It brings the timers' wheel to the old server's time.
        self.fire_timers();
        self.wire.restore(input, (&mut self.state, &mut self.table), payloads)
    }
}
