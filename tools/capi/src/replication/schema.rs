//! Kinds of entity, as the layouts of the game's structs.

use std::ffi::c_char;

use engine::replication::{Field, FieldType, Layout, Schema};

use crate::pointers::{create, destroy, exclusive, give_if_asked, items, require_zeros, text};
use crate::status::{Outcome, bad_argument, guard, tickwire_status};

/// The kinds of entity in a game. The server and its clients must add the same ones in the same order, with the same names,
/// types and ranges. Offsets are each end's own affair.
pub struct tickwire_schema(pub(super) Schema);

/// A `bool`.
pub const TICKWIRE_FIELD_BOOL: u32 = 1;
/// An integer of `count` bytes, from `least` to `most`. If both are 0 it is sent at its full width.
pub const TICKWIRE_FIELD_UNSIGNED: u32 = 2;
pub const TICKWIRE_FIELD_SIGNED: u32 = 3;
/// `count` floats from `least` to `most`, rounded to `step`. They are interpolated in a straight line.
pub const TICKWIRE_FIELD_FLOATS: u32 = 4;
/// A float in radians, in `count` steps. It is interpolated the short way round, as is a rotation.
pub const TICKWIRE_FIELD_ANGLE: u32 = 5;
/// A unit quaternion of four floats, in `count` bits for each component.
pub const TICKWIRE_FIELD_ROTATION: u32 = 6;
/// `count` bits in an array of bytes, such as a name, or what a `tickwire_bits` has written. The rest of the last byte is zero.
pub const TICKWIRE_FIELD_PACKED: u32 = 7;

/// The flag of the two or three floats that say where an entity is.
pub const TICKWIRE_POSITION: u32 = 1;
/// The flag of a field that only the entity's owner gets. The others read zeros.
pub const TICKWIRE_OWNER_ONLY: u32 = 2;

/// One member of the game's struct.
#[repr(C)]
pub struct tickwire_field {
    pub name: *const c_char,
    pub offset: usize,
    /// One of the `TICKWIRE_FIELD` constants.
    pub encoding: u32,
    pub count: u32,
    pub least: f64,
    pub most: f64,
    pub step: f64,
    pub flags: u32,
    /// Zero. It fills what would be padding, so that any later field changes the size.
    pub reserved: [u8; 4],
}

impl tickwire_field {
    fn field_type(&self) -> Option<FieldType> {
        let Self { encoding, count, least, most, step, .. } = *self;
        Some(match encoding {
            TICKWIRE_FIELD_BOOL => FieldType::Bool,
            TICKWIRE_FIELD_UNSIGNED | TICKWIRE_FIELD_SIGNED
                if least.fract() == 0.0 && most.fract() == 0.0 =>
            {
                let range = ([least, most] != [0.0; 2]).then_some(least as i128..=most as i128);
                FieldType::Integer {
                    bytes: count as usize,
                    is_signed: encoding == TICKWIRE_FIELD_SIGNED,
                    range,
                }
            }
            TICKWIRE_FIELD_FLOATS => {
                FieldType::Floats(count as usize, least as f32..=most as f32, step as f32)
            }
            TICKWIRE_FIELD_ANGLE => FieldType::Angle(count.try_into().ok()?),
            TICKWIRE_FIELD_ROTATION => FieldType::Rotation(count),
            TICKWIRE_FIELD_PACKED => FieldType::Packed(count),
            _ => return None,
        })
    }
}

unsafe fn read_field(bytes: &[u8]) -> Outcome<Field> {
    let given: tickwire_field = bytes.as_ptr().cast::<tickwire_field>().read_unaligned();
    require_zeros(&bytes[size_of::<tickwire_field>()..], "fields")
        .and(require_zeros(&given.reserved, "fields"))?;
    let (name, has_known_flags) =
        (text(given.name, "name")?, given.flags & !(TICKWIRE_POSITION | TICKWIRE_OWNER_ONLY) == 0);
    let field_type = given.field_type().filter(|_| has_known_flags);
    let field_type = field_type.ok_or_else(|| {
        bad_argument(format_args!("{name:?} has an impossible encoding, count, range or flag"))
    })?;
    let field = Field::new(name, given.offset, field_type).position(given.flags & TICKWIRE_POSITION != 0);
    Ok(field.owner_only(given.flags & TICKWIRE_OWNER_ONLY != 0))
}

/// Creates a schema with no kinds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_schema_create(out: *mut *mut tickwire_schema) -> tickwire_status {
    guard(|| create(out, || Ok(tickwire_schema(Schema::default()))))
}

/// Adds a kind whose struct has `state_size` bytes, and gives its number, which counts from 0. Pass `sizeof(tickwire_field)` as
/// `field_size`. There can be 256 kinds, each with up to 64 fields that pack into 256 bytes. `out` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_schema_add(
    schema: *mut tickwire_schema,
    name: *const c_char,
    state_size: usize,
    fields: *const tickwire_field,
    field_size: usize,
    count: usize,
    out: *mut u32,
) -> tickwire_status {
    guard(|| {
        if !(size_of::<tickwire_field>()..=4096).contains(&field_size) || count > 64 {
            return Err(bad_argument("`field_size` is not sizeof(tickwire_field), or `count` is over 64"));
        }
        let fields = items(fields.cast::<u8>(), count * field_size, "fields")?.chunks(field_size);
        let fields: Vec<Field> = fields.map(|bytes| read_field(bytes)).collect::<Outcome<_>>()?;
        let schema = &mut exclusive(schema, "schema")?.0;
        *schema = schema.clone().with_layout(&Layout::new(text(name, "name")?, state_size, fields))?;
        give_if_asked(out, schema.kind_count() as u32 - 1)
    })
}

/// Frees a schema. Worlds and replicas have their own copies. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_schema_destroy(schema: *mut tickwire_schema) {
    destroy(schema);
}
