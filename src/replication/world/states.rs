//! Gives the world its entities' states, and reads them back.

use std::time::Duration;

use super::{NOWHERE, World};
use crate::replication::entity::{self, Entity, EntityId};
use crate::replication::error::Error;
use crate::replication::span::Span;

impl World {
    /// Adds an entity, which those near it see from the next commit on.
    pub fn spawn<E: Entity>(&mut self, state: &E) -> Result<EntityId, Error> {
        let kind = self.schema.number_of::<E>()?;
        self.pack(state, kind).and_then(|position| self.spawn_packed(kind, position))
    }

    /// Gives an entity a new state. It costs no bytes if that rounds to the old one.
    pub fn set<E: Entity>(&mut self, entity: EntityId, state: &E) -> Result<(), Error> {
        let index = self.index_of(entity)?;
        let kind = self.records[index].kind;
        if !self.schema.is::<E>(kind) {
            return Err(Error::WrongKind(E::NAME.to_owned()));
        }
        self.pack(state, kind).map(|position| self.set_packed(index, position))
    }

    /// An entity's state, rounded as clients get it. `None` if it is gone, or of another kind.
    pub fn get<E: Entity>(&self, entity: EntityId) -> Option<E> {
        self.newest(entity)?.read(&self.schema)
    }

    /// An entity as it was at a time, interpolated as on a client. Pass a client's
    /// [`render_time`](crate::replication::Replica::render_time) to test a hit against what that player saw.
    ///
    /// A time beyond the history gives its oldest or its newest state, so a client cannot reach further back than that.
    pub fn rewind<E: Entity>(&self, entity: EntityId, time: Duration) -> Option<E> {
        self.at_time(entity, time)?.read(&self.schema)
    }

    /// The place of an entity's kind in the schema.
    pub fn kind_of(&self, entity: EntityId) -> Option<usize> {
        self.index_of(entity).ok().map(|index| self.records[index].kind.into())
    }

    /// As [`spawn`](Self::spawn), for the [`Layout`](crate::replication::Layout) at this place in the schema.
    pub fn spawn_bytes(&mut self, kind: usize, state: &[u8]) -> Result<EntityId, Error> {
        self.pack_bytes(state, kind).and_then(|position| self.spawn_packed(kind as u8, position))
    }

    /// As [`set`](Self::set), for a layout.
    pub fn set_bytes(&mut self, entity: EntityId, state: &[u8]) -> Result<(), Error> {
        let index = self.index_of(entity)?;
        self.pack_bytes(state, self.records[index].kind.into())
            .map(|position| self.set_packed(index, position))
    }

    /// As [`get`](Self::get), for a layout.
    pub fn get_bytes(&self, entity: EntityId, state: &mut [u8]) -> Result<(), Error> {
        self.newest(entity).ok_or(Error::NoSuchEntity)?.read_bytes(&self.schema, state)
    }

    /// As [`rewind`](Self::rewind), for a layout.
    pub fn rewind_bytes(&self, entity: EntityId, time: Duration, state: &mut [u8]) -> Result<(), Error> {
        self.at_time(entity, time).ok_or(Error::NoSuchEntity)?.read_bytes(&self.schema, state)
    }

    /// Packs a state into the scratch, and returns its position.
    #[inline]
    fn pack<E: Entity>(&mut self, state: &E, kind: u8) -> Result<[f32; 2], Error> {
        let (mut state, size) = (state.clone(), self.kind(kind).size);
        self.scratch[size - 8..size].fill(0);
        entity::write(&mut state, &mut self.scratch[..])?;
        Ok(entity::locate(&mut state, self.options.up_axis).unwrap_or(NOWHERE))
    }

    fn pack_bytes(&mut self, state: &[u8], kind: usize) -> Result<[f32; 2], Error> {
        let (layout, size) = (self.schema.layout(kind, state.len())?, self.schema.kinds[kind].size);
        self.scratch[size - 8..size].fill(0);
        Ok(layout.write(state, &mut self.scratch[..], self.options.up_axis)?.unwrap_or(NOWHERE))
    }

    fn newest(&self, entity: EntityId) -> Option<Span<'_>> {
        let index = self.index_of(entity).ok()?;
        Some(Span::of(self.records[index].kind, true, self.state(index, self.tick, true)))
    }

    fn at_time(&self, entity: EntityId, time: Duration) -> Option<Span<'_>> {
        let (index, time) = (self.index_of(entity).ok()?, time.as_micros() as u64);
        // The open tick has taken the place of the oldest.
        let Some(oldest) = self.times.len().min(self.options.history - 1).checked_sub(1) else {
            return self.newest(entity);
        };
        let (newest, spawned) = (self.tick - u64::from(!self.is_committed), self.details[index].spawned);
        let back = self.times.partition_point(|&committed| committed > time).min(oldest);
        let sample =
            |back: usize| (self.state(index, spawned.max(newest - back as u64), true), self.times[back]);
        Some(Span::between(self.records[index].kind, true, [back, back.saturating_sub(1)].map(sample), time))
    }
}
