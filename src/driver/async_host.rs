//! Hosts for async code, on any executor.

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Wake};

use super::waiters::{Registration, Waiters, lock};
use crate::base::{ConnectionId, Delivery, Error, SendError};
use crate::host::{Client, Event, Events, Host, Server, Swarm, Worker};

mod sealed {
    pub trait Sealed {
        fn host(&mut self) -> &mut super::Host;
    }
}

/// What [`Async`] can hold.
pub trait AsyncHost: sealed::Sealed {}

macro_rules! impl_async_host {
    ($($type:ty: $this:ident => $host:expr),+) => {$(
        impl AsyncHost for $type {}

        impl sealed::Sealed for $type {
            fn host(&mut self) -> &mut Host {
                let $this = self;
                $host
            }
        }
    )+};
}

impl_async_host!(Server: server => server, Worker: worker => worker, Swarm: swarm => swarm, Client: client => client.as_host());

/// A [`Server`], [`Worker`], [`Swarm`] or [`Client`] whose waiting is async. Clones share the host, so one task can
/// receive while others send.
///
/// ```no_run
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// use tickwire::{Async, Config, Event, Server};
///
/// let server = Async::new(Server::bind("127.0.0.1:7777", Config::default())?)?;
/// loop {
///     for event in &server.recv().await? {
///         if let Event::Message(message) = event {
///             server.send(message.connection(), message.delivery(), message.bytes()).await.ok();
///         }
///     }
/// }
/// # }
/// ```
pub struct Async<H> {
    host: Arc<Mutex<H>>,
    waiters: Arc<Waiters>,
}

impl<H> Clone for Async<H> {
    fn clone(&self) -> Self {
        Self { host: self.host.clone(), waiters: self.waiters.clone() }
    }
}

impl<H> std::fmt::Debug for Async<H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Async").finish_non_exhaustive()
    }
}

impl<H: AsyncHost> Async<H> {
    /// Takes a host that works by itself: one with shards, a background thread or a
    /// [`Transport`](crate::Transport). A host with shards gets one more thread, which wakes the tasks so
    /// that no shard has to take an executor's locks.
    pub fn new(mut host: H) -> Result<Self, Error> {
        let waiters = Arc::new(Waiters::default());
        host.host().set_waker(waiters.clone().into())?;
        Ok(Self { host: Arc::new(Mutex::new(host)), waiters })
    }

    /// The host's other methods, none of which waits. It is flushed when this is dropped. Do not
    /// hold it across an `await`.
    pub fn lock(&self) -> impl DerefMut<Target = H> {
        Guard { host: lock(&self.host), waiters: &self.waiters }
    }

    /// Waits for events. It is cancel-safe: events are taken only in the poll that returns them.
    pub async fn recv(&self) -> Result<Events, Error> {
        self.retry(|host| match host.host().poll() {
            Ok(events) if events.is_empty() => Poll::Pending,
            outcome => Poll::Ready(outcome),
        })
        .await
    }

    /// Runs `attempt` now and after each wake-up, until it is ready. The task is registered before each
    /// attempt, so that it misses nothing that happens during one.
    async fn retry<T>(&self, mut attempt: impl FnMut(&mut H) -> Poll<T>) -> T {
        let mut registration = Registration::new(&self.waiters);
        poll_fn(|cx| {
            registration.register(cx.waker());
            attempt(&mut self.lock())
        })
        .await
    }

    async fn send_by(&self, send: impl Fn(&mut H) -> Result<(), SendError>) -> Result<(), SendError> {
        let attempt = |host: &mut H| match host
            .host()
            .check_driver()
            .map_err(|_| SendError::NotConnected)
            .and_then(|()| send(host))
        {
            Err(SendError::Full) => Poll::Pending,
            outcome => Poll::Ready(outcome),
        };
        if let outcome @ (Ok(()) | Err(SendError::TooLarge { .. })) = send(&mut self.lock()) {
            return outcome;
        }
        self.retry(attempt).await
    }
}

impl<H: AsyncHost + DerefMut<Target = Host>> Async<H> {
    /// Sends a message at once, after waiting for room if there is none. If it is cancelled, nothing was sent.
    pub async fn send(
        &self,
        to: ConnectionId,
        delivery: impl Into<Delivery>,
        bytes: &[u8],
    ) -> Result<(), SendError> {
        let delivery = delivery.into();
        self.send_by(|host| Host::send(host, to, delivery, bytes)).await
    }
}

impl Async<Client> {
    pub(super) async fn connected(self) -> Result<Self, Error> {
        let events = self.recv().await?;
        if let Some(Event::Disconnected(_, reason)) = events.iter().next() {
            return Err(Error::Connect(reason));
        }
        lock(&self.host).as_host().repeat_batch();
        drop(events);
        Ok(self)
    }

    /// Sends a message at once, after waiting for room if there is none. If it is cancelled, nothing was sent.
    pub async fn send(&self, delivery: impl Into<Delivery>, bytes: &[u8]) -> Result<(), SendError> {
        let delivery = delivery.into();
        self.send_by(|client| client.send(delivery, bytes)).await
    }
}

struct Guard<'a, H: AsyncHost> {
    host: MutexGuard<'a, H>,
    waiters: &'a Arc<Waiters>,
}

impl<H: AsyncHost> Deref for Guard<'_, H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.host
    }
}

impl<H: AsyncHost> DerefMut for Guard<'_, H> {
    fn deref_mut(&mut self) -> &mut H {
        &mut self.host
    }
}

impl<H: AsyncHost> Drop for Guard<'_, H> {
    /// Room that this task has collected may be what another is waiting for.
    fn drop(&mut self) {
        if self.host.host().flush_and_take_room() {
            self.waiters.wake_by_ref();
        }
    }
}
