//! The kinds of entity that a game has, and where each field lies in a packed state.

use std::any::TypeId;

use super::codec::{Codec, Encoding, Float};
use super::entity::{self, Entity, Fields};
use super::error::Error;
use super::layout::{Field, Layout};
use crate::{bits, escaped};

const MAX_KINDS: usize = 256;
const MAX_NAME: usize = 128;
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
    name: String,
    source: Source,
    /// Everybody's, and then the owner's.
    fields: Vec<FieldLayout>,
    public_fields: usize,
    /// The bytes of a state, rounded up to eight.
    pub size: usize,
}

#[derive(Debug, Clone)]
enum Source {
    /// With its [`Kind::is_valid`].
    Type(TypeId, fn(&[u8], bool) -> bool),
    Layout(Layout),
}

impl Kind {
    /// Whether a state can be read, by its owner or by others.
    #[inline]
    pub fn is_valid(&self, state: &[u8], is_owner: bool) -> bool {
        match &self.source {
            Source::Type(_, is_valid) => is_valid(state, is_owner),
            Source::Layout(layout) => layout.read(([state; 2], 0.0), is_owner, None).is_ok(),
        }
    }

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
struct Declared<'a> {
    /// Whether each is the owner's, with its name and its encoding.
    fields: Vec<(bool, &'a str, bits::Result<Encoding>)>,
    /// The dimensions of each position.
    positions: Vec<usize>,
}

impl<E> Fields<E> for Declared<'_> {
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
    pub fn with<E: Entity>(self) -> Result<Self, Error> {
        let mut declared = Declared::default();
        E::describe(&mut declared);
        let is_valid = |state: &[u8], is_owner: bool| entity::read::<E>(state, is_owner).is_some();
        self.add(E::NAME, declared, Source::Type(TypeId::of::<E>(), is_valid))
    }

    /// Adds a kind that is described at run time. Use it with the methods whose names end in `_bytes`.
    pub fn with_layout(self, layout: &Layout) -> Result<Self, Error> {
        let fields =
            layout.fields.iter().map(|field| (field.is_owners, &*field.name, field.encoding(layout.size)));
        let positions = layout.fields.iter().filter_map(Field::dimensions).collect();
        self.add(
            &layout.name,
            Declared { fields: fields.collect(), positions },
            Source::Layout(layout.clone()),
        )
    }

    /// How many kinds it has, which is the place of the next.
    pub fn kind_count(&self) -> usize {
        self.kinds.len()
    }

    fn add(mut self, name: &str, mut declared: Declared, source: Source) -> Result<Self, Error> {
        let mut names = declared.fields.iter().map(|field| field.1).chain([name]);
        if let Some(bad) =
            names.find(|name| !(1..=MAX_NAME).contains(&name.len()) || name.contains(char::is_control))
        {
            return Err(Error::Invalid(format!(
                "`{}` is not a name of 1 to 128 printable bytes",
                escaped(bad)
            )));
        }
        declared.fields.sort_by_key(|&(is_owners, ..)| is_owners);
        let public_fields = declared.fields.iter().filter(|(is_owners, ..)| !is_owners).count();
        let (mut fields, mut offset): (Vec<FieldLayout>, u32) = (Vec::new(), 0);
        self.text += &format!("{name}\n");
        for (is_owners, field, encoding) in declared.fields {
            let Encoding { description, numbers, bits } =
                encoding.map_err(|cause| Error::value(name, field, cause))?;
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
        self.kinds.push(Kind { name: name.to_owned(), source, fields, public_fields, size });
        Ok(self)
    }

    pub(super) fn number_of<E: Entity>(&self) -> Result<u8, Error> {
        let mut numbers = (0..self.kinds.len()).map(|number| number as u8);
        numbers.find(|&kind| self.is::<E>(kind)).ok_or_else(|| Error::WrongKind(E::NAME.to_owned()))
    }

    /// `size` is that of the game's struct.
    pub(super) fn layout(&self, kind: usize, size: usize) -> Result<&Layout, Error> {
        match self.kinds.get(kind).map(|kind| &kind.source) {
            Some(Source::Layout(layout)) if layout.size == size => Ok(layout),
            Some(Source::Layout(layout)) => {
                Err(Error::Invalid(format!("a `{}` has {} bytes, and not {size}", layout.name, layout.size)))
            }
            _ => Err(Error::Invalid(format!("kind {kind} is not a layout of the schema"))),
        }
    }

    #[inline]
    pub(super) fn is<E: Entity>(&self, kind: u8) -> bool {
        matches!(self.kinds[usize::from(kind)].source, Source::Type(id, _) if id == TypeId::of::<E>())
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
