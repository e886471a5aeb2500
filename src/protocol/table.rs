//! A shard's connections, by slot.

use super::dialer::Dialer;
use super::scheduler::Scheduler;
use super::session::Session;
use super::state::EndpointState;
use crate::base::datagram::Outbox;
use crate::base::memory::{OutOfMemory, Preallocator, prefetch};
use crate::base::time::{Micros, NEVER};
use crate::base::{DisconnectReason, Slot};

pub(super) enum SlotState<D, S> {
    Empty,
    Dialer(D),
    Session(S),
}

pub(crate) struct Table<D, S> {
    pub(super) entries: Box<[SlotState<D, S>]>,
    pub(super) scheduler: Scheduler,
}

impl<S: Session, D: Dialer<S::Store>> Table<D, S> {
    /// The size of one connection's own state.
    pub const SLOT_SIZE: usize = size_of::<SlotState<D, S>>();

    pub fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self {
            entries: memory.filled(slots, || SlotState::Empty)?,
            scheduler: Scheduler::new(slots, memory)?,
        })
    }

    /// The slot's session, which is scheduled to transmit.
    #[inline]
    pub fn session(&mut self, slot: Slot) -> Option<&mut S> {
        let SlotState::Session(session) = self.entries.get_mut(slot as usize)? else { return None };
        self.scheduler.touch(slot);
        Some(session)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &S> {
        self.entries
            .iter()
            .filter_map(|entry| if let SlotState::Session(session) = entry { Some(session) } else { None })
    }

    /// They are not scheduled.
    pub fn sessions_mut(&mut self) -> impl Iterator<Item = &mut S> {
        self.entries
            .iter_mut()
            .filter_map(|entry| if let SlotState::Session(session) = entry { Some(session) } else { None })
    }

    /// The slot's dialer, which is scheduled to transmit.
    pub fn dialer(&mut self, slot: Slot) -> Option<&mut D> {
        let SlotState::Dialer(dialer) = self.entries.get_mut(slot as usize)? else { return None };
        self.scheduler.touch(slot);
        Some(dialer)
    }

    /// Starts to fetch a connection's state. Returns whether there is such a slot.
    ///
    /// A processor ignores prefetches beyond some two dozen at a time, and this takes most of those. So
    /// whatever else the connection needs is fetched a little later.
    #[inline]
    pub fn prefetch(&self, slot: Slot) -> bool {
        self.entries.get(slot as usize).map(prefetch).is_some()
    }

    pub fn start_dialling(&mut self, state: &mut EndpointState<S::Store>, slot: Slot, dialer: D) {
        self.vacate(state, slot);
        self.entries[slot as usize] = SlotState::Dialer(dialer);
    }

    /// The session is made after the slot's last entry has let go of everything.
    pub fn install(
        &mut self,
        state: &mut EndpointState<S::Store>,
        slot: Slot,
        make: impl FnOnce(&mut EndpointState<S::Store>) -> S,
    ) -> &mut S {
        self.vacate(state, slot);
        let entry = &mut self.entries[slot as usize];
        *entry = SlotState::Session(make(state));
        match entry {
            SlotState::Session(session) => {
                session.connection().reset_figures(&state.cx);
                session
            }
            _ => unreachable!("it was just put there"),
        }
    }

    pub(super) fn vacate(&mut self, state: &mut EndpointState<S::Store>, slot: Slot) {
        self.scheduler.touch(slot);
        match &mut self.entries[slot as usize] {
            SlotState::Empty => return,
            SlotState::Dialer(dialer) => {
                dialer.dial().free_credentials(&mut state.cx, slot);
            }
            SlotState::Session(session) => {
                session.connection().clear(&mut state.cx);
                session.drop_held(state);
                session.forget(state);
            }
        }
        self.entries[slot as usize] = SlotState::Empty;
    }

    /// Has a dialer give up at its next turn to transmit.
    pub fn stop_dialling(&mut self, slot: Slot, reason: DisconnectReason) {
        if let Some(dialer) = self.dialer(slot) {
            dialer.dial().closed.get_or_insert(reason);
        }
    }

    /// A dialer's turn to transmit, as [`Session::transmit`].
    pub(super) fn transmit_dialer(
        &mut self,
        state: &mut EndpointState<S::Store>,
        slot: Slot,
        outbox: &mut Outbox,
    ) -> Option<Micros> {
        let SlotState::Dialer(dialer) = &mut self.entries[slot as usize] else { return Some(NEVER) };
        let Some(reason) = dialer.dial().closed else { return dialer.transmit(state, outbox) };
        if let Some(len) = dialer.write_withdraw(reason, outbox.space()?) {
            state.cx.count_datagram_sent(len);
            outbox.commit(&dialer.dial().path, len);
        }
        self.end(state, slot, reason);
        Some(NEVER)
    }

    /// Ends a connection, or the dialling of one, at once.
    pub fn end(&mut self, state: &mut EndpointState<S::Store>, slot: Slot, reason: DisconnectReason) {
        if let Some(session) = self.session(slot) {
            session.connection().end(&mut state.cx, reason);
        } else if self.dialer(slot).is_some() {
            self.vacate(state, slot);
            state.cx.events.send_disconnected(slot, reason);
        }
    }
}
