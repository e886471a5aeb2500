//! Reads an entity at a moment between two of its packed states.

use super::codec::Codec;
use super::entity::{Entity, Fields, read};
use super::error::Error;
use super::schema::Schema;

struct Blender<E> {
    entity: E,
    next: E,
    share: f32,
}

impl<E> Fields<E> for Blender<E> {
    #[inline(always)]
    fn field<T>(&mut self, _: &'static str, codec: impl Codec<T>, get: impl Fn(&mut E) -> &mut T) {
        codec.blend(get(&mut self.entity), get(&mut self.next), self.share);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    kind: u8,
    is_owner: bool,
    states: [&'a [u8]; 2],
    /// How far it has come from the first, below 1.
    share: f32,
}

impl<'a> Span<'a> {
    pub fn of(kind: u8, is_owner: bool, state: &'a [u8]) -> Self {
        Self { kind, is_owner, states: [state; 2], share: 0.0 }
    }

    /// Each state comes with its time.
    pub fn between(
        kind: u8,
        is_owner: bool,
        [(from, start), (to, end)]: [(&'a [u8], u64); 2],
        time: u64,
    ) -> Self {
        if time >= end {
            return Self::of(kind, is_owner, to);
        }
        let share = time.saturating_sub(start) as f32 / end.saturating_sub(start).max(1) as f32;
        Self { kind, is_owner, states: [from, to], share }
    }

    /// `None` if it is of another kind.
    pub fn read<E: Entity>(self, schema: &Schema) -> Option<E> {
        let entity: E = schema.is::<E>(self.kind).then(|| read(self.states[0], self.is_owner))??;
        if self.share == 0.0 {
            return Some(entity);
        }
        let mut blender = Blender { entity, next: read(self.states[1], self.is_owner)?, share: self.share };
        E::describe(&mut blender);
        Some(blender.entity)
    }

    pub fn read_bytes(self, schema: &Schema, target: &mut [u8]) -> Result<(), Error> {
        Ok(schema.layout(self.kind.into(), target.len())?.read(
            (self.states, self.share),
            self.is_owner,
            Some(target),
        )?)
    }
}
