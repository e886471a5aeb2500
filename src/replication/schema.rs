//! The kinds of entity that a game has, and where each field lies in a packed state.

use std::any::TypeId;

use super::codec::{Codec, Encoding, Float};
use super::entity::{self, Entity, Fields};
use super::error::Error;
use crate::{bits, escaped};

const MAX_KINDS: usize = 256;
const MAX_FIELDS: usize = 64;
/// The most bytes of one entity's packed fields.
pub(super) const MAX_STATE: usize = 256;

#[derive(Debug, Clone, Copy)]
pub(super) struct FieldLayout {
    /// In bits, from the state's start.
    pub offset: u32,
    pub bits: u32,
    /// How many numbers it is sent as the differences of, or zero.
    pub numbers: u32,
}

#[derive(Debug, Clone)]
pub(super) struct Kind {
    name: &'static str,
    pub type_id: TypeId,
    /// Everybody's, and then the owner's.
    fields: Vec<FieldLayout>,
    public_fields: usize,
    /// The bytes of a state, rounded up to eight.
    pub size: usize,
    /// Whether a state can be read, by its owner or by others.
    pub is_valid: fn(&[u8], bool) -> bool,
}

impl Kind {
    #[inline]
    pub fn fields(&self, is_owner: bool) -> &[FieldLayout] {
        if is_owner { &self.fields } else { &self.fields[..self.public_fields] }
    }

    #[inline]
    pub fn bits(&self, is_owner: bool) -> u32 {
        self.fields(is_owner).last().map_or(0, |field| field.offset + field.bits)
    }
}

/// The kinds of entity in a game. The server and its clients must list the same ones, in the same order.
#[derive(Debug, Clone, Default)]
pub struct Schema {
    pub(super) kinds: Vec<Kind>,
    /// A line for each kind and each field.
    pub(super) text: String,
}

#[derive(Default)]
struct Declared {
    /// Whether each is the owner's, with its name and its encoding.
    fields: Vec<(bool, &'static str, bits::Result<Encoding>)>,
    /// The dimensions of each position.
    positions: Vec<usize>,
}

impl<E> Fields<E> for Declared {
    fn field<T>(&mut self, name: &'static str, codec: impl Codec<T>, _: impl Fn(&mut E) -> &mut T) {
        self.fields.push((false, name, codec.encoding()));
    }

    fn owner_only<T>(&mut self, name: &'static str, codec: impl Codec<T>, _: impl Fn(&mut E) -> &mut T) {
        self.fields.push((true, name, codec.encoding()));
    }

    fn position<const N: usize>(
        &mut self,
        name: &'static str,
        codec: Float,
        get: impl Fn(&mut E) -> &mut [f32; N],
    ) {
        self.positions.push(N);
        self.field(name, codec, get);
    }
}

impl Schema {
    /// Adds a kind. There can be 256, each with up to 64 fields in 256 bytes.
    pub fn with<E: Entity>(mut self) -> Result<Self, Error> {
        let (mut declared, name) = (Declared::default(), E::NAME);
        E::describe(&mut declared);
        declared.fields.sort_by_key(|&(is_owners, ..)| is_owners);
        let public_fields = declared.fields.iter().filter(|(is_owners, ..)| !is_owners).count();
        let (mut fields, mut offset): (Vec<FieldLayout>, u32) = (Vec::new(), 0);
        self.text += &format!("{name}\n");
        for (is_owners, field, encoding) in declared.fields {
            let Encoding { description, numbers, bits } =
                encoding.map_err(|cause| Error::Value { kind: name, field, cause })?;
            self.text +=
                &format!("{name}.{field}: {description}{}\n", if is_owners { ", owner only" } else { "" });
            fields.push(FieldLayout { offset, bits, numbers });
            offset = offset.saturating_add(bits);
        }
        let size = 8 * (offset as usize).div_ceil(64).max(1);
        let rules = [
            (self.kinds.len() < MAX_KINDS, "is one kind too many; there can be 256"),
            (self.kinds.iter().all(|kind| kind.name != name), "is in the schema twice"),
            (
                fields.len() <= MAX_FIELDS && size <= MAX_STATE,
                "has over 64 fields, or over 256 bytes of them",
            ),
            (
                matches!(declared.positions[..], [] | [2 | 3]),
                "can have one position, of two or three numbers",
            ),
        ];
        if let Some((_, problem)) = rules.iter().find(|rule| !rule.0) {
            return Err(Error::Invalid(format!("`{name}` {problem}")));
        }
        let is_valid = |state: &[u8], is_owner: bool| entity::read::<E>(state, is_owner).is_some();
        self.kinds.push(Kind { name, type_id: TypeId::of::<E>(), fields, public_fields, size, is_valid });
        Ok(self)
    }

    pub(super) fn number_of<E: Entity>(&self) -> Result<u8, Error> {
        let number = self.kinds.iter().position(|kind| kind.type_id == TypeId::of::<E>());
        number.map(|number| number as u8).ok_or(Error::WrongKind(E::NAME))
    }

    #[inline]
    pub(super) fn is<E: Entity>(&self, kind: u8) -> bool {
        self.kinds[usize::from(kind)].type_id == TypeId::of::<E>()
    }

    /// `other` says whose text it is.
    pub(super) fn check(&self, text: &[u8], other: &str) -> Result<(), Error> {
        let text = String::from_utf8_lossy(text);
        let (mut own, mut others) = (self.text.lines(), text.lines());
        let quote = |line: Option<&str>| match line {
            Some(line) => format!("`{}`", escaped(&line[..line.floor_char_boundary(200)])),
            None => "nothing more".to_owned(),
        };
        loop {
            match (own.next(), others.next()) {
                (None, None) => return Ok(()),
                (own, others) if own == others => {}
                (own, others) => {
                    let (own, others) = (quote(own), quote(others));
                    return Err(Error::SchemaMismatch(format!(
                        "{other} has {others} where this program has {own}"
                    )));
                }
            }
        }
    }
}
