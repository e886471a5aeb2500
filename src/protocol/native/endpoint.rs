//! Finds the connection that a native datagram is for: by the id in it, never by its address.

use super::dialer::{Dialer, Outcome};
use super::listener::Listener;
use super::protection::Salt;
use super::saved::{self, Restorer};
use super::session::{Redirects, Session};
use super::wire::handshake::ToClient;
use super::wire::header::Header;
use super::wire::parameters::Parameters;
use super::wire::{slot_of, wire_id};
use super::{EndpointState, KeyCache, Store, Table};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter};
use crate::base::{Counter, DenyReason, DisconnectReason, Slot};
use crate::protocol::admission::Acceptor;
use crate::protocol::dialer::StoredCredentials;
use crate::protocol::role::{Role, RoleState};
use crate::protocol::wire::Wire;
use crate::queues::{Capacity, Direction, OtherServer, Payload, PayloadReader, RestoredConnection};

pub(crate) struct Native {
    shard: u8,
    role: RoleState<Listener>,
}

impl Native {
    #[inline]
    fn receive_data(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        path: &Path,
        (header, datagram): (&Header, &mut [u8]),
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        let slot = state.store.moved_slots.slot_of(header.destination);
        let session = table.session(slot).filter(|session| session.local_id == header.destination);
        let session = session.ok_or(Counter::DroppedUnknown)?;
        if session.redirect.is_active() && session.keep_early(state, path, datagram) {
            return Ok(());
        }
        let acceptor = self
            .acceptor()
            .filter(|acceptor| session.connection.path != *path && !acceptor.blocks(path.remote.ip()));
        let was_confirmed = session.connection.is_confirmed();
        let taken = session.receive(state, (path, acceptor.is_some()), header, datagram, outbox);
        if let Some(acceptor) = acceptor {
            acceptor.slots.follow(slot, session.connection.path.remote);
        }
        if !was_confirmed
            && session.connection.is_confirmed()
            && let Some(listener) = self.role.listener()
        {
            listener.on_confirmed(slot);
        }
        taken
    }

    fn receive_answer(
        &self,
        state: &mut EndpointState,
        table: &mut Table,
        path: &Path,
        datagram: &mut [u8],
    ) -> Result<(), Counter> {
        let slot = slot_of(ToClient::addressee(datagram).ok_or(Counter::DroppedMalformed)?.client_id);
        if let Some(session) = table.session(slot) {
            if let Some(taken) = session.on_new_servers_answer(state, path, datagram) {
                return taken;
            }
            return match ToClient::parse(datagram, Salt::of(state.config.protocol_id))? {
                ToClient::Reset(token) => session.on_reset(state, token),
                _ => Err(Counter::DroppedDuplicate),
            };
        }
        let dialer = table.dialer(slot).ok_or(Counter::DroppedUnknown)?;
        match dialer.receive(state, path, datagram)? {
            Outcome::Pending => {}
            Outcome::Denied(reason) => table.end(state, slot, DisconnectReason::Denied(reason)),
            Outcome::Accepted => {
                let handshake = dialer.finish(&state.cx).ok_or(Counter::DroppedUnknown)?;
                table
                    .install(state, slot, |state| Session::new(state, slot, handshake))
                    .connection
                    .open(&mut state.cx)
            }
        }
        Ok(())
    }
}

impl Wire for Native {
    type Store = Store;
    type Dialer = Dialer;
    type Session = Session;

    fn memory_needed(capacity: &Capacity) -> usize {
        const PER_SLOT: usize = Table::SLOT_SIZE + 45;
        capacity.slots * PER_SLOT
            + KeyCache::memory_needed(capacity.slots)
            + Listener::memory_needed(capacity.slots)
            + Redirects::memory_needed(capacity.slots)
    }

    fn store(
        state: &crate::protocol::EndpointState<()>,
        role: &Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Store, OutOfMemory> {
        let parameters = Parameters::of(&state.config, &state.cx.rules).encode();
        Ok(Store {
            keys: KeyCache::new(state.cx.slots, memory)?,
            redirects: Redirects::new(state.cx.slots, role, hash_secret, memory)?,
            moved_slots: Default::default(),
            parameters,
            upcoming: None,
        })
    }

    fn new(
        state: &EndpointState,
        shard: u8,
        role: Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let role =
            RoleState::open(role, |admission| Listener::new(state, admission, shard, hash_secret, memory))?;
        Ok(Self { shard, role })
    }

    #[inline]
    fn acceptor(&mut self) -> Option<&mut Acceptor> {
        self.role.listener().map(|listener| &mut listener.acceptor)
    }

    #[inline]
    fn prefetch(&self, state: &mut EndpointState, table: &Table, datagram: &[u8]) {
        let slot = Header::parse(datagram).map(|header| slot_of(header.destination));
        state.store.upcoming = slot.filter(|&slot| table.prefetch(slot));
    }

    #[inline]
    fn prefetch_send(state: &EndpointState, slot: Slot) {
        state.store.keys.prefetch(slot, Direction::Sent);
    }

    #[inline]
    fn receive(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        path: &Path,
        datagram: &mut [u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        match (Header::parse(datagram), &mut self.role) {
            (Some(header), _) => self.receive_data(state, table, path, (&header, datagram), outbox),
            (None, RoleState::Listener(listener)) => listener.receive(state, table, path, datagram, outbox),
            (None, RoleState::Target(_)) => self.receive_answer(state, table, path, datagram),
        }
    }

    fn dial(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        slot: Slot,
        server: Option<OtherServer>,
        credentials: Payload,
    ) {
        let RoleState::Target(target) = self.role else { return };
        let dialer = Dialer::new(
            state,
            wire_id(self.shard, slot, state.cx.events.generation(slot)),
            target.path(slot, server),
            StoredCredentials::Own(credentials),
        );
        table.start_dialling(state, slot, dialer);
    }

    fn on_approval(
        &mut self,
        state: &mut EndpointState,
        session: &mut Session,
        verdict: Result<(), DenyReason>,
        outbox: &mut Outbox,
    ) {
        if let RoleState::Listener(listener) = &mut self.role {
            listener.on_approval(state, session, verdict, outbox);
        }
    }

    fn on_request_withdrawn(&mut self, slot: Slot) {
        if let Some(listener) = self.role.listener() {
            listener.return_token(slot);
        }
    }

    fn save(&mut self, out: &mut StateWriter, state: &EndpointState, table: &Table) {
        if let Some(listener) = self.role.listener() {
            saved::save(out, state, table, listener);
        }
    }

    fn restore(
        &mut self,
        input: &mut StateReader,
        (state, table): (&mut EndpointState, &mut Table),
        payloads: &mut PayloadReader,
    ) -> Restored<Vec<RestoredConnection>> {
        let listener = self.role.listener().ok_or(RestoreError::Damaged)?;
        Restorer { shard: self.shard.into(), state, table, listener }.restore(input, payloads)
    }

    fn has_work(&self) -> bool {
        matches!(&self.role, RoleState::Listener(listener) if listener.has_work())
    }

    fn work(&mut self, state: &mut EndpointState, outbox: &mut Outbox) {
        if let RoleState::Listener(listener) = &mut self.role {
            listener.agree_keys(state, outbox);
        }
    }
}
