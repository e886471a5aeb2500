//! Starts and stops hosts.

use std::ffi::c_char;

use engine::{Client, Host, Monitor, Server, Worker};

use crate::config::tickwire_config;
use crate::credentials::{read_credentials, tickwire_credentials};
use crate::event_queue::EventQueue;
use crate::pointers::{create, destroy, exclusive, text};
use crate::status::{Outcome, bad_argument, guard, tickwire_status};

pub(crate) enum Role {
    Server(Server),
    Client(Client),
    Worker(Worker),
    #[cfg(all(feature = "server", target_os = "linux"))]
    Handlers(engine::HandlerServer),
    /// The engine has lent these to a callback.
    LentServer(*mut Server),
    LentHost(*mut Host),
    /// The engine has it, and has not lent it.
    Away,
}

/// A server, one of its workers, or a client.
pub struct tickwire_host {
    pub(crate) events: EventQueue,
    pub(crate) role: Role,
}

impl Role {
    pub(crate) unsafe fn host(&mut self) -> Outcome<&mut Host> {
        match self {
            Self::Server(server) => Ok(server),
            Self::Client(client) => Ok(client.as_host()),
            Self::Worker(worker) => Ok(worker),
            Self::LentServer(server) => Ok(&mut **server),
            Self::LentHost(host) => Ok(&mut **host),
            _ => Err(bad_argument("this needs the host that the callback is given")),
        }
    }

    pub(crate) fn is_lent(&self) -> bool {
        matches!(self, Self::LentServer(_) | Self::LentHost(_) | Self::Away)
    }
}

impl tickwire_host {
    pub(crate) fn new(mut role: Role) -> Self {
        // SAFETY: a role that is lent is valid while it exists.
        let max_connections = unsafe { role.host() }.map_or(0, |host| host.max_connections());
        Self { events: EventQueue::new(max_connections), role }
    }
}

pub(crate) unsafe fn host_of<'a>(host: *mut tickwire_host) -> Outcome<&'a mut Host> {
    exclusive(host, "host")?.role.host()
}

pub(crate) unsafe fn server_of<'a>(host: *mut tickwire_host) -> Outcome<&'a mut Server> {
    match &mut exclusive(host, "host")?.role {
        Role::Server(server) => Ok(server),
        Role::LentServer(server) => Ok(&mut **server),
        Role::Client(_) => Err(bad_argument("`host` is a client, and this needs a server")),
        _ => Err(bad_argument("this needs a server's first worker, or the host that a handler is given")),
    }
}

pub(crate) unsafe fn monitor_of(host: *mut tickwire_host) -> Outcome<Monitor> {
    match &mut exclusive(host, "host")?.role {
        #[cfg(all(feature = "server", target_os = "linux"))]
        Role::Handlers(server) => Ok(server.monitor()),
        role => Ok(role.host()?.monitor()),
    }
}

pub(crate) unsafe fn start(out: *mut *mut tickwire_host, make: impl FnOnce() -> Outcome<Role>) -> Outcome {
    create(out, || make().map(tickwire_host::new))
}

/// Starts a server with shards, on an address such as "0.0.0.0:7777". `config` may be null. Linux only.
#[cfg(all(feature = "server", target_os = "linux"))]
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
    if host.as_ref().is_some_and(|host| !host.role.is_lent()) {
        destroy(host);
    }
}
