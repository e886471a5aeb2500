//! A game that runs on the shards.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use engine::{Event, Handler, HandlerServer, Server};

use crate::callbacks::{lend, pass_event, tickwire_event_handler};
use crate::config::tickwire_config;
use crate::event_queue::EventQueue;
use crate::events::tickwire_event;
use crate::host::{Role, start, tickwire_host};
use crate::pointers::{exclusive, give, items, read_sized, text};
use crate::status::{bad_argument, guard, tickwire_status};

/// Called every `tick_interval`, under the same rules as a `tickwire_event_handler`.
pub type tickwire_tick_handler = Option<unsafe extern "C" fn(context: *mut c_void, host: *mut tickwire_host)>;

/// A game on the shards. Each shard calls it on its own thread, with a server that has only that shard's connections.
/// A reply leaves in the same pass as its request came in. A callback must not block, and either may be null.
#[repr(C)]
pub struct tickwire_handler {
    pub size: usize,
    /// One for each shard.
    pub contexts: *const *mut c_void,
    pub context_count: usize,
    pub event: tickwire_event_handler,
    pub tick: tickwire_tick_handler,
}

struct OnShard {
    context: *mut c_void,
    event: tickwire_event_handler,
    tick: tickwire_tick_handler,
    host: tickwire_host,
}

// SAFETY: the header says that each context is used on its shard's thread.
unsafe impl Send for OnShard {}

impl Handler for OnShard {
    fn event(&mut self, server: &mut Server, event: Event) {
        let host = (&raw mut self.host, Role::LentServer(server));
        // SAFETY: the host and the server outlive the call.
        unsafe { pass_event((self.event, self.context), host, tickwire_event::new(event)) }
    }

    fn tick(&mut self, server: &mut Server) {
        let (host, context) = (&raw mut self.host, self.context);
        // SAFETY: as above.
        self.tick
            .into_iter()
            .for_each(|tick| unsafe { lend(host, Role::LentServer(server), || tick(context, host)) });
    }
}

/// As `tickwire_server_bind`, with the game on the shards. The host that it gives is not polled. It has an address, a public
/// key and metrics, and can be drained with `tickwire_handlers_drain`. Linux only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_handlers_bind(
    address: *const c_char,
    config: *const tickwire_config,
    handler: *const tickwire_handler,
    out: *mut *mut tickwire_host,
) -> tickwire_status {
    let bind = || {
        let (config, given) = (tickwire_config::build(config)?, read_sized(handler, "handler")?);
        let (contexts, shards) =
            (items(given.contexts, given.context_count, "contexts")?, config.shard_count());
        if contexts.len() != shards {
            return Err(bad_argument(format_args!("`handler` needs {shards} contexts, one for each shard")));
        }
        let indexes = config.connection_limit().next_multiple_of(shards);
        let on_shard = |shard: usize| {
            let host = tickwire_host { events: EventQueue::new(indexes), role: Role::Away };
            OnShard { context: contexts[shard], event: given.event, tick: given.tick, host }
        };
        Ok(Role::Handlers(HandlerServer::bind(text(address, "address")?, config, on_shard)?))
    };
    guard(|| start(out, bind))
}

/// As `tickwire_server_begin_drain`, and waits for the end. It gives the number of connections that ended uncleanly.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_handlers_drain(
    host: *mut tickwire_host,
    code: u32,
    deadline_ms: u32,
    out: *mut usize,
) -> tickwire_status {
    guard(|| match &exclusive(host, "host")?.role {
        Role::Handlers(server) => give(out, 0)
            .and_then(|()| give(out, server.drain(code, Duration::from_millis(deadline_ms.into()))?)),
        _ => Err(bad_argument("`host` is not from tickwire_handlers_bind")),
    })
}
