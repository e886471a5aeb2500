//! A shard's thread: pass, then nap or sleep, until it is told to stop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::batcher::Batcher;
use super::signals::{HEARTBEAT, Signals};
use crate::delivery::Counter;
use crate::io::{Io, Sleep};
use crate::pump::{Clock, Game, Pump};
use crate::time::{MILLISECOND, Micros, NEVER};

/// How soon after a datagram the kernel is asked what it has dropped.
const DROP_CHECK: Micros = 100 * MILLISECOND;

/// What of the game lives on a shard's thread.
pub(super) trait Resident {
    /// Runs it if it has news or its time has come. Returns whether it ran.
    fn play(&mut self, _has_news: bool) -> bool {
        false
    }

    fn next_deadline(&self) -> Micros {
        NEVER
    }
}

/// Nothing does.
impl Resident for () {}

struct Players<'a, R> {
    signals: &'a Signals,
    resident: &'a mut R,
    has_news: bool,
    rings: u64,
}

impl<R: Resident> Game for Players<'_, R> {
    fn wake(&mut self, worker: usize) {
        self.has_news = true;
        self.rings += u64::from(self.signals.game_bells[worker].ring());
    }

    fn play(&mut self) -> bool {
        self.resident.play(std::mem::take(&mut self.has_news))
    }
}

pub(super) struct Shard<R> {
    index: usize,
    pump: Pump,
    batcher: Batcher,
    signals: Arc<Signals>,
    resident: R,
}

impl<R: Resident> Shard<R> {
    pub fn new(index: usize, pump: Pump, batch_window: Micros, signals: Arc<Signals>, resident: R) -> Self {
        Self { index, pump, batcher: Batcher::new(batch_window), signals, resident }
    }

    pub fn run(&mut self, mut io: impl Io + Sleep) -> io::Result<()> {
        let (clock, mut check_drops_at) = (self.signals.clock, NEVER);
        while !self.signals.is_stopping() {
            let started = clock.now();
            if started >= check_drops_at {
                self.count(Counter::DroppedByKernel, io.take_kernel_drops());
                check_drops_at = NEVER;
            }
            let mut players =
                Players { signals: &self.signals, resident: &mut self.resident, has_news: false, rings: 0 };
            let datagrams = self.pump.pass(&mut io, &clock, &mut players)?;
            // Sending may have brought news too.
            players.play();
            let rings = players.rings;
            let finished = clock.now();
            self.count(Counter::SystemCalls, rings);
            self.count(Counter::BusyMicroseconds, finished - started);
            self.signals.heartbeats[self.index].0.store(finished, Ordering::Relaxed);
            if datagrams > 0 {
                check_drops_at = check_drops_at.min(finished + DROP_CHECK);
            }
            let deadline = self
                .pump
                .next_deadline()
                .min(self.resident.next_deadline())
                .min(check_drops_at)
                .min(finished + HEARTBEAT);
            if deadline == 0 {
                continue;
            }
            match self.batcher.after_pass(started, datagrams) {
                // Timers are a millisecond coarse anyway, so they cut only a longer window short.
                Some(until) => {
                    match until.min(deadline.max(started + MILLISECOND)).saturating_sub(finished) {
                        0 => {}
                        span => io.nap(span)?,
                    }
                }
                None => self.sleep(&mut io, deadline.saturating_sub(finished))?,
            }
        }
        self.pump.shut_down(&mut io, &clock)
    }

    fn count(&self, counter: Counter, amount: u64) {
        self.pump.core.endpoint.cx().uplink.board.counters.add(counter, amount);
    }

    fn sleep(&mut self, io: &mut impl Sleep, timeout: Micros) -> io::Result<()> {
        let bell = &self.signals.shard_bells[self.index];
        bell.arm();
        if timeout > 0 && !self.pump.core.has_input() && !self.signals.is_stopping() {
            io.sleep(Some(timeout))?;
        }
        bell.disarm();
        Ok(())
    }
}
