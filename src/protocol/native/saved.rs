//! Carries a server's shard through a hot restart.

use super::listener::Listener;
use super::session::Session;
use super::wire::{WireId, slot_of};
use super::{EndpointState, Table};
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, require};
use crate::base::{ConnectionId, Slot, StreamId};
use crate::delivery::Context;
use crate::queues::{PayloadReader, PayloadWriter, RestoredConnection};

/// The largest message on each stream, by [`StreamId::index`].
type SizeLimits = [usize; StreamId::COUNT];

fn own_limits(cx: &Context) -> SizeLimits {
    let mut limits: SizeLimits = [0; _];
    StreamId::all().for_each(|stream| limits[stream.index()] = cx.rules.max_size(stream));
    limits
}

/// Connections go in the order of the slots that their ids name.
pub(super) fn save(out: &mut StateWriter, state: &EndpointState, table: &Table, listener: &mut Listener) {
    let mut sessions: Vec<&Session> =
        table.sessions().filter(|session| session.connection.is_known_to_game()).collect();
    sessions.sort_by_cached_key(|session| slot_of(session.local_id));
    own_limits(&state.cx).into_iter().for_each(|limit| _ = out.put(limit));
    out.put(sessions.len());
    let (cx, payloads) = (&state.cx, &mut PayloadWriter::default());
    for session in sessions {
        let slot = session.connection.slot;
        let (generation, worker) = (cx.events.generation(slot), cx.events.owner(slot).unwrap_or(0));
        out.put((session.local_id, cx.connection_id(slot).to_bits(), generation, worker));
        session.save(out, state, payloads);
        listener.save(out, &session.connection);
        out.fields(cx.stats.peer_limits.lower(slot));
    }
}

/// Where a shard's connections go.
pub(super) struct Restorer<'a> {
    pub shard: usize,
    pub state: &'a mut EndpointState,
    pub table: &'a mut Table,
    pub listener: &'a mut Listener,
}

impl Restorer<'_> {
    pub fn restore(
        mut self,
        input: &mut StateReader,
        payloads: &mut PayloadReader,
    ) -> Restored<Vec<RestoredConnection>> {
        let mut old_limits: SizeLimits = [0; _];
        old_limits.iter_mut().try_for_each(|limit| input.get().map(|saved| *limit = saved))?;
        let has_same_limits = old_limits == own_limits(&self.state.cx);
        let (connections, slots): (usize, usize) = (input.get()?, self.state.cx.slots);
        if connections > slots {
            return Err(RestoreError::TooFewSlots { shard: self.shard, connections, slots });
        }
        let (mut restored, mut spare) = (Vec::with_capacity(connections), 0..slots as Slot);
        let mut least_named: Slot = 0;
        for _ in 0..connections {
            let id: WireId = input.get()?;
            require(slot_of(id) >= std::mem::replace(&mut least_named, slot_of(id) + 1))?;
            let slot = self.choose_slot(slot_of(id), &mut spare)?;
            restored.push(self.restore_connection(input, (slot, id), payloads)?);
            self.restore_peer_limits(input, slot, (&old_limits, has_same_limits))?;
        }
        self.listener.finish_restoring(self.state.cx.now);
        self.table.sessions_mut().for_each(|session| session.resume(self.state));
        Ok(restored)
    }

    /// Those whose slots no longer exist come last, when it is known which are spare.
    fn choose_slot(&mut self, named: Slot, spare: &mut impl Iterator<Item = Slot>) -> Restored<Slot> {
        if (named as usize) < self.state.cx.slots {
            return Ok(named);
        }
        let slot = spare
            .find(|&slot| !self.listener.acceptor.slots.get(slot).occupied)
            .ok_or(RestoreError::Damaged)?;
        self.state.store.moved_slots.add(named, slot);
        Ok(slot)
    }

    fn restore_connection(
        &mut self,
        input: &mut StateReader,
        (slot, id): (Slot, WireId),
        payloads: &mut PayloadReader,
    ) -> Restored<RestoredConnection> {
        let (old_id, generation, worker) = input.get()?;
        let (old_id, worker) = (ConnectionId::from_bits(old_id), payloads.worker(worker));
        self.state.cx.events.restore(slot, generation, worker);
        let session = Session::begin_restoring(input, self.state, (slot, id))?;
        let session = self.table.install(self.state, slot, |_| session);
        let stage = session.restore(input, self.state, payloads)?;
        self.listener.restore(input, &session.connection)?;
        let (id, address) = (self.state.cx.connection_id(slot), session.connection.path.remote);
        Ok(RestoredConnection { old_id, id, worker, address, stage })
    }

    /// Of a client's limits, only those below the old server's are known. So it keeps that server's for the rest.
    fn restore_peer_limits(
        &self,
        input: &mut StateReader,
        slot: Slot,
        (old, is_same): (&SizeLimits, bool),
    ) -> Restored {
        let mut lower: Option<SizeLimits> = None;
        while let Some((stream, limit)) = input.next::<(StreamId, usize)>()? {
            lower.get_or_insert(*old)[stream.index()] = limit;
        }
        if let Some(limits) = lower.as_ref().or((!is_same).then_some(old)) {
            self.state.cx.set_peer_limits(slot, |stream| limits[stream.index()]);
        }
        Ok(())
    }
}
