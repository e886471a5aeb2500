//! A server's other game threads.

use engine::ConnectionId;

use crate::connection::tickwire_connection;
use crate::host::{Role, host_of, server_of, tickwire_host};
use crate::pointers::{exclusive, items_mut, write_list};
use crate::status::{bad_argument, guard, tickwire_status};

/// The most workers that a server can have.
pub const TICKWIRE_MAX_WORKERS: usize = 64;

/// Gives the workers from number 1 on, if `tickwire_config_set_workers` asked for any. Each is a host of its own, for a thread of its
/// own to poll and destroy. `capacity` must be at least `TICKWIRE_MAX_WORKERS`. A second call gives none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_take_workers(
    host: *mut tickwire_host,
    out: *mut *mut tickwire_host,
    capacity: usize,
    count: *mut usize,
) -> tickwire_status {
    guard(|| {
        if items_mut(out, capacity, "out")?.len() < TICKWIRE_MAX_WORKERS || count.is_null() {
            return Err(bad_argument("`capacity` is below TICKWIRE_MAX_WORKERS, or `count` is null"));
        }
        if exclusive(host, "host")?.role.is_lent() {
            return Err(bad_argument("a callback cannot take the workers"));
        }
        let hosts = server_of(host)?
            .take_workers()
            .into_iter()
            .map(|worker| tickwire_host::new(Role::Worker(worker)));
        write_list(out, capacity, count, hosts.map(|host| Box::into_raw(Box::new(host))))
    })
}

/// Moves a connection to another worker. This one gets its events up to `TICKWIRE_EVENT_LEFT`. The other gets
/// `TICKWIRE_EVENT_ARRIVED` only after this one has polled again, so what is passed on at the first is there in time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_hand_over(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    worker: usize,
) -> tickwire_status {
    guard(|| Ok(host_of(host)?.hand_over(ConnectionId::from_bits(connection), worker)?))
}
