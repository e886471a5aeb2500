//! The server's entities.

use std::ffi::c_void;
use std::time::Duration;

use engine::replication::{EntityId, Error, Options, Visibility, World};

use super::schema::tickwire_schema;
use super::{TICKWIRE_NO_ENTITY, tickwire_entity};
use crate::pointers::{
    create, destroy, exclusive, give, items, items_mut, output, read_sized, shared, write_bytes, write_list,
};
use crate::status::{Outcome, bad_argument, guard, tickwire_status};

/// The entities on a server, with their recent history. Several threads may use it at once through const pointers.
pub struct tickwire_world(pub(super) World);

/// Which of a position's three components is the height, which distances leave out.
pub const TICKWIRE_UP_Y: u32 = 0;
pub const TICKWIRE_UP_Z: u32 = 1;
pub const TICKWIRE_UP_X: u32 = 2;

/// Who sees an entity beside its owner and its groups: those near it in the same instance, every client, or nobody.
pub const TICKWIRE_VISIBLE_NEARBY: u32 = 0;
pub const TICKWIRE_VISIBLE_ALWAYS: u32 = 1;
pub const TICKWIRE_VISIBLE_PRIVATE: u32 = 2;

/// Zero in a field stands for its default.
#[repr(C)]
pub struct tickwire_world_options {
    pub size: usize,
    /// 65,536 by default, and at most 2 to the 24th.
    pub max_entities: u32,
    /// The most in one client's view: 1,024 by default, and at most 4,096.
    pub max_view: u32,
    /// The ticks that are kept for deltas and rewinding: a power of two up to 256, and 32 by default.
    pub history: u32,
    pub up_axis: u32,
    /// How near an entity comes into view, 50 by default, and how much further it must go to leave, a tenth of that by default.
    pub view_radius: f32,
    pub hysteresis: f32,
}

unsafe fn read_options(options: *const tickwire_world_options) -> Outcome<Options> {
    if options.is_null() {
        return Ok(Options::default());
    }
    let given = read_sized(options, "options")?;
    let up_axis = [1, 2, 0]
        .get(given.up_axis as usize)
        .ok_or_else(|| bad_argument("`up_axis` is no TICKWIRE_UP constant"))?;
    let mut options = Options::default().up_axis(*up_axis);
    type Setter = fn(Options, usize) -> Options;
    let counts: [(u32, Setter); 3] = [
        (given.max_entities, Options::max_entities),
        (given.max_view, Options::max_view),
        (given.history, Options::history),
    ];
    for (count, set) in counts.into_iter().filter(|&(count, _)| count != 0) {
        options = set(options, count as usize);
    }
    if given.view_radius != 0.0 {
        options = options.view_radius(given.view_radius);
    }
    Ok(if given.hysteresis == 0.0 { options } else { options.hysteresis(given.hysteresis) })
}

/// Creates an empty world. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_create(
    schema: *const tickwire_schema,
    options: *const tickwire_world_options,
    out: *mut *mut tickwire_world,
) -> tickwire_status {
    guard(|| {
        create(out, || {
            Ok(tickwire_world(World::new(shared(schema, "schema")?.0.clone(), read_options(options)?)?))
        })
    })
}

/// Frees a world. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_destroy(world: *mut tickwire_world) {
    destroy(world);
}

/// Adds an entity of a kind, which those near it see from the next commit on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_spawn(
    world: *mut tickwire_world,
    kind: u32,
    state: *const c_void,
    state_size: usize,
    out: *mut tickwire_entity,
) -> tickwire_status {
    guard(|| {
        let out = output(out, "out")?.write(TICKWIRE_NO_ENTITY);
        *out = exclusive(world, "world")?
            .0
            .spawn_bytes(kind as usize, items(state.cast(), state_size, "state")?)?
            .to_bits();
        Ok(())
    })
}

/// Gives an entity a new state. It costs no bytes if that rounds to the old one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_set(
    world: *mut tickwire_world,
    entity: tickwire_entity,
    state: *const c_void,
    state_size: usize,
) -> tickwire_status {
    guard(|| {
        Ok(exclusive(world, "world")?
            .0
            .set_bytes(EntityId::from_bits(entity), items(state.cast(), state_size, "state")?)?)
    })
}

/// Removes an entity.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_despawn(
    world: *mut tickwire_world,
    entity: tickwire_entity,
) -> tickwire_status {
    guard(|| {
        if exclusive(world, "world")?.0.despawn(EntityId::from_bits(entity)) {
            Ok(())
        } else {
            Err(Error::NoSuchEntity.into())
        }
    })
}

/// Ends a tick, which is what the world was like at this time on the server's `tickwire_clock`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_commit(world: *mut tickwire_world, time_us: u64) -> tickwire_status {
    guard(|| exclusive(world, "world").map(|world| world.0.commit(Duration::from_micros(time_us))))
}

