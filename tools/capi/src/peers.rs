//! Lists, names, closes, moves and throttles connections.

use std::ffi::{c_char, c_void};

use engine::{ConnectionId, SendError};

use crate::connection::tickwire_connection;
use crate::credentials::{read_credentials, tickwire_credentials};
use crate::host::{host_of, tickwire_host};
use crate::pointers::{exclusive, give, items, parsed, read_sized, write_list, write_text};
use crate::status::{guard, tickwire_status};

/// Gives the number of connections, and writes as many of them as fit in `capacity`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_connections(
    host: *mut tickwire_host,
    out: *mut tickwire_connection,
    capacity: usize,
    count: *mut usize,
) -> tickwire_status {
    guard(|| write_list(out, capacity, count, host_of(host)?.connections().iter().map(|id| id.to_bits())))
}

/// Gives the number that every connection's index is below, for sizing the game's own tables.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_max_connections(
    host: *mut tickwire_host,
    out: *mut usize,
) -> tickwire_status {
    guard(|| give(out, host_of(host)?.max_connections()))
}

/// Names the player of a connection, so that `tickwire top` can find it. A connect token's user id is set already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_set_user_id(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    user_id: u64,
) -> tickwire_status {
    guard(|| host_of(host).map(|host| host.set_user_id(ConnectionId::from_bits(connection), user_id)))
}

/// Writes a peer's address. 64 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_peer_address(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| {
        write_text(
            buffer,
            capacity,
            host_of(host)?
                .peer_address(ConnectionId::from_bits(connection))
                .ok_or(SendError::NotConnected)?,
        )
    })
}

/// Closes a connection with a code for the peer, once its reliable messages are acknowledged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_close(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    code: u32,
) -> tickwire_status {
    guard(|| {
        host_of(host)?.close(ConnectionId::from_bits(connection), code);
        Ok(())
    })
}

/// Moves a client to the server at an IP address and port, such as "192.0.2.2:7777". It joins that with these credentials.
/// The connection ends with `TICKWIRE_REASON_REDIRECTED`, or both games get `TICKWIRE_EVENT_REDIRECT_FAILED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_redirect(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    address: *const c_char,
    credentials: *const tickwire_credentials,
) -> tickwire_status {
    guard(|| {
        let (address, trust, given) = (
            parsed(address, "address")?,
            read_credentials(credentials)?,
            read_sized(credentials, "credentials")?,
        );
        let (host, data) = (host_of(host)?, items(given.hello.cast(), given.hello_len, "hello")?);
        Ok(host.redirect(ConnectionId::from_bits(connection), address, trust, data)?)
    })
}

/// Stops or resumes granting a peer flow-control credit, which slows only that sender.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_pause_receiving(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    paused: bool,
) -> tickwire_status {
    guard(|| Ok(host_of(host)?.pause_receiving(ConnectionId::from_bits(connection), paused)?))
}

/// Caps the bytes per second sent to a peer. 0 lifts the cap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_cap_send_rate(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    bytes_per_second: u64,
) -> tickwire_status {
    guard(|| {
        Ok(host_of(host)?.cap_send_rate(
            ConnectionId::from_bits(connection),
            Some(bytes_per_second).filter(|&rate| rate > 0),
        )?)
    })
}

/// Sets the pointer that the connection's later events carry, up to and with its disconnected event.
/// The library never dereferences it. Set it at the connected event: a refused request has no last event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_set_user(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    user: *mut c_void,
) -> tickwire_status {
    guard(|| {
        let (host, id) = (exclusive(host, "host")?, ConnectionId::from_bits(connection));
        // One that came through a hot restart has had no event.
        if host.events.users.get(connection).is_none() && host.role.host()?.peer_address(id).is_some() {
            host.events.users.get_or_insert(connection);
        }
        host.events.users.get(connection).ok_or(SendError::NotConnected)?.pointer = user;
        Ok(())
    })
}
