//! Game code that runs on the shards themselves.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use super::crew::{Crew, Post};
use super::shard::Resident;
use super::signals::Signals;
use super::{Listening, machine};
use crate::config::{Config, IoBackend};
use crate::error::Error;
use crate::host::{Driver, Event, Half, Host, Monitor, Server};
use crate::memory::Budget;
use crate::protocol::Role;
use crate::pump::Clock;
use crate::security::PublicKey;
use crate::time::Micros;

/// The game on one shard. An answer leaves in the same pass as the message that it answers came in.
///
/// `server` has only this shard's connections, and its `block`, `set_token_keys` and `set_admitting`
/// change only this shard, so call them on each. While a handler runs its shard serves nobody, so it
/// must not block, and `wait` returns at once.
pub trait Handler: Send + 'static {
    /// Takes one event.
    fn event(&mut self, server: &mut Server, event: Event);

    /// Called every [`tick_interval`](Config::tick_interval).
    fn tick(&mut self, _server: &mut Server) {}
}

impl<F: FnMut(&mut Server, Event) + Send + 'static> Handler for F {
    fn event(&mut self, server: &mut Server, event: Event) {
        self(server, event);
    }
}

/// A server whose game runs on its shards. Dropping it stops them, and tells each client.
///
/// ```no_run
/// use tickwire::{Config, Event, HandlerServer, Server};
///
/// let echo = |server: &mut Server, event: Event| {
///     if let Event::Message(message) = event {
///         server.send(message.connection(), message.delivery(), message.bytes()).ok();
///     }
/// };
/// let server = HandlerServer::bind("127.0.0.1:7777", Config::default(), |_shard| echo)?;
/// Err(server.wait_for_failure())?;
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct HandlerServer {
    crew: Crew,
    address: SocketAddr,
    public_key: PublicKey,
    monitor: Monitor,
}

impl HandlerServer {
    /// As [`Server::bind`], with a handler that `make_handler` makes for each shard.
    pub fn bind<H: Handler>(
        address: impl ToSocketAddrs,
        config: Config,
        mut make_handler: impl FnMut(usize) -> H,
    ) -> Result<Self, Error> {
        let config = config.workers(1);
        machine::check(&config)?;
        let Listening { sockets, address, admission } = Listening::open(address, &config)?;
        let public_key = admission.key.public_key();
        let post = |(shard, sockets)| {
            let (handler, config) = (make_handler(shard), config.clone());
            let settle = move |halves: Vec<Half>, signals: &Arc<Signals>| {
                let (tick, driver) = (config.rules.tick, Box::new(Inline(signals.clone())));
                let server = Server::new(
                    Host::new(config, false, halves, driver, &mut Budget::resident())?,
                    address,
                    public_key,
                    None,
                );
                let monitor = server.monitor();
                Ok((Lodger { server, handler, signals: signals.clone(), tick, tick_at: 0 }, monitor))
            };
            Post { sockets, role: Role::Listen(admission.clone()), settle }
        };
        let (crew, monitors) = Crew::start(&config, sockets.into_iter().enumerate().map(post).collect())?;
        let boards = monitors.iter().flat_map(|monitor| monitor.boards.iter().cloned()).collect();
        Ok(Self { monitor: Monitor { boards, pulse: Some(crew.signals.clone()) }, crew, address, public_key })
    }

    /// See [`Server::local_addr`].
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// See [`Server::public_key`].
    pub fn public_key(&self) -> PublicKey {
        self.public_key
    }

    /// The back end that its shards run on.
    pub fn io_backend(&self) -> IoBackend {
        self.crew.io
    }

    /// See [`Host::monitor`].
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Blocks until a shard has stopped, as it does when its handler panics, and says why.
    pub fn wait_for_failure(&self) -> Error {
        let (shard, reason) = self.crew.signals.failure.wait().clone();
        Error::ShardFailed { shard, reason }
    }
}

impl std::fmt::Debug for HandlerServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HandlerServer").field("address", &self.address).finish_non_exhaustive()
    }
}

struct Lodger<H> {
    server: Server,
    handler: H,
    signals: Arc<Signals>,
    tick: Micros,
    tick_at: Micros,
}

impl<H: Handler> Resident for Lodger<H> {
    fn play(&mut self, has_news: bool) -> bool {
        let now = self.signals.clock.now();
        if !has_news && now < self.tick_at {
            return false;
        }
        // It fails only if the handler has kept events of its own.
        for event in self.server.poll().iter().flatten() {
            self.handler.event(&mut self.server, event);
        }
        if now >= self.tick_at {
            self.tick_at = (self.tick_at + self.tick).max(now.saturating_sub(self.tick));
            self.handler.tick(&mut self.server);
        }
        self.server.flush();
        true
    }

    fn next_deadline(&self) -> Micros {
        self.tick_at
    }
}

/// The core is on this very thread, and runs when the handler returns.
struct Inline(Arc<Signals>);

impl Driver for Inline {
    fn now(&self) -> Micros {
        self.0.clock.now()
    }

    fn wake(&mut self, _: usize) {}

    fn run(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn wait(&mut self, _: Micros, _: &dyn Fn() -> bool) -> Result<(), Error> {
        Ok(())
    }

    fn can_wait(&self) -> bool {
        false
    }
}
