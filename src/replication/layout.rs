//! A kind of entity that is described at run time, for a game in another language.

use std::ops::RangeInclusive;

use super::codec::{Angle, Codec, Encoding, Float, Int, Packed, Rotation, Whole};
use super::entity::on_the_ground;
use super::error::Error;
use crate::bits::{self, Reader, Writer};

/// How a [`Field`] lies in the game's struct, and how it is sent. Each matches an attribute of the
/// [derive](super::Entity), so either end can use either.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum FieldType {
    /// One byte, which is true unless it is zero.
    Bool,
    /// An integer of 1, 2, 4 or 8 bytes. Without a range it is sent at its full width.
    Integer {
        /// Its size.
        bytes: usize,
        /// Whether it has a sign.
        is_signed: bool,
        /// Its least and its greatest value.
        range: Option<RangeInclusive<i128>>,
    },
    /// This many `f32`s in a range, rounded to a step.
    Floats(usize, RangeInclusive<f32>, f32),
    /// An `f32` in radians, in this many steps.
    Angle(u16),
    /// A quaternion as four `f32`s, in this many bits for each component.
    Rotation(u32),
    /// This many bits, as [`bits`] packs them into bytes.
    Packed(u32),
}

/// One field of a [`Layout`].
#[derive(Debug, Clone)]
pub struct Field {
    pub(super) name: String,
    offset: usize,
    field_type: FieldType,
    pub(super) is_owners: bool,
    is_position: bool,
}

impl Field {
    /// At this many bytes from the struct's start.
    pub fn new(name: impl Into<String>, offset: usize, field_type: FieldType) -> Self {
        Self { name: name.into(), offset, field_type, is_owners: false, is_position: false }
    }

    /// Whether only the entity's owner gets it. The others read zeros.
    pub fn owner_only(self, is_owners: bool) -> Self {
        Self { is_owners, ..self }
    }

    /// Whether it says where the entity is.
    pub fn position(self, is_position: bool) -> Self {
        Self { is_position, ..self }
    }

    /// Its number of dimensions if it is a position, and zero if it cannot be one.
    pub(super) fn dimensions(&self) -> Option<usize> {
        let count = match self.field_type {
            FieldType::Floats(count, ..) if !self.is_owners => count,
            _ => 0,
        };
        self.is_position.then_some(count)
    }

    fn size(&self) -> usize {
        match self.field_type {
            FieldType::Bool => 1,
            FieldType::Integer { bytes, .. } => bytes,
            FieldType::Floats(count, ..) => count.saturating_mul(4),
            FieldType::Angle(_) => 4,
            FieldType::Rotation(_) => 16,
            FieldType::Packed(bits) => bits.div_ceil(8) as usize,
        }
    }

    /// `size` is the struct's.
    pub(super) fn encoding(&self, size: usize) -> bits::Result<Encoding> {
        match self.field_type {
            _ if self.size() == 0 || self.offset.saturating_add(self.size()) > size => {
                Err(bits::Error::BadDescription)
            }
            FieldType::Floats(count, ref range, step) => Float(range.clone(), step).encoding_of(count),
            FieldType::Packed(bits) => Codec::<bool>::encoding(&Packed(bits)),
            _ => {
                let mut described = Describe(None);
                self.apply(&mut described).and(described.0.ok_or(bits::Error::BadDescription))
            }
        }
    }

    /// Runs an action on each of its values.
    fn apply(&self, action: &mut impl Action) -> bits::Result {
        let at = self.offset;
        match self.field_type {
            FieldType::Bool => action.run::<bool>(Whole, at),
            FieldType::Integer { bytes, is_signed, ref range } => match (bytes, is_signed) {
                (1, false) => integer::<u8>(action, range, at),
                (2, false) => integer::<u16>(action, range, at),
                (4, false) => integer::<u32>(action, range, at),
                (8, false) => integer::<u64>(action, range, at),
                (1, true) => integer::<i8>(action, range, at),
                (2, true) => integer::<i16>(action, range, at),
                (4, true) => integer::<i32>(action, range, at),
                (8, true) => integer::<i64>(action, range, at),
                _ => Err(bits::Error::BadDescription),
            },
            FieldType::Floats(count, ref range, step) => {
                (0..count).try_for_each(|index| action.run::<f32>(Float(range.clone(), step), at + 4 * index))
            }
            FieldType::Angle(steps) => action.run(Angle(steps), at),
            FieldType::Rotation(bits) => action.run(Rotation(bits), at),
            FieldType::Packed(bits) => (0..bits).step_by(8).try_for_each(|done| {
                action.run(Int(0..=u8::MAX >> (done + 8).saturating_sub(bits)), at + done as usize / 8)
            }),
        }
    }
}

