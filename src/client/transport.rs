//! The network's side of a host, for whoever has the socket.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::task::Waker;
use std::time::Duration;

use super::{MAX_PASSES, build_client, build_server, dialling};
use crate::config::Config;
use crate::datagram::{Outbox, Path};
use crate::error::Error;
use crate::host::{Client, Driver, Server};
use crate::io::{Io, Sink, Tally};
use crate::pump::{Clock, Pump};
use crate::security::Credentials;
use crate::system::{Process, SystemClock, Thread, check_process};
use crate::time::{Micros, NEVER};

/// What a host and its transport tell each other beside their queues.
pub(super) struct Link {
    clock: SystemClock,
    process: Process,
    wake_transport: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// The game waits on one or the other.
    news: (Mutex<()>, Condvar),
    waker: OnceLock<Waker>,
    host_dropped: AtomicBool,
    pub failure: OnceLock<String>,
}

impl Link {
    fn wake_game(&self) {
        drop(self.news.0.lock());
        self.news.1.notify_all();
        self.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }
}

/// The protocol without a socket, for an engine that owns its own or has another way to carry
/// datagrams. It can be on the same thread as its [`Client`] or [`Server`], or on another.
///
/// Pass each datagram that arrives to [`receive`](Self::receive). Call [`transmit`](Self::transmit)
/// after that, after each flush, and when the time that it returned has passed.
///
/// ```
/// use tickwire::{Config, Credentials, Transport};
///
/// let (here, there) = ("192.0.2.1:1".parse()?, "192.0.2.2:2".parse()?);
/// let (mut server, mut listener) = Transport::server(here, Config::default())?;
/// let (mut client, mut dialler) = Transport::client(here, &Credentials::trust_anyone(), Config::default())?;
/// while !client.is_connected() {
///     dialler.transmit(|_, datagram| listener.receive(there, &mut datagram.to_vec()));
///     listener.transmit(|_, datagram| dialler.receive(here, &mut datagram.to_vec()));
///     drop((client.poll()?, server.poll()?));
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Transport {
    pump: Pump,
    pub(super) link: Arc<Link>,
    finished: bool,
}

impl Transport {
    /// A client of the server that the datagrams to and from this address reach.
    pub fn client(
        server: SocketAddr,
        credentials: &Credentials,
        config: Config,
    ) -> Result<(Client, Self), Error> {
        Self::with_client(dialling(server, config)?, credentials)
    }

    pub(super) fn with_client(config: Config, credentials: &Credentials) -> Result<(Client, Self), Error> {
        Self::beside(|drive| build_client(config, credentials, drive))
    }

    /// A server. `address` is what its `local_addr` returns, and what tokens for it name.
    pub fn server(address: SocketAddr, config: Config) -> Result<(Server, Self), Error> {
        Self::beside(|drive| build_server(config, address, None, drive))
    }

    fn beside<H>(
        build: impl FnOnce(&mut dyn FnMut(Pump) -> Result<Box<dyn Driver>, Error>) -> Result<H, Error>,
    ) -> Result<(H, Self), Error> {
        let mut made = None;
        let host = build(&mut |pump| Ok(Box::new(made.insert(Self::new(pump)).remote())))?;
        Ok((host, made.expect("a host has a core")))
    }

    pub(super) fn new(pump: Pump) -> Self {
        let link = Link {
            clock: SystemClock::start(),
            process: Process::current(),
            wake_transport: OnceLock::new(),
            news: Default::default(),
            waker: OnceLock::new(),
            host_dropped: AtomicBool::new(false),
            failure: OnceLock::new(),
        };
        Self { pump, link: Arc::new(link), finished: false }
    }

    pub(super) fn remote(&self) -> Remote {
        Remote { link: self.link.clone(), thread: None }
    }

    /// Has `wake` called, on the game's thread, whenever [`transmit`](Self::transmit) has new work.
    /// Only the first call has an effect.
    pub fn on_flush(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        self.link.wake_transport.get_or_init(|| Box::new(wake));
    }

    /// Takes one datagram, which it decrypts in place. A bad one is dropped and counted.
    pub fn receive(&mut self, from: SocketAddr, datagram: &mut [u8]) {
        self.pump.take(&Path::to(from), datagram, &self.link.clock);
    }

    /// Shows the game what has been received, and passes each datagram that is to go to `send`.
    /// Returns how long until it is due again, or `None` for as long as nothing happens.
    pub fn transmit(&mut self, send: impl FnMut(SocketAddr, &[u8])) -> Option<Duration> {
        // Nothing here can fail.
        self.turn(&mut Outgoing(send)).ok().flatten().map(Duration::from_micros)
    }

    /// Whether it has nothing more to transmit: its host has been dropped and the peers have been
    /// told, or it is a forked child's copy.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub(super) fn turn(&mut self, io: &mut impl Io) -> io::Result<Option<Micros>> {
        let link = &*self.link;
        if !link.process.is_current() {
            self.finished = true;
            return Ok(None);
        } else if link.host_dropped.load(Ordering::Acquire) {
            return if std::mem::replace(&mut self.finished, true) {
                Ok(None)
            } else {
                self.pump.shut_down(io, &link.clock).map(|()| None)
            };
        }
        self.pump.settle(io, &link.clock, MAX_PASSES, &mut |_: usize| link.wake_game())?;
        Ok(Some(self.pump.next_deadline())
            .filter(|&deadline| deadline != NEVER)
            .map(|deadline| deadline.saturating_sub(link.clock.now())))
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        // In a forked child, the lock may be held by a thread that is not there.
        if self.link.process.is_current() {
            self.link.failure.get_or_init(|| "its transport is gone".to_owned());
            self.link.wake_game();
        }
    }
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

struct Outgoing<F>(F);

impl<F: FnMut(SocketAddr, &[u8])> Io for Outgoing<F> {
    fn receive(&mut self, _: &mut impl Sink) -> io::Result<bool> {
        Ok(false)
    }

    fn send(&mut self, outbox: &Outbox) -> io::Result<()> {
        outbox.datagrams().for_each(|(path, bytes)| (self.0)(path.remote, bytes));
        Ok(())
    }

    fn take_tally(&mut self) -> Tally {
        Tally::default()
    }
}

/// The game's side of a [`Transport`].
pub(super) struct Remote {
    link: Arc<Link>,
    /// The transport's thread, if it has one of its own.
    pub thread: Option<Thread>,
}

impl Driver for Remote {
    fn now(&self) -> Micros {
        self.link.clock.now()
    }

    fn wake(&mut self, _: usize) {
        if let Some(wake) = self.link.wake_transport.get().filter(|_| self.link.process.is_current()) {
            wake();
        }
    }

    fn run(&mut self) -> Result<(), Error> {
        check_process(self.link.process)?;
        self.link
            .failure
            .get()
            .map_or(Ok(()), |reason| Err(Error::ShardFailed { shard: 0, reason: reason.clone() }))
    }

    fn wait(&mut self, deadline: Micros, ready: &dyn Fn() -> bool) -> Result<(), Error> {
        let ((lock, news), timeout) =
            (&self.link.news, Duration::from_micros(deadline.saturating_sub(self.now())));
        let guard = lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(news.wait_timeout_while(guard, timeout, |()| !ready() && self.link.failure.get().is_none()));
        self.run()
    }

    fn notify(&mut self, waker: Waker) -> Result<(), Error> {
        self.link.waker.get_or_init(|| waker);
        Ok(())
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.link.host_dropped.store(true, Ordering::Release);
        self.wake(0);
    }
}
