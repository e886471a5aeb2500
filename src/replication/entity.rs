//! A kind of entity, and what is done with its description.

use super::codec::{Codec, Float};
use super::error::Error;
use crate::bits::{self, Pack, Reader, Stream, Writer};

/// Names an entity, on the server and on its clients alike, and never a later one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntityId {
    pub(super) index: u32,
    /// It starts at 1, so the default id is nobody's.
    pub(super) generation: u32,
}

impl EntityId {
    /// A number below `max_entities` that no other living entity has, for the game's own tables.
    pub fn index(self) -> usize {
        self.index as usize
    }

    /// The id as one number.
    pub fn to_bits(self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.index)
    }

    /// The reverse of [`to_bits`](Self::to_bits).
    pub fn from_bits(bits: u64) -> Self {
        Self { index: bits as u32, generation: (bits >> 32) as u32 }
    }
}

/// In up to 80 bits.
impl Pack for EntityId {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        stream.varint(&mut self.index).and_then(|()| stream.varint(&mut self.generation))
    }
}

/// A kind of entity: a struct whose fields are replicated. Derive it, with one of these on each field:
///
/// | `#[entity(…)]` | Type | Codec |
/// |---|---|---|
/// | nothing | `bool`, an integer | [`Whole`](super::codec::Whole) |
/// | `range = 0..=100` | an integer | [`Int`](super::codec::Int) |
/// | `range = 0.0..=1.0, step = 0.01` | `f32`, `[f32; N]` | [`Float`] |
/// | `angle = 360` | `f32` | [`Angle`](super::codec::Angle) |
/// | `rotation = 10` | `[f32; 4]` | [`Rotation`](super::codec::Rotation) |
/// | `bits = 80` | any [`Pack`] | [`Packed`](super::codec::Packed) |
/// | `skip` | any | It is not sent, and reads as its default |
///
/// Add `position` to the `[f32; 2]` or `[f32; 3]` that says where it is, and `owner_only` to what only its owner may know.
pub trait Entity: Clone + Default + 'static {
    /// What errors call it. Both ends must agree on it.
    const NAME: &'static str;

    /// Passes each field to `fields`, always in the same way.
    fn describe(fields: &mut impl Fields<Self>);
}

/// Takes the description of an [`Entity`].
pub trait Fields<E> {
    /// A field that everybody who sees the entity gets.
    fn field<T>(&mut self, name: &'static str, codec: impl Codec<T>, get: impl Fn(&mut E) -> &mut T);

    /// A field that only the entity's owner gets. The others see its default, and cannot tell when it changes.
    #[inline(always)]
    fn owner_only<T>(&mut self, name: &'static str, codec: impl Codec<T>, get: impl Fn(&mut E) -> &mut T) {
        self.field(name, codec, get);
    }

    /// The field that says where the entity is, in two or three dimensions.
    #[inline(always)]
    fn position<const N: usize>(
        &mut self,
        name: &'static str,
        codec: Float,
        get: impl Fn(&mut E) -> &mut [f32; N],
    ) {
        self.field(name, codec, get);
    }
}

/// Packs either the fields that everybody gets, or the owner's.
struct Packer<'a, E, S> {
    entity: &'a mut E,
    stream: &'a mut S,
    is_for_owner: bool,
    failure: Option<(&'static str, bits::Error)>,
}

impl<E, S: Stream> Packer<'_, E, S> {
    #[inline(always)]
    fn pack<T>(&mut self, name: &'static str, codec: impl Codec<T>, get: impl Fn(&mut E) -> &mut T) {
        if self.failure.is_none() {
            self.failure = codec.pack(get(self.entity), self.stream).err().map(|cause| (name, cause));
        }
    }
}

impl<E, S: Stream> Fields<E> for Packer<'_, E, S> {
    #[inline(always)]
    fn field<T>(&mut self, name: &'static str, codec: impl Codec<T>, get: impl Fn(&mut E) -> &mut T) {
        if !self.is_for_owner {
            self.pack(name, codec, get);
        }
    }

    #[inline(always)]
    fn owner_only<T>(&mut self, name: &'static str, codec: impl Codec<T>, get: impl Fn(&mut E) -> &mut T) {
        if self.is_for_owner {
            self.pack(name, codec, get);
        }
    }
}

/// The owner's fields go last, so that the others get the front of a state.
#[inline(always)]
fn pack<E: Entity>(entity: &mut E, stream: &mut impl Stream, has_owners: bool) -> Result<(), Error> {
    let mut packer = Packer { entity, stream, is_for_owner: false, failure: None };
    E::describe(&mut packer);
    if has_owners {
        packer.is_for_owner = true;
        E::describe(&mut packer);
    }
    packer.failure.map_or(Ok(()), |(field, cause)| Err(Error::value(E::NAME, field, cause)))
}

#[inline]
pub(super) fn write<E: Entity>(entity: &mut E, state: &mut [u8]) -> Result<(), Error> {
    let mut writer = Writer::new(state);
    pack(entity, &mut writer, true)?;
    Ok(writer.finish().map(drop)?)
}

#[inline]
pub(super) fn read<E: Entity>(state: &[u8], is_owner: bool) -> Option<E> {
    let mut entity = E::default();
    pack(&mut entity, &mut Reader::new(state), is_owner).ok().map(|()| entity)
}

#[inline(always)]
pub(super) fn on_the_ground(position: &[f32], up_axis: usize) -> Option<[f32; 2]> {
    match (position, up_axis) {
        (&[_, a, b], 0) | (&[a, _, b], 1) | (&[a, b, ..], _) => Some([a, b]),
        _ => None,
    }
}

struct Locator<'a, E> {
    entity: &'a mut E,
    up_axis: usize,
    found: Option<[f32; 2]>,
}

impl<E> Fields<E> for Locator<'_, E> {
    #[inline(always)]
    fn field<T>(&mut self, _: &'static str, _: impl Codec<T>, _: impl Fn(&mut E) -> &mut T) {}

    #[inline(always)]
    fn position<const N: usize>(&mut self, _: &'static str, _: Float, get: impl Fn(&mut E) -> &mut [f32; N]) {
        self.found = on_the_ground(get(self.entity), self.up_axis);
    }
}

/// Where it is on the ground, if its kind has a position.
#[inline]
pub(super) fn locate<E: Entity>(entity: &mut E, up_axis: usize) -> Option<[f32; 2]> {
    let mut locator = Locator { entity, up_axis, found: None };
    E::describe(&mut locator);
    locator.found
}
