//! A client's copy of what it may see.

use std::ffi::c_void;
use std::time::Duration;

use engine::replication::{CHANNEL, Change, EntityId, Error, Replica};

use super::schema::tickwire_schema;
use super::{TICKWIRE_NO_ENTITY, tickwire_entity, tickwire_totals, write_totals};
use crate::events::{
    TICKWIRE_EVENT_DISCONNECTED, TICKWIRE_EVENT_MESSAGE, TICKWIRE_EVENT_REDIRECTED, tickwire_event,
};
use crate::pointers::{
    create, destroy, exclusive, give_if_asked, items, items_mut, shared, write_list, write_sized,
};
use crate::status::{Outcome, guard, tickwire_status};

/// The entities that a client sees. Each is always in a state that it had on the server.
pub struct tickwire_replica {
    replica: Replica,
    changes: Vec<tickwire_change>,
}

/// An entity has come into view, has another state, or has gone out of view or been despawned.
pub const TICKWIRE_ENTERED: u32 = 1;
pub const TICKWIRE_CHANGED: u32 = 2;
pub const TICKWIRE_LEFT: u32 = 3;

/// What an update has done to one entity.
#[repr(C)]
pub struct tickwire_change {
    pub entity: tickwire_entity,
    pub change: u32,
    /// The number of its kind if it has entered or changed.
    pub kind: u32,
}

/// What a replica knows of the client itself.
#[repr(C)]
pub struct tickwire_replica_info {
    pub size: usize,
    /// The entity that it sees from, or `TICKWIRE_NO_ENTITY`.
    pub avatar: tickwire_entity,
    /// The number of the last input that is in the avatar's newest state, or -1. To predict, apply the later inputs to that state.
    pub last_input: i64,
    /// The moment on the server's clock that is being drawn, and how far that is behind the server.
    pub render_time_us: u64,
    pub delay_us: u64,
    pub in_view: u64,
}

/// What a replica knows of an entity, beside its state.
#[repr(C)]
pub struct tickwire_entity_info {
    pub size: usize,
    /// The time on the server's clock at which it had its newest state.
    pub updated_at_us: u64,
    pub kind: u32,
    /// Whether it is this client's avatar, or belongs to it.
    pub is_owned: bool,
    pub reserved: [u8; 3],
}

impl tickwire_replica {
    unsafe fn on_event(&mut self, event: &tickwire_event) -> Outcome {
        self.changes.clear();
        let changes = match event.kind {
            TICKWIRE_EVENT_MESSAGE if event.channel == CHANNEL => {
                self.replica.receive(items(event.data, event.len, "data")?)?
            }
            TICKWIRE_EVENT_DISCONNECTED | TICKWIRE_EVENT_REDIRECTED => self.replica.clear(),
            _ => &[],
        };
        self.changes.extend(changes.iter().map(|change| {
            let (id, change) = match *change {
                Change::Entered(id) => (id, TICKWIRE_ENTERED),
                Change::Changed(id) => (id, TICKWIRE_CHANGED),
                Change::Left(id) => (id, TICKWIRE_LEFT),
            };
            tickwire_change { entity: id.to_bits(), change, kind: 0 }
        }));
        for change in &mut self.changes {
            change.kind = self.replica.kind_of(EntityId::from_bits(change.entity)).unwrap_or(0) as u32;
        }
        Ok(())
    }
}

/// Creates an empty replica.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_create(
    schema: *const tickwire_schema,
    out: *mut *mut tickwire_replica,
) -> tickwire_status {
    guard(|| {
        create(out, || {
            Ok(tickwire_replica {
                replica: Replica::new(shared(schema, "schema")?.0.clone()),
                changes: Vec::new(),
            })
        })
    })
}

/// Frees a replica. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_destroy(replica: *mut tickwire_replica) {
    destroy(replica);
}

