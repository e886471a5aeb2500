//! Finds the peer that a Radon datagram is from, by its addresses. The first message from a new address makes a peer.

use std::convert::Infallible;

use super::session::Session;
use super::{EndpointState, Header, Resumption, Store, Table};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::time::Micros;
use crate::base::{Counter, DenyReason, Slot};
use crate::protocol::admission::Acceptor;
use crate::protocol::dialer::{DialState, Dialer};
use crate::protocol::role::{Role, RoleState};
use crate::protocol::wire::Wire;
use crate::queues::{Capacity, OtherServer, Payload};

pub(crate) struct Radon(RoleState<Acceptor>);

fn admit<'t>(
    acceptor: &mut Acceptor,
    state: &mut EndpointState,
    table: &'t mut Table,
    path: &Path,
    header: &Header,
) -> Result<&'t mut Session, Counter> {
    let client = path.remote;
    if acceptor.blocks(client.ip()) {
        return Err(Counter::DroppedBlocked);
    } else if !acceptor.within_rate(client.ip(), state.cx.now) {
        return Err(Counter::DroppedRateLimited);
    } else if acceptor.denial_for(client).is_some() {
        return Err(Counter::Denials);
    }
    let slot = acceptor.assign_slot(client).ok_or(Counter::DroppedBusy)?;
    Ok(table.install(state, slot, |state| Session::open(state, slot, *path, Some(header))))
}

impl Wire for Radon {
    type Store = Store;
    type Dialer = Infallible;
    type Session = Session;

    fn memory_needed(capacity: &Capacity) -> usize {
        capacity.slots * (Table::SLOT_SIZE + size_of::<Option<Resumption>>())
    }

    fn store(
        state: &crate::protocol::EndpointState<()>,
        _: &Role,
        _: u64,
        memory: &mut Preallocator,
    ) -> Result<Store, OutOfMemory> {
        memory.filled(state.cx.slots, || None)
    }

    fn new(
        state: &EndpointState,
        shard: u8,
        role: Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        RoleState::open(role, |admission| {
            Acceptor::new(admission, shard, state.cx.slots, hash_secret, memory)
        })
        .map(Self)
    }

    fn acceptor(&mut self) -> Option<&mut Acceptor> {
        self.0.listener()
    }

    #[inline]
    fn receive(
        &mut self,
        state: &mut EndpointState,
        table: &mut Table,
        path: &Path,
        datagram: &mut [u8],
        _: &mut Outbox,
    ) -> Result<(), Counter> {
        let (header, payload) = Header::parse(datagram).ok_or(Counter::DroppedMalformed)?;
        let slot = match &self.0 {
            RoleState::Listener(acceptor) => acceptor.slots.find(path.remote),
            RoleState::Target(target) => target.slot(path),
        };
        match (slot.and_then(|slot| table.session(slot)), &mut self.0) {
            (Some(session), _) if session.connection.path.remote == path.remote => {
                session.connection.path.next_hop = path.next_hop;
                session.receive(state, &header, payload)
            }
            (Some(_), _) => Err(Counter::DroppedWrongAddress),
            (None, RoleState::Listener(acceptor)) if !payload.is_empty() => {
                admit(acceptor, state, table, path, &header)?.receive(state, &header, payload)
            }
            (None, _) => Err(Counter::DroppedUnknown),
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
        state.cx.completions.complete(slot, credentials, 1);
        table.install(state, slot, |state| Session::open(state, slot, target.path(slot, server), None));
    }

    /// Without a handshake there are no requests.
    fn on_approval(
        &mut self,
        _: &mut EndpointState,
        _: &mut Session,
        _: Result<(), DenyReason>,
        _: &mut Outbox,
    ) {
    }
}

impl Dialer<Store> for Infallible {
    fn dial(&mut self) -> &mut DialState {
        match *self {}
    }

    fn transmit(&mut self, _: &mut EndpointState, _: &mut Outbox) -> Option<Micros> {
        match *self {}
    }
}
