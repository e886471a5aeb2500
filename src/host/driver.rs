//! What a host needs from whatever runs its shards.

use std::sync::Arc;
use std::task::Waker;

use super::monitor::HealthCheck;
use crate::base::Error;
use crate::base::time::{Micros, NEVER, SharedClock};

/// The defaults suit a shard that runs on the game's own thread, between the game's calls.
pub(crate) trait Driver: Send {
    fn now(&self) -> Micros;

    /// The same clock, for other threads.
    fn clock(&self) -> SharedClock;

    /// A shard has commands or released events waiting. `shard` counts from the host's first.
    fn wake(&mut self, _shard: usize) {}

    /// Runs a shard that has no thread of its own, and reports one that has failed.
    fn run(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Whether time passes in [`wait`](Self::wait).
    fn can_wait(&self) -> bool;

    /// Returns at `deadline`, or sooner once `ready` holds.
    fn wait(&mut self, _deadline: Micros, _ready: &dyn Fn() -> bool) -> Result<(), Error> {
        Ok(())
    }

    /// When [`run`](Self::run) must next be called for the shard's timers.
    fn next_deadline(&self) -> Micros {
        NEVER
    }

    /// Has `waker` woken when events or wanted room come after a call of [`run`](Self::run).
    fn set_waker(&mut self, _waker: Waker) -> Result<(), Error> {
        Err(Error::config(
            "async",
            "a polled host works only inside `poll`; use one with shards or a background thread",
        ))
    }

    fn health_check(&self) -> Option<Arc<dyn HealthCheck>> {
        None
    }

    /// A descriptor that becomes readable when there are events, from the next poll on.
    #[cfg(unix)]
    fn event_fd(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
        None
    }

    /// Makes that descriptor readable, because events are waiting that no poll has returned.
    fn signal_event_fd(&mut self) {}
}
