//! A shard's connections, by slot.

use super::agenda::Agenda;
use super::wire::{Dialer, Env, Session, Wire};
use crate::delivery::{Context, DisconnectReason, News, Slot};
use crate::memory::{Budget, OutOfMemory, prefetch};

pub(super) enum Occupant<W: Wire> {
    Nobody,
    Dialer(W::Dialer),
    Session(W::Session),
}

pub(crate) struct Table<W: Wire> {
    pub(super) occupants: Box<[Occupant<W>]>,
    pub(super) agenda: Agenda,
}

impl<W: Wire> Table<W> {
    /// The size of one connection's own state.
    pub const SLOT_SIZE: usize = size_of::<Occupant<W>>();

    pub fn new(slots: usize, budget: &mut Budget) -> Result<Self, OutOfMemory> {
        Ok(Self {
            occupants: budget.filled(slots, || Occupant::Nobody)?,
            agenda: Agenda::new(slots, budget)?,
        })
    }

    /// The slot's session, which is put on the agenda.
    #[inline]
    pub fn session(&mut self, slot: Slot) -> Option<&mut W::Session> {
        let Occupant::Session(session) = self.occupants.get_mut(slot as usize)? else { return None };
        self.agenda.touch(slot);
        Some(session)
    }

    /// The same for a dialer.
    pub fn dialer(&mut self, slot: Slot) -> Option<&mut W::Dialer> {
        let Occupant::Dialer(dialer) = self.occupants.get_mut(slot as usize)? else { return None };
        self.agenda.touch(slot);
        Some(dialer)
    }

    /// Starts to fetch a connection's state. Returns whether there is such a slot.
    #[inline]
    pub fn prefetch(&self, cx: &Context, slot: Slot) -> bool {
        let Some(occupant) = self.occupants.get(slot as usize) else { return false };
        prefetch(occupant);
        prefetch(cx.uplink.board.status(slot));
        true
    }

    pub fn start_dialling(&mut self, env: &mut Env<W::Store>, slot: Slot, dialer: W::Dialer) {
        self.vacate(env, slot);
        self.occupants[slot as usize] = Occupant::Dialer(dialer);
    }

    /// The session is made after the slot's last occupant has let go of everything.
    pub fn install(
        &mut self,
        env: &mut Env<W::Store>,
        slot: Slot,
        make: impl FnOnce(&mut Env<W::Store>) -> W::Session,
    ) -> &mut W::Session {
        self.vacate(env, slot);
        let occupant = &mut self.occupants[slot as usize];
        *occupant = Occupant::Session(make(env));
        match occupant {
            Occupant::Session(session) => session,
            _ => unreachable!("it was just put there"),
        }
    }

    pub(super) fn vacate(&mut self, env: &mut Env<W::Store>, slot: Slot) {
        self.agenda.touch(slot);
        match &mut self.occupants[slot as usize] {
            Occupant::Nobody => return,
            Occupant::Dialer(dialer) => {
                env.cx.uplink.give_back_credentials(slot, std::mem::take(&mut dialer.dialling().credentials))
            }
            Occupant::Session(session) => {
                session.connection().clear(&mut env.cx);
                session.drop_held(env);
                session.forget(env);
            }
        }
        self.occupants[slot as usize] = Occupant::Nobody;
    }

    /// Ends a connection, or the dialling of one, at once.
    pub fn end(&mut self, env: &mut Env<W::Store>, slot: Slot, reason: DisconnectReason) {
        if let Some(session) = self.session(slot) {
            session.connection().end(&mut env.cx, reason);
        } else if self.dialer(slot).is_some() {
            self.vacate(env, slot);
            env.cx.uplink.post(slot, News::Disconnected(reason));
        }
    }
}
