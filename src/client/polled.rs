//! Runs a core on the caller's thread, inside `poll`, `wait` and `flush`.

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{MAX_PASSES, build_client, build_server, dialling, open_for};
use crate::config::{Config, IoBackend};
use crate::error::Error;
use crate::host::{Client, Driver, Pulse, Server};
use crate::io::{Io, Portable, Sleep};
use crate::pump::{Clock, Pump};
use crate::security::Credentials;
use crate::system::{Process, SystemClock, check_process, resolve};
use crate::time::Micros;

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
        let mut config = dialling(server, config)?;
        #[cfg(target_os = "linux")]
        if config.io != IoBackend::Std {
            let io = open_for(&mut config, linux::open)?;
            return build_client(config, credentials, |pump| Ok(Polled::boxed(pump, io)));
        }
        let io = open_for(&mut config, |address, config| config.open_portable(address))?;
        build_client(config, credentials, |pump| Ok(Polled::boxed(pump, io)))
    }
}

impl Server {
    /// A server without a thread, on `std::net`, for play in an editor and for a player who hosts.
    /// It works inside `poll`, `wait` and `flush`, on any system.
    pub fn polled(address: impl ToSocketAddrs, config: Config) -> Result<Self, Error> {
        let address = resolve(address)?;
        config.validate()?;
        let io = config.open_portable(address).map_err(|cause| Error::Bind { address, cause })?;
        build_server(config, io.local_addr(), Some(IoBackend::Std), |pump| Ok(Polled::boxed(pump, io)))
    }
}

/// A back end, and how a game's own event loop can watch it.
trait Watchable: Io + Sleep + Send + 'static {
    /// Whether events are waiting that have left the socket.
    fn set_waiting(&mut self, _waiting: bool) {}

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

impl Pulse for Watchdog {
    fn is_healthy(&self) -> bool {
        self.clock.now() <= self.called_until.load(Relaxed) + self.stall_timeout
    }
}

struct Polled<I: Watchable> {
    pump: Pump,
    io: I,
    clock: SystemClock,
    process: Process,
    watchdog: Arc<Watchdog>,
}

impl<I: Watchable> Polled<I> {
    fn boxed(pump: Pump, io: I) -> Box<dyn Driver> {
        let (clock, stall_timeout) = (SystemClock::start(), pump.core.endpoint.cx().rules.stall_timeout);
        let watchdog = Arc::new(Watchdog { clock, stall_timeout, called_until: AtomicU64::new(0) });
        Box::new(Self { pump, io, clock, process: Process::current(), watchdog })
    }

    fn settle(&mut self) -> Result<(), Error> {
        self.watchdog.called_until.store(self.now(), Relaxed);
        self.io.set_waiting(false);
        self.pump
            .settle(&mut self.io, &self.clock, MAX_PASSES, &mut |_: usize| {})
            .map_err(Error::system("use the socket"))
    }
}

impl<I: Watchable> Driver for Polled<I> {
    fn now(&self) -> Micros {
        self.clock.now()
    }

    fn wake(&mut self, _: usize) {
        if self.process.is_current() {
            // What fails here fails again in the next poll, which can report it.
            let _ = self.pump.send_ahead(&mut self.io, &self.clock);
            let _ = self.settle();
        }
    }

    fn run(&mut self) -> Result<(), Error> {
        check_process(self.process)?;
        self.settle()
    }

    fn wait(&mut self, deadline: Micros, ready: &dyn Fn() -> bool) -> Result<(), Error> {
        while !ready() && self.now() < deadline {
            self.watchdog.called_until.store(deadline, Relaxed);
            let timeout = deadline.min(self.pump.next_deadline()).saturating_sub(self.now());
            self.io.sleep(Some(timeout)).map_err(Error::system("wait for the socket"))?;
            self.settle()?;
        }
        Ok(())
    }

    fn pulse(&self) -> Option<Arc<dyn Pulse>> {
        Some(self.watchdog.clone())
    }

    fn remind(&mut self) {
        self.io.set_waiting(true);
    }

    #[cfg(unix)]
    fn event_fd(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
        self.io.descriptor()
    }
}

impl<I: Watchable> Drop for Polled<I> {
    fn drop(&mut self) {
        if self.process.is_current() {
            // If the farewell cannot be sent, the peer times the connection out.
            let _ = self.pump.shut_down(&mut self.io, &self.clock);
        }
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::net::SocketAddr;

    use crate::config::Config;
    use crate::io::{Mmsg, Sockets};
    use crate::memory::Budget;

    pub fn open(address: SocketAddr, config: &Config) -> std::io::Result<Mmsg> {
        let sockets = Sockets::dial(address, 1, config.socket_options())?;
        Mmsg::new(sockets, None, config.batching(crate::client::BATCH), &mut Budget::on_demand())
    }

    impl super::Watchable for Mmsg {
        fn set_waiting(&mut self, waiting: bool) {
            match self.bell() {
                Some(bell) if waiting => _ = bell.ring(),
                Some(bell) => bell.reset(),
                None => {}
            }
        }

        fn descriptor(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
            self.readiness()
        }
    }
}
