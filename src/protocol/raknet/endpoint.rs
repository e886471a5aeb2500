//! Finds the connection that a RakNet datagram is for, by its addresses.

use super::dialer::{Dialer, Outcome};
use super::half_open::HalfOpenTable;
use super::listener::Listener;
use super::receive::Store;
use super::session::Session;
use super::wire::Datagram;
use super::wire::offline::ToClient;
use super::{EndpointState, Table};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::{Counter, DenyReason, DisconnectReason, Slot};
use crate::protocol::admission::Acceptor;
use crate::protocol::role::{Role, RoleState};
use crate::protocol::wire::Wire;
use crate::queues::{Capacity, OtherServer, Payload};

pub(crate) struct RakNet(RoleState<Listener>);

#[inline]
fn receive_from_server(
    state: &mut EndpointState,
    table: &mut Table,
    slot: Slot,
    path: &Path,
    bytes: &[u8],
) -> Result<(), Counter> {
    if let Some(session) = table.session(slot) {
        if path.remote != session.connection.path.remote {
            return Err(Counter::DroppedWrongAddress);
        }
        return match Datagram::parse(bytes) {
            Some(datagram) => session.receive(state, datagram, bytes.len()),
            None => {
                session.on_offline(&mut state.cx, ToClient::parse(bytes).ok_or(Counter::DroppedMalformed)?.0)
            }
        };
    }
    let dialer = table.dialer(slot).ok_or(Counter::DroppedUnknown)?;
    match dialer.receive(state, path, ToClient::parse(bytes).ok_or(Counter::DroppedUnknown)?.0)? {
        Outcome::Pending => {}
        Outcome::Denied(reason) => table.end(state, slot, DisconnectReason::Denied(reason)),
        Outcome::Agreed(mtu) => {
            let session = dialer.session(state, slot, mtu);
            table.install(state, slot, |_| session);
        }
    }
    Ok(())
}

impl Wire for RakNet {
    type Store = Store;
    type Dialer = Dialer;
    type Session = Session;

    fn memory_needed(capacity: &Capacity) -> usize {
        const PER_HALF_OPEN: usize = 100;
        capacity.slots * Table::SLOT_SIZE + HalfOpenTable::capacity(capacity.slots) * PER_HALF_OPEN
    }

    fn store(
        state: &crate::protocol::EndpointState<()>,
        _: &Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Store, OutOfMemory> {
        Store::new(&state.cx, hash_secret, memory)
    }

    fn new(
        state: &EndpointState,
        shard: u8,
        role: Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        RoleState::open(role, |admission| Listener::new(state, admission, shard, hash_secret, memory))
            .map(Self)
    }

    fn acceptor(&mut self) -> Option<&mut Acceptor> {
        self.0.listener().map(|listener| &mut listener.acceptor)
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
        match &mut self.0 {
            RoleState::Listener(listener) => listener.receive(state, table, path, datagram, outbox),
            RoleState::Target(target) => receive_from_server(
                state,
                table,
                target.slot(path).ok_or(Counter::DroppedUnknown)?,
                path,
                datagram,
            ),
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
        let RoleState::Target(target) = self.0 else { return };
        let dialer = Dialer::new(state, target.path(slot, server), credentials);
        table.start_dialling(state, slot, dialer);
    }

    fn on_approval(
        &mut self,
        state: &mut EndpointState,
        session: &mut Session,
        verdict: Result<(), DenyReason>,
        _: &mut Outbox,
    ) {
        if let Some(listener) = self.0.listener() {
            listener.on_approval(state, session, verdict);
        }
    }
}
