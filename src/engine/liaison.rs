//! Speaks to the shards for one game thread.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::task::Waker;

use super::crew::Crew;
use super::signals::{HEARTBEAT, Signals};
use crate::error::Error;
use crate::host::{Driver, Pulse};
use crate::io::Bell;
use crate::pump::Clock;
use crate::system::{check_process, spawn};
use crate::time::Micros;

/// Who listens to the game's bell between its calls.
#[derive(Clone, Copy, PartialEq)]
enum Listener {
    Nobody,
    EventLoop,
    /// A thread that wakes async tasks.
    Forwarder,
}

pub(super) struct Liaison {
    signals: Arc<Signals>,
    worker: usize,
    listener: Listener,
    /// The first worker has the threads, which stop with it.
    _crew: Option<Crew>,
}

impl Liaison {
    pub fn new(signals: Arc<Signals>, worker: usize, crew: Option<Crew>) -> Self {
        Self { signals, worker, listener: Listener::Nobody, _crew: crew }
    }

    fn bell(&self) -> &Bell {
        &self.signals.game_bells[self.worker]
    }
}

impl Driver for Liaison {
    fn now(&self) -> Micros {
        self.signals.clock.now()
    }

    fn wake(&mut self, shard: usize) {
        self.signals.shard_bells[shard].ring();
    }

    fn run(&mut self) -> Result<(), Error> {
        check_process(self.signals.process)?;
        match self.listener {
            Listener::Nobody => {}
            Listener::EventLoop => self.bell().reset(),
            Listener::Forwarder => self.bell().arm(),
        }
        self.signals.check()
    }

    fn wait(&mut self, deadline: Micros, ready: &dyn Fn() -> bool) -> Result<(), Error> {
        while !ready() {
            self.bell().arm();
            match deadline.saturating_sub(self.now()) {
                timeout if timeout > 0 && !ready() && self.signals.failure.get().is_none() => {
                    self.bell().wait(timeout)
                }
                _ => break,
            }
        }
        self.bell().disarm();
        self.run()
    }

    fn notify(&mut self, waker: Waker) -> Result<(), Error> {
        let (signals, worker) = (self.signals.clone(), self.worker);
        let forward = move || {
            while signals.failure.get().is_none() {
                signals.game_bells[worker].wait(HEARTBEAT);
                waker.wake_by_ref();
            }
        };
        self.listener = Listener::Forwarder;
        spawn("waker", forward).map(drop).map_err(Error::system("start the waking thread"))
    }

    fn pulse(&self) -> Option<Arc<dyn Pulse>> {
        Some(self.signals.clone())
    }

    fn remind(&mut self) {
        if self.listener != Listener::Nobody {
            self.bell().ring();
        }
    }

    fn event_fd(&mut self) -> Option<BorrowedFd<'_>> {
        if self.listener == Listener::Nobody {
            self.listener = Listener::EventLoop;
        }
        (self.listener == Listener::EventLoop).then(|| self.bell().as_fd())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_a_shard_reaches_a_waiting_game_as_an_error() {
        let mut crew = Crew::new(&crate::Config::default().shards(2)).unwrap();
        crew.spawn(|_| Ok(())).unwrap();
        crew.spawn(|_| panic!("planted {}", 7)).unwrap();
        let mut liaison = Liaison::new(crew.signals.clone(), 0, Some(crew));
        let error = liaison.wait(liaison.now() + 60_000_000, &|| false).unwrap_err();
        assert_eq!(error.to_string(), "shard 1 has stopped: it panicked: planted 7");
        assert!(liaison.run().is_err());
    }
}
