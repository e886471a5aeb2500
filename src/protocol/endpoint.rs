//! One shard's share of a protocol: routes datagrams, orders and timers to connections.

use super::connection::Phase;
use super::table::{Occupant, Table};
use super::wire::{Dialer, Env, Role, Session, Wire};
use super::{Order, Policy};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Counter, DenyReason, DisconnectReason, News, Notice, Sender, Slot};
use crate::memory::{Budget, OutOfMemory};
use crate::time::{Micros, NEVER};

/// The most timers that fire in one pass, so that a crowd timing out together makes no long one.
const TIMERS_PER_PASS: usize = 512;

pub(crate) struct Endpoint<W: Wire> {
    pub env: Env<W::Store>,
    table: Table<W>,
    wire: W,
}

impl<W: Wire> Endpoint<W> {
    pub fn new(
        env: Env<()>,
        shard: u8,
        role: Role,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        let Env { cx, settings, entropy, unix_time, store: () } = env;
        let env = Env { store: W::store(&cx, hash_secret, budget)?, cx, settings, entropy, unix_time };
        Ok(Self {
            table: Table::new(env.cx.slots, budget)?,
            wire: W::new(&env, shard, role, hash_secret, budget)?,
            env,
        })
    }

    /// Starts to fetch what a coming datagram will need.
    #[inline]
    pub fn expect(&self, datagram: &[u8]) {
        self.wire.expect(&self.env, &self.table, datagram);
    }

    /// The same for a coming order.
    #[inline]
    pub fn expect_order(&self, order: &Order) {
        if let Order::Send { slot, payload, .. } = order {
            self.table.prefetch(&self.env.cx, *slot);
            W::expect_to_send(&self.env, *slot);
            crate::memory::prefetch_bytes(self.env.cx.uplink.post.payload(payload));
        }
    }

    /// Takes a datagram, or counts why not.
    #[inline]
    pub fn receive(&mut self, path: &Path, datagram: &mut [u8], outbox: &mut Outbox) {
        let counters = &self.env.cx.uplink.board.counters;
        counters.add(Counter::DatagramsReceived, 1);
        counters.add(Counter::BytesReceived, datagram.len() as u64);
        if let Err(reason) = self.wire.receive(&mut self.env, &mut self.table, path, datagram, outbox) {
            self.env.cx.count(reason);
        }
    }

    #[inline]
    pub fn obey(&mut self, order: Order, outbox: &mut Outbox) {
        let (env, table) = (&mut self.env, &mut self.table);
        let Order::Send { slot, delivery, payload } = order else { return self.manage(order, outbox) };
        match table.session(slot) {
            Some(session) => session.connection().send(&mut env.cx, delivery, payload),
            None => Sender::discard(&mut env.cx, slot, delivery, payload),
        }
    }

    /// Every order but a message.
    fn manage(&mut self, order: Order, outbox: &mut Outbox) {
        let (env, table) = (&mut self.env, &mut self.table);
        match (order.slot().and_then(|slot| table.session(slot)), order) {
            (_, Order::Connect { slot, credentials }) => self.wire.dial(env, table, slot, credentials),
            (Some(session), Order::Accept { .. }) => {
                if matches!(session.connection().phase, Phase::Requested) {
                    self.wire.pronounce(env, session, Ok(()), outbox);
                }
            }
            (Some(_), Order::Close { slot, code }) => {
                let patience = env.settings.close_timeout;
                self.close(slot, (code, patience), DenyReason::Refused(code), outbox);
            }
            (None, Order::Close { slot, code }) => table.end(env, slot, DisconnectReason::Closed(code)),
            (Some(session), Order::Pause { paused, .. }) => {
                if session.connection().carries_messages() {
                    session.pause(&mut env.cx, paused);
                }
            }
            (Some(session), Order::CapRate { bytes_per_second, .. }) => {
                session.connection().cap_rate(&env.cx, bytes_per_second)
            }
            (Some(session), Order::HandOver { slot, to }) => {
                if !session.connection().has_ended() {
                    env.cx.uplink.hand_over(slot, to, session.connection().path.remote);
                }
            }
            (_, Order::Policy(policy)) => {
                self.wire.porter().into_iter().for_each(|porter| porter.apply(policy))
            }
            (_, Order::Drain { code, patience }) => {
                self.manage(Order::Policy(Policy::Admitting(false)), outbox);
                for slot in 0..self.env.cx.slots as Slot {
                    self.close(slot, (code, patience), DenyReason::Draining, outbox);
                }
            }
            (None, _) | (_, Order::Send { .. }) => {}
        }
    }

