//! Finds the connection that a native datagram is for: by the id in it, never by its address.

use super::dialer::{Dialer, Outcome};
use super::listener::Listener;
use super::session::Session;
use super::wire::IdScheme;
use super::wire::handshake::ToClient;
use super::wire::header::Header;
use super::{Env, KeyCache, Table};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Capacity, Context, Counter, DenyReason, Direction, DisconnectReason, Slot};
use crate::memory::{Budget, Buffer, OutOfMemory};
use crate::protocol::admission::Porter;
use crate::protocol::wire::{Door, Role, Wire};

pub(crate) struct Native {
    ids: IdScheme,
    door: Door<Listener>,
}

impl Native {
    #[inline]
    fn receive_data(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        path: &Path,
        header: &Header,
        datagram: &mut [u8],
    ) -> Result<(), Counter> {
        let slot = self.ids.slot(header.destination);
        let session = table.session(slot).filter(|session| session.local_id == header.destination);
        let session = session.ok_or(Counter::DroppedUnknown)?;
        let porter = self
            .porter()
            .filter(|porter| session.connection.path != *path && !porter.blocks(path.remote.ip()));
        let taken = session.receive(env, (path, porter.is_some()), header, datagram);
        porter.into_iter().for_each(|porter| porter.seats.follow(slot, session.connection.path.remote));
        taken
    }

    fn receive_answer(
        &self,
        env: &mut Env,
        table: &mut Table,
        path: &Path,
        datagram: &mut [u8],
    ) -> Result<(), Counter> {
        let slot = self.ids.slot(ToClient::addressee(datagram).ok_or(Counter::DroppedMalformed)?.client_id);
        match table.dialer(slot).ok_or(Counter::DroppedUnknown)?.receive(env, path, datagram)? {
            Outcome::Pending => {}
            Outcome::Denied(reason) => table.end(env, slot, DisconnectReason::Denied(reason)),
            Outcome::Connected(agreement) => table
                .install(env, slot, |env| Session::new(env, slot, agreement))
                .connection
                .open(&mut env.cx),
        }
        Ok(())
    }
}

impl Wire for Native {
    type Store = KeyCache;
    type Dialer = Dialer;
    type Session = Session;

    fn memory_needed(capacity: &Capacity) -> usize {
        const PER_SLOT: usize = Table::SLOT_SIZE + 100;
        capacity.slots * PER_SLOT + KeyCache::memory_needed(capacity.slots)
    }

    fn store(cx: &Context, _: u64, budget: &mut Budget) -> Result<KeyCache, OutOfMemory> {
        KeyCache::new(cx.slots, budget)
    }

    fn new(
        env: &Env,
        shard: u8,
        role: Role,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        let ids = IdScheme::new(shard, env.cx.slots);
        let door = Door::open(role, |admission| Listener::new(env, admission, ids, hash_secret, budget))?;
        Ok(Self { ids, door })
    }

    #[inline]
    fn porter(&mut self) -> Option<&mut Porter> {
        self.door.listener().map(|listener| &mut listener.porter)
    }

    #[inline]
    fn expect(&self, env: &Env, table: &Table, datagram: &[u8]) {
        let slot = Header::parse(datagram).map(|header| self.ids.slot(header.destination));
        if let Some(slot) = slot.filter(|&slot| table.prefetch(&env.cx, slot)) {
            env.store.prefetch(slot, Direction::Received);
            env.cx.incoming.prefetch_tracks(env.cx.rules.tracks_of(slot).start);
        }
    }

    #[inline]
    fn expect_to_send(env: &Env, slot: Slot) {
        env.store.prefetch(slot, Direction::Sent);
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
        match (Header::parse(datagram), &mut self.door) {
            (Some(header), _) => self.receive_data(env, table, path, &header, datagram),
            (None, Door::Listener(listener)) => listener.receive(env, table, path, datagram, outbox),
            (None, Door::Target(_)) => self.receive_answer(env, table, path, datagram),
        }
    }

    fn dial(&mut self, env: &mut Env, table: &mut Table, slot: Slot, credentials: Buffer) {
        let Door::Target(target) = self.door else { return };
        let dialer = Dialer::new(
            env,
            self.ids.id(slot, env.cx.uplink.generation(slot)),
            target.path(slot),
            credentials,
        );
        table.start_dialling(env, slot, dialer);
    }

    fn pronounce(
        &mut self,
        env: &mut Env,
        session: &mut Session,
        verdict: Result<(), DenyReason>,
        outbox: &mut Outbox,
    ) {
        if let Door::Listener(listener) = &mut self.door {
            listener.pronounce(env, session, verdict, outbox);
        }
    }

    fn has_work(&self) -> bool {
        matches!(&self.door, Door::Listener(listener) if listener.has_work())
    }

    fn work(&mut self, env: &mut Env, outbox: &mut Outbox) {
        if let Door::Listener(listener) = &mut self.door {
            listener.agree_keys(env, outbox);
        }
    }
}
