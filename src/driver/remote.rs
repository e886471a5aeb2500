//! A shard that something other than its host runs: the game's own transport, or a background thread.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::task::Waker;
use std::time::Duration;

use super::clock::SystemClock;
use super::process::Process;
use super::single_shard::MAX_PASSES;
use crate::base::Error;
use crate::base::datagram::{Outbox, Path};
use crate::base::time::{Micros, NEVER, SharedClock};
use crate::host::Driver;
use crate::io::Io;
use crate::shard::{Clock, EventLoop};

/// What the two sides tell each other beside their queues.
struct Shared {
    clock: SystemClock,
    process: Process,
    wake_shard: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// The game waits on the condition variable or, if it is async, through the waker.
    lock: Mutex<()>,
    has_events: Condvar,
    waker: OnceLock<Waker>,
    is_host_dropped: AtomicBool,
    failure: OnceLock<String>,
}

impl Shared {
    fn wake_game(&self) {
        drop(self.lock.lock());
        self.has_events.notify_all();
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }
}

pub(super) struct RemoteShard {
    event_loop: EventLoop,
    shared: Arc<Shared>,
    is_finished: bool,
}

/// The game's side of a [`RemoteShard`].
pub(super) struct RemoteDriver {
    shared: Arc<Shared>,
    /// The shard's thread, if it has one. It is joined after `drop` has told the shard to stop.
    pub thread: Option<Box<dyn Send>>,
}

pub(super) fn pair(event_loop: EventLoop) -> (RemoteShard, RemoteDriver) {
    let shared = Arc::new(Shared {
        clock: SystemClock::start(),
        process: Process::current(),
        wake_shard: OnceLock::new(),
        lock: Mutex::new(()),
        has_events: Condvar::new(),
        waker: OnceLock::new(),
        is_host_dropped: AtomicBool::new(false),
        failure: OnceLock::new(),
    });
    (
        RemoteShard { event_loop, shared: shared.clone(), is_finished: false },
        RemoteDriver { shared, thread: None },
    )
}

impl RemoteShard {
    /// Only the first call has an effect.
    pub fn on_flush(&self, wake: impl Fn() + Send + Sync + 'static) {
        self.shared.wake_shard.get_or_init(|| Box::new(wake));
    }

    pub fn on_datagram(&mut self, path: Path, datagram: &mut [u8], outbox: &mut Outbox) {
        self.event_loop.on_datagram(path, datagram, outbox, &self.shared.clock);
    }

    /// Does all that is due. Returns how long until more is, or `None` if no timer is running.
    pub fn run(&mut self, io: &mut impl Io) -> io::Result<Option<Micros>> {
        let shared = &*self.shared;
        self.is_finished |= !shared.process.is_current();
        if self.is_finished {
            return Ok(None);
        } else if shared.is_host_dropped.load(Ordering::Acquire) {
            self.is_finished = true;
            return self.event_loop.shut_down(io, &shared.clock).map(|()| None);
        }
        self.event_loop.run_until_idle(io, &shared.clock, MAX_PASSES, &mut |_: usize| shared.wake_game())?;
        let deadline = self.event_loop.next_deadline();
        Ok((deadline != NEVER).then(|| deadline.saturating_sub(shared.clock.now())))
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Has the game's next call fail with this reason.
    pub fn fail(&self, reason: &str) {
        self.shared.failure.get_or_init(|| reason.to_owned());
        self.shared.wake_game();
    }
}

impl Drop for RemoteShard {
    fn drop(&mut self) {
        // In a forked child, the lock may be held by a thread that is not there.
        if self.shared.process.is_current() {
            self.fail("its transport is gone");
        }
    }
}

impl Driver for RemoteDriver {
    fn now(&self) -> Micros {
        self.shared.clock.now()
    }

    fn clock(&self) -> SharedClock {
        self.shared.clock.shared()
    }

    fn wake(&mut self, _: usize) {
        if let Some(wake) = self.shared.wake_shard.get().filter(|_| self.shared.process.is_current()) {
            wake();
        }
    }

    fn run(&mut self) -> Result<(), Error> {
        self.shared.process.check()?;
        self.shared
            .failure
            .get()
            .map_or(Ok(()), |reason| Err(Error::ShardFailed { shard: 0, reason: reason.clone() }))
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn wait(&mut self, deadline: Micros, ready: &dyn Fn() -> bool) -> Result<(), Error> {
        let (shared, timeout) = (&self.shared, Duration::from_micros(deadline.saturating_sub(self.now())));
        let guard = shared.lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(
            shared
                .has_events
                .wait_timeout_while(guard, timeout, |()| !ready() && shared.failure.get().is_none()),
        );
        self.run()
    }

    fn set_waker(&mut self, waker: Waker) -> Result<(), Error> {
        self.shared.waker.get_or_init(|| waker);
        Ok(())
    }
}

impl Drop for RemoteDriver {
    fn drop(&mut self) {
        self.shared.is_host_dropped.store(true, Ordering::Release);
        self.wake(0);
    }
}
