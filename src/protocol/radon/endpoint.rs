//! Finds the peer that a Radon datagram is from, by its addresses. A stranger's first message makes it one.

use std::convert::Infallible;

use super::session::Session;
use super::{Env, Header, Resumption, Store, Table};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Capacity, Context, Counter, DenyReason, Slot};
use crate::memory::{Budget, Buffer, OutOfMemory};
use crate::protocol::admission::Porter;
use crate::protocol::dialling::Dialling;
use crate::protocol::wire::{Dialer, Door, Role, Wire};
use crate::time::Micros;

pub(crate) struct Radon(Door<Porter>);

fn admit<'t>(
    porter: &mut Porter,
    env: &mut Env,
    table: &'t mut Table,
    path: &Path,
    header: &Header,
) -> Result<&'t mut Session, Counter> {
    let client = path.remote;
    if porter.blocks(client.ip()) {
        return Err(Counter::DroppedBlocked);
    } else if !porter.within_rate(client.ip(), env.cx.now) {
        return Err(Counter::DroppedRateLimited);
    } else if porter.obstacle(client).is_some() {
        return Err(Counter::Denials);
    }
    let slot = porter.seat(client).ok_or(Counter::DroppedBusy)?;
    Ok(table.install(env, slot, |env| Session::open(env, slot, *path, Some(header))))
}

impl Wire for Radon {
    type Store = Store;
    type Dialer = Infallible;
    type Session = Session;

    fn memory_needed(capacity: &Capacity) -> usize {
        capacity.slots * (Table::SLOT_SIZE + size_of::<Option<Resumption>>())
    }

    fn store(cx: &Context, _: u64, budget: &mut Budget) -> Result<Store, OutOfMemory> {
        budget.filled(cx.slots, || None)
    }

    fn new(
        env: &Env,
        shard: u8,
        role: Role,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Door::open(role, |admission| Porter::new(admission, shard, env.cx.slots, hash_secret, budget))
            .map(Self)
    }

    fn porter(&mut self) -> Option<&mut Porter> {
        self.0.listener()
    }

    #[inline]
    fn receive(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        path: &Path,
        datagram: &mut [u8],
        _: &mut Outbox,
    ) -> Result<(), Counter> {
        let (header, payload) = Header::parse(datagram).ok_or(Counter::DroppedMalformed)?;
        let slot = match &self.0 {
            Door::Listener(porter) => porter.seats.find(path.remote),
            Door::Target(target) => target.slot(path),
        };
        match (slot.and_then(|slot| table.session(slot)), &mut self.0) {
            (Some(session), _) if session.connection.path.remote == path.remote => {
                session.receive(env, &header, payload)
            }
            (Some(_), _) => Err(Counter::DroppedWrongAddress),
            (None, Door::Listener(porter)) if !payload.is_empty() => {
                admit(porter, env, table, path, &header)?.receive(env, &header, payload)
            }
            (None, _) => Err(Counter::DroppedUnknown),
        }
    }

    fn dial(&mut self, env: &mut Env, table: &mut Table, slot: Slot, credentials: Buffer) {
        let Door::Target(target) = self.0 else { return };
        env.cx.uplink.give_back_credentials(slot, credentials);
        table.install(env, slot, |env| Session::open(env, slot, target.path(slot), None));
    }

    /// Without a handshake there are no requests.
    fn pronounce(&mut self, _: &mut Env, _: &mut Session, _: Result<(), DenyReason>, _: &mut Outbox) {}
}

impl Dialer<Store> for Infallible {
    fn dialling(&mut self) -> &mut Dialling {
        match *self {}
    }

    fn transmit(&mut self, _: &mut Env, _: &mut Outbox) -> Option<Micros> {
        match *self {}
    }
}
