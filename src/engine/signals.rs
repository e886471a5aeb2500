//! What a host's threads tell each other beside their queues.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::error::Error;
use crate::host::Pulse;
use crate::io::Bell;
use crate::memory::Padded;
use crate::pump::Clock;
use crate::system::{Process, SystemClock};
use crate::time::{Micros, SECOND};

/// The longest that a shard sleeps, so that a silent one is known to be stuck.
pub(super) const HEARTBEAT: Micros = SECOND;

fn new_bell() -> Result<Bell, Error> {
    Bell::new().map_err(Error::system("make an eventfd"))
}

pub(super) struct Signals {
    pub clock: SystemClock,
    pub process: Process,
    /// One for each shard, and one for each worker.
    pub shard_bells: Box<[Arc<Bell>]>,
    pub game_bells: Box<[Bell]>,
    pub stop: AtomicBool,
    /// The first shard that failed, and why.
    pub failure: OnceLock<(usize, String)>,
    /// When each shard last finished a pass.
    pub heartbeats: Box<[Padded<AtomicU64>]>,
}

impl Signals {
    pub fn new(shards: usize, workers: usize) -> Result<Self, Error> {
        Ok(Self {
            clock: SystemClock::start(),
            process: Process::current(),
            shard_bells: (0..shards).map(|_| new_bell().map(Arc::new)).collect::<Result<_, _>>()?,
            game_bells: (0..workers).map(|_| new_bell()).collect::<Result<_, _>>()?,
            stop: AtomicBool::new(false),
            failure: OnceLock::new(),
            heartbeats: (0..shards).map(|_| Padded::default()).collect(),
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Acquire)
    }

    pub fn fail(&self, shard: usize, reason: String) {
        self.failure.get_or_init(|| (shard, reason));
        self.game_bells.iter().for_each(|bell| _ = bell.ring());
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

impl Pulse for Signals {
    fn is_healthy(&self) -> bool {
        self.is_healthy_at(self.clock.now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_silent_shard_makes_the_host_unhealthy() {
        let signals = Signals::new(2, 1).unwrap();
        signals.heartbeats[0].0.store(10 * SECOND, Ordering::Relaxed);
        signals.heartbeats[1].0.store(8 * SECOND, Ordering::Relaxed);
        assert_eq!([10, 11].map(|now| signals.is_healthy_at(now * SECOND)), [true, false]);
    }
}
