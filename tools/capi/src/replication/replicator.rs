//! Sends each client its part of a world.

use std::ffi::c_void;

use engine::replication::{CHANNEL, EntityId, Replicator};
use engine::{ConnectionId, SendError};

use super::world::tickwire_world;
use super::{TICKWIRE_NO_ENTITY, tickwire_entity, tickwire_totals, write_totals};
use crate::connection::tickwire_connection;
use crate::events::{TICKWIRE_EVENT_DELIVERED, TICKWIRE_EVENT_LOST, tickwire_event};
use crate::host::{host_of, tickwire_host};
use crate::pointers::{create, destroy, exclusive, give, items, shared, write_bytes, write_list};
use crate::status::{guard, tickwire_status};

/// Knows what each client of one worker has, and sends it what it lacks. Always use it with the world that it was made for.
pub struct tickwire_replicator(Replicator);

/// Returns the weight, for the client with this avatar, of an entity that it could otherwise see: 1 is usual, and 0 hides it.
/// It may read the world. It must not call the host or the replicator, throw or longjmp.
pub type tickwire_filter = Option<
    unsafe extern "C" fn(context: *mut c_void, avatar: tickwire_entity, entity: tickwire_entity) -> f32,
>;

/// Creates a replicator for a world.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_create(
    world: *const tickwire_world,
    out: *mut *mut tickwire_replicator,
) -> tickwire_status {
    guard(|| create(out, || Ok(tickwire_replicator(Replicator::new(&shared(world, "world")?.0)))))
}

/// Frees a replicator. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_destroy(replicator: *mut tickwire_replicator) {
    destroy(replicator);
}

/// Takes note of an event if it is one of replication's receipts, and ignores any other. Pass it all of a host's events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_on_event(
    replicator: *mut tickwire_replicator,
    event: *const tickwire_event,
) -> tickwire_status {
    guard(|| {
        let (replicator, event) = (&mut exclusive(replicator, "replicator")?.0, shared(event, "event")?);
        if matches!(event.kind, TICKWIRE_EVENT_DELIVERED | TICKWIRE_EVENT_LOST)
            && event.channel == CHANNEL
            && event.has_tag
        {
            replicator.on_receipt(
                ConnectionId::from_bits(event.connection),
                event.tag,
                event.kind == TICKWIRE_EVENT_DELIVERED,
            );
        }
        Ok(())
    })
}

/// Starts sending to a client, or changes its avatar. It sees what is near that entity and in its groups, and owns it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_set_avatar(
    replicator: *mut tickwire_replicator,
    client: tickwire_connection,
    avatar: tickwire_entity,
) -> tickwire_status {
    guard(|| {
        let client = connection(client)?;
        exclusive(replicator, "replicator")?.0.set_avatar(client, EntityId::from_bits(avatar));
        Ok(())
    })
}

/// Gives a client's avatar, or `TICKWIRE_NO_ENTITY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_avatar(
    replicator: *const tickwire_replicator,
    client: tickwire_connection,
    out: *mut tickwire_entity,
) -> tickwire_status {
    guard(|| {
        give(
            out,
            shared(replicator, "replicator")?
                .0
                .avatar(ConnectionId::from_bits(client))
                .map_or(TICKWIRE_NO_ENTITY, EntityId::to_bits),
        )
    })
}

/// Says which of a client's inputs was the last to be applied to its avatar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_set_input(
    replicator: *mut tickwire_replicator,
    client: tickwire_connection,
    number: u32,
) -> tickwire_status {
    guard(|| {
        exclusive(replicator, "replicator")
            .map(|replicator| replicator.0.set_input(ConnectionId::from_bits(client), number))
    })
}

/// Forgets a client that has gone. Gives its avatar for the game to despawn, or `TICKWIRE_NO_ENTITY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_remove(
    replicator: *mut tickwire_replicator,
    client: tickwire_connection,
    out: *mut tickwire_entity,
) -> tickwire_status {
    guard(|| {
        give(
            out,
            exclusive(replicator, "replicator")?
                .0
                .remove(ConnectionId::from_bits(client))
                .map_or(TICKWIRE_NO_ENTITY, EntityId::to_bits),
        )
    })
}

/// Sends every client the world's last commit, as far as its link has room. Call it once after each commit. `filter` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_send(
    replicator: *mut tickwire_replicator,
    world: *const tickwire_world,
    host: *mut tickwire_host,
    filter: tickwire_filter,
    context: *mut c_void,
) -> tickwire_status {
    guard(|| {
        let (replicator, world, host) =
            (&mut exclusive(replicator, "replicator")?.0, &shared(world, "world")?.0, host_of(host)?);
        Ok(match filter {
            Some(filter) => replicator.send_filtered(world, host, |avatar, entity| {
                filter(context, avatar.to_bits(), entity.to_bits())
            }),
            None => replicator.send(world, host),
        }?)
    })
}

/// Gives the number of entities in a client's view, and writes as many of them as fit in `capacity`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_view(
    replicator: *const tickwire_replicator,
    client: tickwire_connection,
    out: *mut tickwire_entity,
    capacity: usize,
    count: *mut usize,
) -> tickwire_status {
    guard(|| {
        write_list(
            out,
            capacity,
            count,
            shared(replicator, "replicator")?.0.view(ConnectionId::from_bits(client)).map(EntityId::to_bits),
        )
    })
}

/// Fills `totals`, whose `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_totals(
    replicator: *const tickwire_replicator,
    totals: *mut tickwire_totals,
) -> tickwire_status {
    guard(|| write_totals(totals, shared(replicator, "replicator")?.0.totals()))
}

/// Writes what another replicator needs to go on with a client, after a hand-over or a hot restart.
/// After `TICKWIRE_ERROR_TOO_LARGE`, `len` is what it takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_save_client(
    replicator: *const tickwire_replicator,
    client: tickwire_connection,
    buffer: *mut u8,
    capacity: usize,
    len: *mut usize,
) -> tickwire_status {
    guard(|| {
        write_bytes(
            buffer,
            capacity,
            len,
            &shared(replicator, "replicator")?
                .0
                .save_client(ConnectionId::from_bits(client))
                .ok_or(SendError::NotConnected)?,
        )
    })
}

/// Goes on with a client. Its replica stays as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_replicator_restore_client(
    replicator: *mut tickwire_replicator,
    world: *const tickwire_world,
    client: tickwire_connection,
    data: *const c_void,
    len: usize,
) -> tickwire_status {
    guard(|| {
        Ok(exclusive(replicator, "replicator")?.0.restore_client(
            &shared(world, "world")?.0,
            connection(client)?,
            items(data.cast(), len, "data")?,
        )?)
    })
}

/// The replicator's table grows to a client's index, so that of `TICKWIRE_NO_CONNECTION` must not get there.
fn connection(client: tickwire_connection) -> Result<ConnectionId, SendError> {
    Some(ConnectionId::from_bits(client))
        .filter(|client| client.index() < 1 << 28)
        .ok_or(SendError::NotConnected)
}