fn integer<T: Value + TryFrom<i128>>(
    action: &mut impl Action,
    range: &Option<RangeInclusive<i128>>,
    offset: usize,
) -> bits::Result
where
    Whole: Codec<T>,
    Int<T>: Codec<T>,
{
    match range.as_ref().map(|range| [*range.start(), *range.end()].map(T::try_from)) {
        None => action.run(Whole, offset),
        Some([Ok(least), Ok(most)]) => action.run(Int(least..=most), offset),
        Some(_) => Err(bits::Error::BadDescription),
    }
}

/// A kind of entity whose state is the bytes of a struct, in the machine's byte order. Bytes that belong to no field are
/// neither read nor written.
#[derive(Debug, Clone)]
pub struct Layout {
    pub(super) name: String,
    pub(super) size: usize,
    /// Everybody's, and then the owner's.
    pub(super) fields: Vec<Field>,
}

impl Layout {
    /// For a struct of `size` bytes. [`Schema::with_layout`](super::Schema::with_layout) checks it.
    pub fn new(name: impl Into<String>, size: usize, fields: impl IntoIterator<Item = Field>) -> Self {
        let mut fields: Vec<Field> = fields.into_iter().collect();
        fields.sort_by_key(|field| field.is_owners);
        Self { name: name.into(), size, fields }
    }

    /// Packs a struct, and returns where it is on the ground.
    pub(super) fn write(
        &self,
        source: &[u8],
        state: &mut [u8],
        up_axis: usize,
    ) -> Result<Option<[f32; 2]>, Error> {
        let mut write = Write { source, writer: Writer::new(state) };
        for field in &self.fields {
            field.apply(&mut write).map_err(|cause| Error::value(&self.name, &field.name, cause))?;
        }
        write.writer.finish()?;
        let position = self.fields.iter().find_map(|field| Some((field.offset, field.dimensions()?)));
        Ok(position.and_then(|(offset, count)| {
            let components: [f32; 3] =
                std::array::from_fn(|axis| f32::load(&source[offset + 4 * axis.min(count - 1)..]));
            on_the_ground(&components[..count], up_axis)
        }))
    }

    /// Unpacks into a struct, a share of the way between two states. Without one, it only checks that the states can be read.
    pub(super) fn read(
        &self,
        (states, share): ([&[u8]; 2], f32),
        is_owner: bool,
        target: Option<&mut [u8]>,
    ) -> bits::Result {
        let mut read = Read { readers: states.map(Reader::new), share, target };
        for field in &self.fields {
            match &mut read.target {
                _ if is_owner || !field.is_owners => field.apply(&mut read)?,
                Some(target) => target[field.offset..][..field.size()].fill(0),
                None => {}
            }
        }
        Ok(())
    }
}

/// What a field is made of.
trait Value: Default {
    fn load(bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
}

macro_rules! number {
    ($($type:ty),+) => {$(
        impl Value for $type {
            fn load(bytes: &[u8]) -> Self {
                bytes.first_chunk().copied().map(Self::from_ne_bytes).unwrap_or_default()
            }

            fn store(self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_ne_bytes());
            }
        }
    )+};
}

number!(u8, u16, u32, u64, i8, i16, i32, i64, f32);

impl Value for bool {
    fn load(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }

    fn store(self, bytes: &mut [u8]) {
        bytes[0] = self.into();
    }
}

impl Value for [f32; 4] {
    fn load(bytes: &[u8]) -> Self {
        std::array::from_fn(|index| f32::load(&bytes[4 * index..]))
    }

    fn store(self, bytes: &mut [u8]) {
        self.into_iter().zip(bytes.chunks_mut(4)).for_each(|(component, bytes)| component.store(bytes));
    }
}

trait Action {
    fn run<T: Value>(&mut self, codec: impl Codec<T>, offset: usize) -> bits::Result;
}

struct Describe(Option<Encoding>);

impl Action for Describe {
    fn run<T: Value>(&mut self, codec: impl Codec<T>, _: usize) -> bits::Result {
        codec.encoding().map(|encoding| self.0 = Some(encoding))
    }
}

struct Write<'a> {
    source: &'a [u8],
    writer: Writer<'a>,
}

impl Action for Write<'_> {
    fn run<T: Value>(&mut self, codec: impl Codec<T>, offset: usize) -> bits::Result {
        codec.pack(&mut T::load(&self.source[offset..]), &mut self.writer)
    }
}

struct Read<'a, 'b> {
    readers: [Reader<'a>; 2],
    share: f32,
    target: Option<&'b mut [u8]>,
}

impl Action for Read<'_, '_> {
    fn run<T: Value>(&mut self, codec: impl Codec<T>, offset: usize) -> bits::Result {
        let (mut value, mut next) = (T::default(), T::default());
        codec.pack(&mut value, &mut self.readers[0])?;
        if self.share > 0.0 {
            codec.pack(&mut next, &mut self.readers[1])?;
            codec.blend(&mut value, &next, self.share);
        }
        if let Some(target) = &mut self.target {
            value.store(&mut target[offset..]);
        }
        Ok(())
    }
}