/// Reads an entity's state, rounded as clients get it. Bytes that belong to no field are left alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_get(
    world: *const tickwire_world,
    entity: tickwire_entity,
    state: *mut c_void,
    state_size: usize,
) -> tickwire_status {
    guard(|| {
        Ok(shared(world, "world")?
            .0
            .get_bytes(EntityId::from_bits(entity), items_mut(state.cast(), state_size, "state")?)?)
    })
}

/// Reads an entity as it was at a time, such as a client's render time, to test a hit against what that player saw.
/// A time beyond the history gives its oldest or its newest state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_rewind(
    world: *const tickwire_world,
    entity: tickwire_entity,
    time_us: u64,
    state: *mut c_void,
    state_size: usize,
) -> tickwire_status {
    guard(|| {
        Ok(shared(world, "world")?.0.rewind_bytes(
            EntityId::from_bits(entity),
            Duration::from_micros(time_us),
            items_mut(state.cast(), state_size, "state")?,
        )?)
    })
}

/// Gives the number of an entity's kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_kind_of(
    world: *const tickwire_world,
    entity: tickwire_entity,
    out: *mut u32,
) -> tickwire_status {
    guard(|| {
        give(
            out,
            shared(world, "world")?.0.kind_of(EntityId::from_bits(entity)).ok_or(Error::NoSuchEntity)? as u32,
        )
    })
}

/// Gives the number of entities, and writes as many of them as fit in `capacity`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_entities(
    world: *const tickwire_world,
    out: *mut tickwire_entity,
    capacity: usize,
    count: *mut usize,
) -> tickwire_status {
    guard(|| write_list(out, capacity, count, shared(world, "world")?.0.entities().map(EntityId::to_bits)))
}

/// Sets how much an entity's updates matter when a link cannot take all: from 1/16 to 16, and 1 at first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_set_weight(
    world: *mut tickwire_world,
    entity: tickwire_entity,
    weight: f32,
) -> tickwire_status {
    guard(|| Ok(exclusive(world, "world")?.0.set_weight(EntityId::from_bits(entity), weight)?))
}

/// Chooses who sees an entity, with a `TICKWIRE_VISIBLE` constant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_set_visibility(
    world: *mut tickwire_world,
    entity: tickwire_entity,
    visibility: u32,
) -> tickwire_status {
    guard(|| {
        let choice =
            [Visibility::Nearby, Visibility::Always, Visibility::Private].get(visibility as usize).copied();
        let choice = choice.ok_or_else(|| bad_argument("`visibility` is no TICKWIRE_VISIBLE constant"))?;
        Ok(exclusive(world, "world")?.0.set_visibility(EntityId::from_bits(entity), choice)?)
    })
}

/// Moves an entity to an instance, such as one party's copy of a dungeon. All start in instance 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_set_instance(
    world: *mut tickwire_world,
    entity: tickwire_entity,
    instance: u32,
) -> tickwire_status {
    guard(|| Ok(exclusive(world, "world")?.0.set_instance(EntityId::from_bits(entity), instance)?))
}

/// Gives an entity to the client that has this avatar, or with `TICKWIRE_NO_ENTITY` to nobody.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_set_owner(
    world: *mut tickwire_world,
    entity: tickwire_entity,
    avatar: tickwire_entity,
) -> tickwire_status {
    guard(|| {
        let owner = (avatar != TICKWIRE_NO_ENTITY).then(|| EntityId::from_bits(avatar));
        Ok(exclusive(world, "world")?.0.set_owner(EntityId::from_bits(entity), owner)?)
    })
}

/// Puts an entity in a group, or with false takes it out. A client sees everything that shares one of up to eight groups with its avatar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_set_group(
    world: *mut tickwire_world,
    entity: tickwire_entity,
    group: u64,
    is_member: bool,
) -> tickwire_status {
    guard(|| {
        let change = if is_member { World::join_group } else { World::leave_group };
        Ok(change(&mut exclusive(world, "world")?.0, EntityId::from_bits(entity), group)?)
    })
}

/// Writes every entity, for a hot restart. After `TICKWIRE_ERROR_TOO_LARGE`, `len` is what it takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_save(
    world: *const tickwire_world,
    buffer: *mut u8,
    capacity: usize,
    len: *mut usize,
) -> tickwire_status {
    guard(|| write_bytes(buffer, capacity, len, &shared(world, "world")?.0.save()))
}

/// Creates the world that was saved, under the same schema. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_world_restore(
    schema: *const tickwire_schema,
    options: *const tickwire_world_options,
    data: *const c_void,
    len: usize,
    out: *mut *mut tickwire_world,
) -> tickwire_status {
    guard(|| {
        create(out, || {
            let (schema, bytes) = (shared(schema, "schema")?.0.clone(), items(data.cast(), len, "data")?);
            Ok(tickwire_world(World::restore(schema, read_options(options)?, bytes)?))
        })
    })
}
