//! Finds the connection that a RakNet datagram is for, by its addresses.

use super::dialer::{Dialer, Outcome};
use super::invitations::Invitations;
use super::listener::Listener;
use super::receive::Store;
use super::session::Session;
use super::wire::Datagram;
use super::wire::offline::ToClient;
use super::{Env, Table};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Capacity, Context, Counter, DenyReason, DisconnectReason, Slot};
use crate::memory::{Budget, Buffer, OutOfMemory};
use crate::protocol::admission::Porter;
use crate::protocol::wire::{Door, Role, Wire};

pub(crate) struct RakNet(Door<Listener>);

#[inline]
fn receive_from_server(
    env: &mut Env,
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
            Some(datagram) => session.receive(env, datagram, bytes.len()),
            None => {
                session.on_offline(&mut env.cx, ToClient::parse(bytes).ok_or(Counter::DroppedMalformed)?.0)
            }
        };
    }
    let dialer = table.dialer(slot).ok_or(Counter::DroppedUnknown)?;
    match dialer.receive(env, path, ToClient::parse(bytes).ok_or(Counter::DroppedUnknown)?.0)? {
        Outcome::Pending => {}
        Outcome::Denied(reason) => table.end(env, slot, DisconnectReason::Denied(reason)),
        Outcome::Agreed(mtu) => {
            let session = dialer.session(env, slot, mtu);
            table.install(env, slot, |_| session);
        }
    }
    Ok(())
}

impl Wire for RakNet {
    type Store = Store;
    type Dialer = Dialer;
    type Session = Session;

    fn memory_needed(capacity: &Capacity) -> usize {
        const PER_INVITATION: usize = 100;
        capacity.slots * Table::SLOT_SIZE + Invitations::capacity(capacity.slots) * PER_INVITATION
    }

    fn store(cx: &Context, hash_secret: u64, budget: &mut Budget) -> Result<Store, OutOfMemory> {
        Store::new(cx, hash_secret, budget)
    }

    fn new(
        env: &Env,
        shard: u8,
        role: Role,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Door::open(role, |admission| Listener::new(env, admission, shard, hash_secret, budget)).map(Self)
    }

    fn porter(&mut self) -> Option<&mut Porter> {
        self.0.listener().map(|listener| &mut listener.porter)
    }

    #[inline]
    fn receive(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        path: &Path,
        datagram: &mut [u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        match &mut self.0 {
            Door::Listener(listener) => listener.receive(env, table, path, datagram, outbox),
            Door::Target(target) => receive_from_server(
                env,
                table,
                target.slot(path).ok_or(Counter::DroppedUnknown)?,
                path,
                datagram,
            ),
        }
    }

    fn dial(&mut self, env: &mut Env, table: &mut Table, slot: Slot, credentials: Buffer) {
        let Door::Target(target) = self.0 else { return };
        let dialer = Dialer::new(env, target.path(slot), credentials);
        table.start_dialling(env, slot, dialer);
    }

    fn pronounce(
        &mut self,
        env: &mut Env,
        session: &mut Session,
        verdict: Result<(), DenyReason>,
        _: &mut Outbox,
    ) {
        self.0.listener().into_iter().for_each(|listener| listener.pronounce(env, session, verdict));
    }
}
