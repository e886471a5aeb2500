//! Runs a shard on the caller's thread, inside `poll`, `wait` and `flush`.

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::clock::SystemClock;
use super::process::Process;
use super::resolve::resolve;
use super::single_shard::{ClientParts, MAX_PASSES, ServerParts, client_config, server_config};
use super::sockets::open_for;
use crate::base::Error;
use crate::base::time::{Micros, SharedClock};
use crate::config::{Config, IoBackend};
use crate::host::{Client, Driver, HealthCheck, Server};
use crate::io::{Io, Portable, Sleep};
use crate::security::Credentials;
use crate::shard::{Clock, EventLoop};

impl Client {
    /// Starts connecting, and returns at once. Poll for the connected event, or for a disconnected
    /// one that says why not. Of a name's addresses, IPv6 and IPv4, the first to answer is taken.
    ///
    /// This client has no thread: it sends and receives inside `poll`, `wait` and `flush`, so poll
    /// it every frame.
    pub fn connect(
        server: impl ToSocketAddrs,
        credentials: &Credentials,
        config: Config,
    ) -> Result<Self, Error> {
        let mut config = client_config(server, config)?;
        #[cfg(target_os = "linux")]
        if config.io != IoBackend::Std {
            let io = open_for(&mut config, linux::open)?;
            return new_client(config, io, credentials);
        }
        let io = open_for(&mut config, |address, config| config.open_portable(address))?;
        new_client(config, io, credentials)
    }
}

impl Server {
    /// A server without a thread, on `std::net`, for play in an editor and for a player who hosts.
    /// It works inside `poll`, `wait` and `flush`, on any system.
    pub fn polled(address: impl ToSocketAddrs, config: Config) -> Result<Self, Error> {
        let address = resolve(address)?;
        let config = server_config(config)?;
        let io = config.open_portable(address).map_err(|cause| Error::Bind { address, cause })?;
        let (stall_timeout, spins) = (config.rules.stall_timeout, config.busy_poll);
        let (event_loop, parts) = ServerParts::build(config, io.local_addr())?;
        parts.finish(Polled::new(event_loop, io, stall_timeout, spins), Some(IoBackend::Std))
    }
}

fn new_client(config: Config, io: impl Watchable, credentials: &Credentials) -> Result<Client, Error> {
    let (stall_timeout, spins) = (config.rules.stall_timeout, config.busy_poll);
    let (event_loop, parts) = ClientParts::build(config)?;
    parts.finish(Polled::new(event_loop, io, stall_timeout, spins), credentials)
}

/// A back end, and how a game's own event loop can watch it.
trait Watchable: Io + Sleep + Send + 'static {
    /// Makes the descriptor readable, or lets it follow the socket again.
    fn set_signalled(&mut self, _is_signalled: bool) {}

    #[cfg(unix)]
    fn descriptor(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
        None
    }
}

impl Watchable for Portable {}

/// A polled host reads nothing unless it is called, so it is healthy while the calls keep coming.
struct Watchdog {
    clock: SystemClock,
    stall_timeout: Micros,
    /// When the last call returned, or will at the latest.
    called_until: AtomicU64,
}

impl HealthCheck for Watchdog {
    fn is_healthy(&self) -> bool {
        self.clock.now() <= self.called_until.load(Relaxed) + self.stall_timeout
    }
}

struct Polled<I: Watchable> {
    event_loop: EventLoop,
    io: I,
    clock: SystemClock,
    process: Process,
    watchdog: Arc<Watchdog>,
    spins: bool,
    /// Whether the descriptor has been made readable for events that have already left the socket.
    is_signalled: bool,
}

impl<I: Watchable> Polled<I> {
    fn new(event_loop: EventLoop, io: I, stall_timeout: Micros, spins: bool) -> Self {
        let clock = SystemClock::start();
        let watchdog = Arc::new(Watchdog { clock, stall_timeout, called_until: AtomicU64::new(0) });
        Self { event_loop, io, clock, process: Process::current(), watchdog, spins, is_signalled: false }
    }

    fn set_signalled(&mut self, is_signalled: bool) {
        if std::mem::replace(&mut self.is_signalled, is_signalled) != is_signalled {
            self.io.set_signalled(is_signalled);
        }
    }

    fn run_until_idle(&mut self) -> Result<(), Error> {
        self.watchdog.called_until.store(self.now(), Relaxed);
        self.set_signalled(false);
        self.event_loop
            .run_until_idle(&mut self.io, &self.clock, MAX_PASSES, &mut |_: usize| {})
            .map_err(Error::system("use the socket"))
    }
}

impl<I: Watchable> Driver for Polled<I> {
    fn now(&self) -> Micros {
        self.clock.now()
    }

    fn clock(&self) -> SharedClock {
        self.clock.shared()
    }

    fn wake(&mut self, _: usize) {
        if self.process.is_current() {
            // What fails here fails again in the next poll, which can report it.
            let _ = self.event_loop.send_flushed(&mut self.io, &self.clock);
            let _ = self.run_until_idle();
        }
    }

    fn run(&mut self) -> Result<(), Error> {
        self.process.check()?;
        self.run_until_idle()
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn next_deadline(&self) -> Micros {
        self.event_loop.next_deadline()
    }

    fn wait(&mut self, deadline: Micros, ready: &dyn Fn() -> bool) -> Result<(), Error> {
        while !ready() && self.now() < deadline {
            self.watchdog.called_until.store(deadline, Relaxed);
            if !self.spins {
                let timeout = deadline.min(self.event_loop.next_deadline()).saturating_sub(self.now());
                self.io.sleep(Some(timeout)).map_err(Error::system("wait for the socket"))?;
            }
            self.run_until_idle()?;
        }
        Ok(())
    }

    fn health_check(&self) -> Option<Arc<dyn HealthCheck>> {
        Some(self.watchdog.clone())
    }

    fn signal_event_fd(&mut self) {
        self.set_signalled(true);
    }

    #[cfg(unix)]
    fn event_fd(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
        self.io.descriptor()
    }
}

impl<I: Watchable> Drop for Polled<I> {
    fn drop(&mut self) {
        if self.process.is_current() {
            // If the close packet cannot be sent, the peer times the connection out.
            let _ = self.event_loop.shut_down(&mut self.io, &self.clock);
        }
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::net::SocketAddr;

    use crate::base::memory::Preallocator;
    use crate::config::Config;
    use crate::driver::single_shard::BATCH;
    use crate::io::{Mmsg, Sockets};

    pub fn open(address: SocketAddr, config: &Config) -> std::io::Result<Mmsg> {
        let sockets = Sockets::dial(address, 1, config.socket_options())?.with_timestamps()?;
        Mmsg::new(sockets, None, config.batching(BATCH), &mut Preallocator::on_demand())
    }

    impl super::Watchable for Mmsg {
        fn set_signalled(&mut self, is_signalled: bool) {
            match self.event_fd() {
                Some(event_fd) if is_signalled => event_fd.signal(),
                Some(event_fd) => event_fd.clear(),
                None => {}
            }
        }

        fn descriptor(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
            self.readiness()
        }
    }
}
