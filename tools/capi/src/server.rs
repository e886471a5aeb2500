//! What only a server does: it admits, blocks and drains.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use engine::{ConnectionId, IpPrefix, TokenKey};

use crate::connection::tickwire_connection;
use crate::host::{server_of, tickwire_host};
use crate::pointers::{exclusive, give, items, parsed, write_text};
use crate::status::{Outcome, guard, tickwire_status};

/// Writes the address that a server listens on, with the real port. 64 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_address(
    host: *mut tickwire_host,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| match &exclusive(host, "host")?.role {
        #[cfg(all(feature = "server", target_os = "linux"))]
        crate::host::Role::Handlers(server) => write_text(buffer, capacity, server.local_addr()),
        _ => write_text(buffer, capacity, server_of(host)?.local_addr()),
    })
}

/// Writes a server's public key. 65 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_public_key(
    host: *mut tickwire_host,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| match &exclusive(host, "host")?.role {
        #[cfg(all(feature = "server", target_os = "linux"))]
        crate::host::Role::Handlers(server) => write_text(buffer, capacity, server.public_key()),
        _ => write_text(buffer, capacity, server_of(host)?.public_key()),
    })
}

/// Admits the client of a request. To refuse it, close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_accept(
    host: *mut tickwire_host,
    connection: tickwire_connection,
) -> tickwire_status {
    guard(|| {
        server_of(host)?.accept(ConnectionId::from_bits(connection));
        Ok(())
    })
}

/// Ignores handshakes from an address or a network such as "192.0.2.0/24", or with false stops doing so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_block(
    host: *mut tickwire_host,
    network: *const c_char,
    blocked: bool,
) -> tickwire_status {
    guard(|| {
        let (server, network) = (server_of(host)?, parsed::<IpPrefix>(network, "network")?);
        Ok(if blocked { server.block(network) } else { server.unblock(network) }?)
    })
}

/// Replaces what a RakNet server answers to a ping: up to 512 bytes, sent as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_set_ping_reply(
    host: *mut tickwire_host,
    reply: *const c_void,
    size: usize,
) -> tickwire_status {
    guard(|| Ok(server_of(host)?.set_ping_reply(items(reply.cast::<u8>(), size, "reply")?)?))
}

/// Admits nobody from now on, and closes every connection with `code` once its reliable messages are
/// acknowledged, or at the deadline. Go on polling until each has had its disconnected event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_begin_drain(
    host: *mut tickwire_host,
    code: u32,
    deadline_ms: u32,
) -> tickwire_status {
    guard(|| Ok(server_of(host)?.begin_drain(code, Duration::from_millis(deadline_ms.into()))?))
}

/// Says whether a drain has ended every connection, those of other workers too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_is_drained(
    host: *mut tickwire_host,
    out: *mut bool,
) -> tickwire_status {
    guard(|| give(out, server_of(host)?.is_drained()))
}

/// With false, new clients are denied as `TICKWIRE_REASON_DRAINING`. It does not undo a drain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_set_admitting(
    host: *mut tickwire_host,
    admitting: bool,
) -> tickwire_status {
    guard(|| Ok(server_of(host)?.set_admitting(admitting)?))
}

/// Replaces the token keys with up to four others. To rotate, set the old and the new, and later only the new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_set_token_keys(
    host: *mut tickwire_host,
    keys: *const *const c_char,
    count: usize,
) -> tickwire_status {
    guard(|| {
        let keys = items(keys, count, "keys")?.iter().map(|&key| parsed(key, "keys"));
        Ok(server_of(host)?.set_token_keys(&keys.collect::<Outcome<Vec<TokenKey>>>()?)?)
    })
}
