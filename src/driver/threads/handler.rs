//! Game code that runs on the shards themselves.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::control::ThreadControl;
use super::shard_loop::InlineGame;
use super::shard_threads::{ShardSetup, ShardThreads};
use super::{machine, port::BoundPort};
use crate::base::memory::Preallocator;
use crate::base::time::{Micros, SharedClock, micros};
use crate::base::{Counter, Error};
use crate::config::{Config, IoBackend};
use crate::host::{DRAIN_GRACE, Driver, Event, Host, Monitor, Server};
use crate::protocol::Role;
use crate::queues::GameQueues;
use crate::security::PublicKey;
use crate::shard::Clock;

/// How often `drain` looks whether the shards are done. To wake it instead, a shard would have to take a lock.
const DRAIN_RECHECK: Duration = Duration::from_millis(5);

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
    shard_threads: ShardThreads,
    address: SocketAddr,
    public_key: PublicKey,
    monitor: Monitor,
    handles: Vec<RunnerHandle>,
}

#[derive(Clone, Copy)]
struct DrainRequest {
    code: u32,
    deadline: Duration,
}

/// How a [`HandlerServer`] controls one shard's [`HandlerRunner`].
struct RunnerHandle {
    drain_requests: Sender<DrainRequest>,
    is_drained: Arc<AtomicBool>,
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
        let BoundPort { sockets, address, admission } = BoundPort::open(address, &config)?;
        let public_key = admission.key.public_key();
        let setup = |(shard, sockets)| {
            let (handler, config) = (make_handler(shard), config.clone());
            let attach = move |queues: Vec<GameQueues>, control: &Arc<ThreadControl>| {
                let (stats, tick) = (queues[0].commands.stats().clone(), config.rules.tick);
                let driver = Box::new(InlineDriver(control.clone()));
                let host = Host::new(config, false, queues, driver, &mut Preallocator::resident())?;
                let server = Server::new(vec![host], address, public_key, None);
                let (runner, handle) = HandlerRunner::new(server, handler, control.clone(), tick);
                Ok((runner, (stats, handle)))
            };
            ShardSetup { sockets, role: Role::Listen(admission.clone()), attach }
        };
        let (shard_threads, shards) =
            ShardThreads::start(&config, sockets.into_iter().enumerate().map(setup).collect(), None)?;
        let (stats, handles): (Vec<_>, _) = shards.into_iter().unzip();
        let control = &shard_threads.control;
        let monitor = Monitor::new(stats, &config, control.clock.shared(), Some(control.clone()));
        Ok(Self { shard_threads, address, public_key, monitor, handles })
    }

    /// As [`Server::drain`], on every shard. The handlers get the last events.
    pub fn drain(&self, code: u32, deadline: Duration) -> Result<usize, Error> {
        let control = &self.shard_threads.control;
        control.process.check()?;
        let end = control.clock.now() + micros(deadline) + micros(DRAIN_GRACE);
        let unclean_before = self.monitor.counters().get(Counter::UncleanDisconnects);
        for (handle, notifier) in self.handles.iter().zip(&control.shard_notifiers) {
            // If the channel is full, another thread's drain is about to begin.
            let _ = handle.drain_requests.try_send(DrainRequest { code, deadline });
            notifier.fd.signal();
        }
        let is_drained = || self.handles.iter().all(|handle| handle.is_drained.load(Ordering::Acquire));
        while !is_drained() && control.clock.now() < end {
            control.check()?;
            std::thread::sleep(DRAIN_RECHECK);
        }
        Ok(self.monitor.unclean_since(unclean_before))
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
        self.shard_threads.io
    }

    /// See [`Host::monitor`].
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Blocks until a shard has stopped, as it does when its handler panics, and says why.
    pub fn wait_for_failure(&self) -> Error {
        let (shard, reason) = self.shard_threads.control.failure.wait().clone();
        Error::ShardFailed { shard, reason }
    }
}

impl std::fmt::Debug for HandlerServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HandlerServer").field("address", &self.address).finish_non_exhaustive()
    }
}

/// Runs one shard's handler on its thread.
struct HandlerRunner<H> {
    server: Server,
    handler: H,
    control: Arc<ThreadControl>,
    tick: Micros,
    tick_at: Micros,
    drain_requests: Receiver<DrainRequest>,
    /// A request that waits for space in the command queue.
    pending_drain: Option<DrainRequest>,
    is_draining: bool,
    is_drained: Arc<AtomicBool>,
}

impl<H> HandlerRunner<H> {
    fn new(server: Server, handler: H, control: Arc<ThreadControl>, tick: Micros) -> (Self, RunnerHandle) {
        let ((sender, drain_requests), is_drained) =
            (crossbeam_channel::bounded(1), Arc::<AtomicBool>::default());
        let handle = RunnerHandle { drain_requests: sender, is_drained: is_drained.clone() };
        let runner = Self {
            server,
            handler,
            control,
            tick,
            tick_at: 0,
            drain_requests,
            pending_drain: None,
            is_draining: false,
            is_drained,
        };
        (runner, handle)
    }

    /// Returns whether a drain has just begun.
    fn poll_drain(&mut self) -> bool {
        self.pending_drain = self.pending_drain.or_else(|| self.drain_requests.try_recv().ok());
        let begun =
            self.pending_drain.take_if(|drain| self.server.begin_drain(drain.code, drain.deadline).is_ok());
        self.is_draining |= begun.is_some();
        if self.is_draining && self.server.connections().is_empty() && self.server.is_drained() {
            self.is_draining = false;
            self.is_drained.store(true, Ordering::Release);
        }
        begun.is_some()
    }
}

impl<H: Handler> InlineGame for HandlerRunner<H> {
    fn run_inline(&mut self, has_events: bool) -> bool {
        let now = self.control.clock.now();
        let is_due = has_events || now >= self.tick_at;
        if is_due {
            // It fails only if the handler has kept events of its own.
            for event in self.server.poll().iter().flatten() {
                self.handler.event(&mut self.server, event);
            }
            if now >= self.tick_at {
                self.tick_at = (self.tick_at + self.tick).max(now.saturating_sub(self.tick));
                self.handler.tick(&mut self.server);
            }
            self.server.flush();
        }
        self.poll_drain() || is_due
    }

    fn next_deadline(&self) -> Micros {
        self.tick_at
    }
}

/// The shard is on this very thread, and runs when the handler returns.
struct InlineDriver(Arc<ThreadControl>);

impl Driver for InlineDriver {
    fn now(&self) -> Micros {
        self.0.clock.now()
    }

    fn clock(&self) -> SharedClock {
        self.0.clock.shared()
    }

    fn can_wait(&self) -> bool {
        false
    }
}