    /// Closes a connection, or refuses it if it is waiting for approval.
    fn close(
        &mut self,
        slot: Slot,
        (code, patience): (u32, Micros),
        refusal: DenyReason,
        outbox: &mut Outbox,
    ) {
        let (env, Some(session)) = (&mut self.env, self.table.session(slot)) else { return };
        if matches!(session.connection().phase, Phase::Requested) {
            env.cx.count(Counter::Denials);
            self.wire.pronounce(env, session, Err(refusal), outbox);
            session.connection().end(&mut env.cx, DisconnectReason::Denied(refusal));
        } else {
            session.connection().close(&mut env.cx, code, patience);
        }
    }

    /// The application has handed a notice back.
    #[inline]
    pub fn retire(&mut self, notice: Notice) {
        let (cx, slot) = (&mut self.env.cx, notice.slot);
        match (&notice.news, &mut self.table.occupants[slot as usize]) {
            (News::Message { label, len, .. }, Occupant::Session(session)) => {
                let has_news = session.on_consumed(cx, label.stream, *len as usize);
                if has_news {
                    self.table.agenda.touch(slot);
                }
            }
            (News::Disconnected(_) | News::Withdrawn, _) => {
                self.wire.porter().into_iter().for_each(|porter| porter.free(slot))
            }
            _ => {}
        }
        cx.uplink.retire(notice);
    }

    pub fn fire_timers(&mut self) {
        let (env, table) = (&mut self.env, &mut self.table);
        for _ in 0..TIMERS_PER_PASS {
            let Some(slot) = table.agenda.next_due(env.cx.now) else { return };
            table.agenda.touch(slot);
            match &mut table.occupants[slot as usize] {
                Occupant::Dialer(dialer) => {
                    if env.cx.now >= dialer.dialling().give_up_at {
                        table.end(env, slot, DisconnectReason::NoAnswer);
                    }
                }
                Occupant::Session(session) => match session.connection().phase {
                    Phase::Ended { until } if env.cx.now >= until => table.vacate(env, slot),
                    _ => session.on_timer(env),
                },
                Occupant::Nobody => {}
            }
        }
    }

    /// Does the work that belongs to no one connection. Call it once in each pass.
    pub fn serve_queues(&mut self, outbox: &mut Outbox) {
        let cx = &mut self.env.cx;
        while let Some(slot) = cx.incoming.first_waiting() {
            if self
                .table
                .session(slot)
                .is_some_and(|session| session.connection().carries_messages() && !session.grant(cx))
            {
                break;
            }
            cx.incoming.stop_waiting();
        }
        self.wire.work(&mut self.env, outbox);
    }

    /// Writes the packets of the connections that need attention, until the outbox is full.
    pub fn transmit(&mut self, outbox: &mut Outbox) {
        while !outbox.is_full() {
            let Some(slot) = self.table.agenda.next_touched() else { return self.env.cx.outgoing.end_pass() };
            self.table.agenda.upcoming().map(|slot| self.table.prefetch(&self.env.cx, slot));
            self.attend(slot, outbox);
        }
    }

    /// Writes one connection's packets, and sets its timer.
    #[inline]
    pub fn attend(&mut self, slot: Slot, outbox: &mut Outbox) {
        let deadline = match &mut self.table.occupants[slot as usize] {
            Occupant::Nobody => Some(NEVER),
            Occupant::Dialer(dialer) => dialer.transmit(&mut self.env, outbox),
            Occupant::Session(session) => {
                let deadline = session.transmit(&mut self.env, outbox);
                if session.connection().is_over() {
                    session.drop_held(&mut self.env);
                }
                if let (true, Some(porter)) = (session.connection().has_ended(), self.wire.porter()) {
                    porter.vacate(slot);
                }
                deadline
            }
        };
        match deadline {
            Some(deadline) => self.table.agenda.wake_at(slot, deadline.max(self.env.cx.now + 1)),
            None => self.table.agenda.touch(slot),
        }
    }

    /// Has every connection tell its peer that the host is going away.
    pub fn shut_down(&mut self) {
        for slot in 0..self.env.cx.slots as Slot {
            if let Some(session) = self.table.session(slot) {
                session.connection().shut_down(&mut self.env.cx);
            }
        }
    }

    /// Whether [`transmit`](Self::transmit) has connections left to visit.
    pub fn has_output(&self) -> bool {
        self.table.agenda.has_touched()
    }

    /// When the endpoint next has work, unless a datagram or an order comes first.
    pub fn next_deadline(&self) -> Micros {
        if self.has_output() || self.wire.has_work() { 0 } else { self.table.agenda.next_deadline() }
    }
}
