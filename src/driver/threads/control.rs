//! What a host's threads tell each other beside their queues.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::notifier::Notifier;
use crate::base::Error;
use crate::base::memory::Padded;
use crate::base::time::{Micros, SECOND};
use crate::driver::clock::SystemClock;
use crate::driver::process::Process;
use crate::host::HealthCheck;
use crate::shard::Clock;

/// The longest that a shard sleeps, so that a silent one is known to be stuck.
pub(super) const HEARTBEAT: Micros = SECOND;

pub(super) struct ThreadControl {
    pub clock: SystemClock,
    pub process: Process,
    /// One for each shard, and one for each worker.
    pub shard_notifiers: Box<[Notifier]>,
    pub game_notifiers: Box<[Notifier]>,
    pub stop: AtomicBool,
    /// Whether the shards are to lend their state for a hot restart.
    pub pause: AtomicBool,
    /// Whether the threads spin instead of sleeping.
    pub spins: bool,
    /// The first shard that failed, and why.
    pub failure: OnceLock<(usize, String)>,
    /// When each shard last finished a pass.
    pub heartbeats: Box<[Padded<AtomicU64>]>,
}

impl ThreadControl {
    pub fn new(shards: usize, workers: usize) -> Result<Self, Error> {
        Ok(Self {
            clock: SystemClock::start(),
            process: Process::current(),
            shard_notifiers: (0..shards).map(|_| Notifier::new()).collect::<Result<_, _>>()?,
            game_notifiers: (0..workers).map(|_| Notifier::new()).collect::<Result<_, _>>()?,
            stop: AtomicBool::new(false),
            pause: AtomicBool::new(false),
            spins: false,
            failure: OnceLock::new(),
            heartbeats: (0..shards).map(|_| Padded::default()).collect(),
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Acquire)
    }

    pub fn is_pausing(&self) -> bool {
        self.pause.load(Ordering::Acquire)
    }

    pub fn should_run(&self) -> bool {
        !self.is_stopping() && !self.is_pausing()
    }

    pub fn fail(&self, shard: usize, reason: String) {
        self.failure.get_or_init(|| (shard, reason));
        self.game_notifiers.iter().for_each(|notifier| _ = notifier.notify());
    }

    pub fn check(&self) -> Result<(), Error> {
        match self.failure.get() {
            Some((shard, reason)) => Err(Error::ShardFailed { shard: *shard, reason: reason.clone() }),
            None => Ok(()),
        }
    }

    fn is_healthy_at(&self, now: Micros) -> bool {
        let is_recent = |beat: &Padded<AtomicU64>| now < beat.0.load(Ordering::Relaxed) + 3 * HEARTBEAT;
        self.failure.get().is_none() && !self.is_stopping() && self.heartbeats.iter().all(is_recent)
    }
}

impl HealthCheck for ThreadControl {
    fn is_healthy(&self) -> bool {
        self.is_healthy_at(self.clock.now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_silent_shard_makes_the_host_unhealthy() {
        let control = ThreadControl::new(2, 1).unwrap();
        control.heartbeats[0].0.store(10 * SECOND, Ordering::Relaxed);
        control.heartbeats[1].0.store(8 * SECOND, Ordering::Relaxed);
        assert_eq!([10, 11].map(|now| control.is_healthy_at(now * SECOND)), [true, false]);
    }
}
