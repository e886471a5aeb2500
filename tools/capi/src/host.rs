//! Starts and stops hosts, and accepts, closes and throttles connections.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use engine::{Client, ConnectionId, Credentials, Host, IpPrefix, SendError, Server};

use crate::config::tickwire_config;
use crate::connection::tickwire_connection;
use crate::event_queue::EventQueue;
use crate::pointers::{destroy, exclusive, items, output, parsed, read_sized, text, write_text};
use crate::status::{Outcome, bad_argument, guard, tickwire_status};

pub(crate) enum Role {
    Server(Server),
    Client(Client),
}

/// A server or a client.
pub struct tickwire_host {
    pub(crate) events: EventQueue,
    pub(crate) role: Role,
}

impl Role {
    pub(crate) fn host(&mut self) -> &mut Host {
        match self {
            Self::Server(server) => server,
            Self::Client(client) => client.as_host(),
        }
    }

    fn server(&mut self) -> Outcome<&mut Server> {
        match self {
            Self::Server(server) => Ok(server),
            Self::Client(_) => Err(bad_argument("`host` is a client, and this needs a server")),
        }
    }
}

unsafe fn start(out: *mut *mut tickwire_host, make: impl FnOnce() -> Outcome<Role>) -> Outcome {
    let out = output(out, "out")?.write(std::ptr::null_mut());
    let mut role = make()?;
    let events = EventQueue::new(role.host().max_connections());
    *out = Box::into_raw(Box::new(tickwire_host { events, role }));
    Ok(())
}

/// Whom a client trusts, and what it tells the server. Set exactly one of the first three after `size`.
#[repr(C)]
pub struct tickwire_credentials {
    pub size: usize,
    /// The server's public key, as 64 hex digits.
    pub server_key: *const c_char,
    /// A connect token, as text.
    pub token: *const c_char,
    /// 1 trusts whoever answers, for development.
    pub trust_anyone: u32,
    /// Up to 128 bytes that the server's game sees first.
    pub hello: *const c_void,
    pub hello_len: usize,
}

unsafe fn read_credentials(credentials: *const tickwire_credentials) -> Outcome<Credentials> {
    let given = read_sized(credentials, "credentials")?;
    let trust = match (given.server_key.is_null(), given.token.is_null(), given.trust_anyone) {
        (false, true, 0) => Credentials::trust_key(parsed(given.server_key, "server_key")?),
        (true, false, 0) => Credentials::token(parsed(given.token, "token")?),
        (true, true, 1) => Credentials::trust_anyone(),
        _ => {
            return Err(bad_argument(
                "`credentials` needs exactly one of server_key, token and trust_anyone",
            ));
        }
    };
    Ok(trust.hello(items(given.hello.cast(), given.hello_len, "hello")?))
}

/// Starts a server with shards, on an address such as "0.0.0.0:7777". `config` may be null. Linux only.
#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_bind(
    address: *const c_char,
    config: *const tickwire_config,
    out: *mut *mut tickwire_host,
) -> tickwire_status {
    guard(|| {
        start(out, || {
            Ok(Role::Server(Server::bind(text(address, "address")?, tickwire_config::build(config)?)?))
        })
    })
}

/// Starts a server without threads, which works inside polls and flushes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_polled(
    address: *const c_char,
    config: *const tickwire_config,
    out: *mut *mut tickwire_host,
) -> tickwire_status {
    guard(|| {
        start(out, || {
            Ok(Role::Server(Server::polled(text(address, "address")?, tickwire_config::build(config)?)?))
        })
    })
}

/// Starts connecting to a host name or address with its port. Poll every frame: the client has no thread.
/// `config` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_client_connect(
    address: *const c_char,
    credentials: *const tickwire_credentials,
    config: *const tickwire_config,
    out: *mut *mut tickwire_host,
) -> tickwire_status {
    guard(|| {
        start(out, || {
            Ok(Role::Client(Client::connect(
                text(address, "address")?,
                &read_credentials(credentials)?,
                tickwire_config::build(config)?,
            )?))
        })
    })
}

/// As `tickwire_client_connect`, with a thread that keeps the connection alive between polls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_client_connect_in_background(
    address: *const c_char,
    credentials: *const tickwire_credentials,
    config: *const tickwire_config,
    out: *mut *mut tickwire_host,
) -> tickwire_status {
    guard(|| {
        start(out, || {
            Ok(Role::Client(Client::connect_in_background(
                text(address, "address")?,
                &read_credentials(credentials)?,
                tickwire_config::build(config)?,
            )?))
        })
    })
}

/// Tells the peers, stops the threads and frees the host. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_host_destroy(host: *mut tickwire_host) {
    destroy(host);
}

/// Writes the address that a server listens on, with the real port. 64 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_address(
    host: *mut tickwire_host,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| write_text(buffer, capacity, exclusive(host, "host")?.role.server()?.local_addr()))
}

/// Writes a server's public key. 65 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_public_key(
    host: *mut tickwire_host,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| write_text(buffer, capacity, exclusive(host, "host")?.role.server()?.public_key()))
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
            exclusive(host, "host")?
                .role
                .host()
                .peer_address(ConnectionId::from_bits(connection))
                .ok_or(SendError::NotConnected)?,
        )
    })
}

/// Admits the client of a request. To refuse it, close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_accept(
    host: *mut tickwire_host,
    connection: tickwire_connection,
) -> tickwire_status {
    guard(|| {
        exclusive(host, "host")?.role.server()?.accept(ConnectionId::from_bits(connection));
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
        let (server, network) =
            (exclusive(host, "host")?.role.server()?, parsed::<IpPrefix>(network, "network")?);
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
    guard(|| {
        Ok(exclusive(host, "host")?.role.server()?.set_ping_reply(items(
            reply.cast::<u8>(),
            size,
            "reply",
        )?)?)
    })
}

/// Admits nobody from now on, and closes every connection with `code` once its reliable messages are
/// acknowledged, or at the deadline. Go on polling until each has had its disconnected event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_begin_drain(
    host: *mut tickwire_host,
    code: u32,
    deadline_ms: u32,
) -> tickwire_status {
    guard(|| {
        Ok(exclusive(host, "host")?
            .role
            .server()?
            .begin_drain(code, Duration::from_millis(deadline_ms.into()))?)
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
        exclusive(host, "host")?.role.host().close(ConnectionId::from_bits(connection), code);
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
        let (host, data) =
            (exclusive(host, "host")?.role.host(), items(given.hello.cast(), given.hello_len, "hello")?);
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
    guard(|| {
        Ok(exclusive(host, "host")?
            .role
            .host()
            .pause_receiving(ConnectionId::from_bits(connection), paused)?)
    })
}

/// Caps the bytes per second sent to a peer. 0 lifts the cap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_cap_send_rate(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    bytes_per_second: u64,
) -> tickwire_status {
    guard(|| {
        Ok(exclusive(host, "host")?.role.host().cap_send_rate(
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
        exclusive(host, "host")?.events.users.get(connection).ok_or(SendError::NotConnected)?.pointer = user;
        Ok(())
    })
}