/// Applies an event if it concerns replication, so pass it all of a client's. It gives what has changed, which is valid until the
/// next event. `changes` and `count` may be null. After an error, close the connection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_on_event(
    replica: *mut tickwire_replica,
    event: *const tickwire_event,
    changes: *mut *const tickwire_change,
    count: *mut usize,
) -> tickwire_status {
    guard(|| {
        let replica = exclusive(replica, "replica")?;
        let outcome = shared(event, "event").and_then(|event| replica.on_event(event));
        give_if_asked(changes, replica.changes.as_ptr())
            .and(give_if_asked(count, replica.changes.len()))
            .and(outcome)
    })
}

/// Moves the render time on. Call it in each frame after the events, with `tickwire_server_clock`. It ignores 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_advance(
    replica: *mut tickwire_replica,
    server_clock_us: u64,
) -> tickwire_status {
    guard(|| {
        let replica = &mut exclusive(replica, "replica")?.replica;
        if server_clock_us > 0 {
            replica.advance(Duration::from_micros(server_clock_us));
        }
        Ok(())
    })
}

/// Reads an entity's newest state. Bytes that belong to no field are left alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_get(
    replica: *const tickwire_replica,
    entity: tickwire_entity,
    state: *mut c_void,
    state_size: usize,
) -> tickwire_status {
    guard(|| {
        Ok(shared(replica, "replica")?
            .replica
            .get_bytes(EntityId::from_bits(entity), items_mut(state.cast(), state_size, "state")?)?)
    })
}

/// Reads an entity as it is at the render time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_interpolated(
    replica: *const tickwire_replica,
    entity: tickwire_entity,
    state: *mut c_void,
    state_size: usize,
) -> tickwire_status {
    guard(|| {
        Ok(shared(replica, "replica")?
            .replica
            .interpolated_bytes(EntityId::from_bits(entity), items_mut(state.cast(), state_size, "state")?)?)
    })
}

/// Gives the number of entities in view, and writes as many of them as fit in `capacity`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_entities(
    replica: *const tickwire_replica,
    out: *mut tickwire_entity,
    capacity: usize,
    count: *mut usize,
) -> tickwire_status {
    guard(|| {
        write_list(
            out,
            capacity,
            count,
            shared(replica, "replica")?.replica.entities().map(EntityId::to_bits),
        )
    })
}

/// Fills `info`, whose `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_get_info(
    replica: *const tickwire_replica,
    info: *mut tickwire_replica_info,
) -> tickwire_status {
    guard(|| {
        let replica = &shared(replica, "replica")?.replica;
        write_sized(info, "info", |size| {
            Ok(tickwire_replica_info {
                size,
                avatar: replica.avatar().map_or(TICKWIRE_NO_ENTITY, EntityId::to_bits),
                last_input: replica.last_input().map_or(-1, i64::from),
                render_time_us: replica.render_time().as_micros() as u64,
                delay_us: replica.delay().as_micros() as u64,
                in_view: replica.in_view() as u64,
            })
        })
    })
}

/// The same for one entity.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_get_entity_info(
    replica: *const tickwire_replica,
    entity: tickwire_entity,
    info: *mut tickwire_entity_info,
) -> tickwire_status {
    guard(|| {
        let (replica, id) = (&shared(replica, "replica")?.replica, EntityId::from_bits(entity));
        let (kind, updated_at) =
            replica.kind_of(id).zip(replica.updated_at(id)).ok_or(Error::NoSuchEntity)?;
        let (updated_at_us, is_owned) = (updated_at.as_micros() as u64, replica.owns(id));
        write_sized(info, "info", |size| {
            Ok(tickwire_entity_info { size, updated_at_us, kind: kind as u32, is_owned, reserved: [0; _] })
        })
    })
}

/// Fills `totals`, whose `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replica_totals(
    replica: *const tickwire_replica,
    totals: *mut tickwire_totals,
) -> tickwire_status {
    guard(|| write_totals(totals, shared(replica, "replica")?.replica.totals()))
}
