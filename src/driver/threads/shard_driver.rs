//! One worker's driver for shards that have threads of their own.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::task::Waker;

use super::control::{HEARTBEAT, ThreadControl};
use super::notifier::Notifier;
use super::shard_threads::ShardThreads;
use crate::base::Error;
use crate::base::time::{Micros, SharedClock};
use crate::driver::thread::spawn;
use crate::host::{Driver, HealthCheck};
use crate::shard::Clock;

/// What waits on the game's notifier between its calls.
#[derive(Clone, Copy, PartialEq)]
enum Watcher {
    None,
    EventFd,
    /// A thread that wakes async tasks.
    WakerThread,
}

pub(super) struct ShardDriver {
    control: Arc<ThreadControl>,
    worker: usize,
    watcher: Watcher,
    /// The first worker has the threads, which stop with it.
    _threads: Option<ShardThreads>,
}

impl ShardDriver {
    pub fn new(control: Arc<ThreadControl>, worker: usize, shard_threads: Option<ShardThreads>) -> Self {
        Self { control, worker, watcher: Watcher::None, _threads: shard_threads }
    }

    fn notifier(&self) -> &Notifier {
        &self.control.game_notifiers[self.worker]
    }
}

impl Driver for ShardDriver {
    fn now(&self) -> Micros {
        self.control.clock.now()
    }

    fn clock(&self) -> SharedClock {
        self.control.clock.shared()
    }

    fn wake(&mut self, shard: usize) {
        self.control.shard_notifiers[shard].notify();
    }

    fn run(&mut self) -> Result<(), Error> {
        self.control.process.check()?;
        match self.watcher {
            Watcher::None => {}
            Watcher::EventFd => {
                self.notifier().fd.clear();
                self.notifier().flag.arm();
            }
            Watcher::WakerThread => self.notifier().flag.arm(),
        }
        self.control.check()
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn wait(&mut self, deadline: Micros, ready: &dyn Fn() -> bool) -> Result<(), Error> {
        while self.control.spins && !ready() && self.now() < deadline && self.control.failure.get().is_none()
        {
            std::thread::yield_now();
        }
        while !ready() {
            self.notifier().flag.arm();
            match deadline.saturating_sub(self.now()) {
                timeout if timeout > 0 && !ready() && self.control.failure.get().is_none() => {
                    self.notifier().fd.wait(timeout)
                }
                _ => break,
            }
        }
        self.notifier().flag.disarm();
        self.run()
    }

    fn set_waker(&mut self, waker: Waker) -> Result<(), Error> {
        let (control, worker) = (self.control.clone(), self.worker);
        let forward = move || {
            while control.failure.get().is_none() {
                control.game_notifiers[worker].fd.wait(HEARTBEAT);
                waker.wake_by_ref();
            }
        };
        self.watcher = Watcher::WakerThread;
        spawn("waker", forward).map(drop).map_err(Error::system("start the waking thread"))
    }

    fn health_check(&self) -> Option<Arc<dyn HealthCheck>> {
        Some(self.control.clone())
    }

    fn signal_event_fd(&mut self) {
        if self.watcher != Watcher::None {
            self.notifier().notify();
        }
    }

    fn event_fd(&mut self) -> Option<BorrowedFd<'_>> {
        if self.watcher == Watcher::None {
            self.watcher = Watcher::EventFd;
        }
        (self.watcher == Watcher::EventFd).then(|| self.notifier().fd.as_fd())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_a_shard_reaches_a_waiting_game_as_an_error() {
        let mut shard_threads = ShardThreads::new(&crate::Config::default().shards(2), None).unwrap();
        shard_threads.spawn(|_| Ok(())).unwrap();
        shard_threads.spawn(|_| panic!("planted {}", 7)).unwrap();
        let mut driver = ShardDriver::new(shard_threads.control.clone(), 0, Some(shard_threads));
        let error = driver.wait(driver.now() + 60_000_000, &|| false).unwrap_err();
        assert_eq!(error.to_string(), "shard 1 has stopped: it panicked: planted 7");
        assert!(driver.run().is_err());
    }
}
