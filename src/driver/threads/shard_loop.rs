//! A shard's thread: a pass, then a batching window or a sleep, until it is told to stop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::backend::Backend;
use super::batcher::Batcher;
use super::control::{HEARTBEAT, ThreadControl};
use super::pause::Lender;
use crate::base::Counter;
use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::config::Config;
use crate::io::{Io, Sleep};
use crate::shard::{Clock, EventLoop, Game};

/// How soon after a datagram the kernel is asked what it has dropped.
const DROP_CHECK: Micros = 100 * MILLISECOND;
/// The most passes that a shard makes once it has been asked to pause.
const LAST_PASSES: usize = 4;

/// What of the game lives on a shard's thread.
pub(super) trait InlineGame {
    /// Runs it if it has events or its tick is due. Returns whether it ran.
    fn run_inline(&mut self, _has_events: bool) -> bool {
        false
    }

    fn next_deadline(&self) -> Micros {
        NEVER
    }
}

/// A shard without an inline game.
impl InlineGame for () {}

struct GameWaker<'a, R> {
    control: &'a ThreadControl,
    game: &'a mut R,
    has_events: bool,
    wake_calls: u64,
}

impl<R: InlineGame> Game for GameWaker<'_, R> {
    fn wake(&mut self, worker: usize) {
        self.has_events = true;
        self.wake_calls += u64::from(self.control.game_notifiers[worker].notify());
    }

    fn run_inline(&mut self) -> bool {
        self.game.run_inline(std::mem::take(&mut self.has_events))
    }
}

pub(super) struct ShardLoop<R> {
    index: usize,
    event_loop: EventLoop,
    batcher: Batcher,
    control: Arc<ThreadControl>,
    game: R,
}

impl<R: InlineGame> ShardLoop<R> {
    pub fn new(
        index: usize,
        event_loop: EventLoop,
        batch_window: Micros,
        control: Arc<ThreadControl>,
        game: R,
    ) -> Self {
        Self { index, event_loop, batcher: Batcher::new(batch_window), control, game }
    }

    /// Runs until it is stopped, or has lent its state and does not get it back.
    pub fn serve(mut self, mut backend: Backend, lender: &Lender, config: &Config) -> io::Result<()> {
        loop {
            if self.control.is_pausing() {
                let Some((event_loop, xdp)) = lender.lend(self.event_loop) else { return Ok(()) };
                (self.event_loop, backend) = (event_loop, backend.with_xdp(xdp, config)?);
            }
            let has_stopped = match &mut backend {
                Backend::Xdp(io) => self.run_and_finish(io),
                Backend::Uring(io) => self.run_and_finish(io),
                Backend::Mmsg(io) => self.run_and_finish(io),
            };
            if has_stopped? {
                return Ok(());
            }
        }
    }

    /// Returns whether it has stopped for good. Before a pause, it leaves in the socket all that it has not yet read.
    fn run_and_finish(&mut self, io: &mut (impl Io + Sleep)) -> io::Result<bool> {
        io.set_reading(true)?;
        self.run(io)?;
        if self.control.is_stopping() {
            return self.event_loop.shut_down(io, &self.control.clock).map(|()| true);
        }
        io.set_reading(false)?;
        let mut game =
            GameWaker { control: &self.control, game: &mut self.game, has_events: false, wake_calls: 0 };
        self.event_loop.run_until_idle(io, &self.control.clock, LAST_PASSES, &mut game).map(|()| false)
    }

    fn run(&mut self, io: &mut (impl Io + Sleep)) -> io::Result<()> {
        let (clock, mut check_drops_at) = (self.control.clock, NEVER);
        while self.control.should_run() {
            let started = clock.now();
            if started >= check_drops_at {
                self.event_loop.on_kernel_drops(io.take_kernel_drops());
                check_drops_at = NEVER;
            }
            let mut game =
                GameWaker { control: &self.control, game: &mut self.game, has_events: false, wake_calls: 0 };
            // A pass that only spins is not work.
            let is_idle = self.control.spins && !self.event_loop.has_input();
            let datagrams = self.event_loop.pass(io, &clock, &mut game)?;
            // Sending may have brought events too.
            game.run_inline();
            let wake_calls = game.wake_calls;
            let finished = clock.now();
            self.event_loop.count(Counter::SystemCalls, wake_calls);
            self.event_loop.count(
                Counter::BusyMicroseconds,
                if is_idle && datagrams == 0 { 0 } else { finished - started },
            );
            self.control.heartbeats[self.index].0.store(finished, Ordering::Relaxed);
            if datagrams > 0 {
                check_drops_at = check_drops_at.min(finished + DROP_CHECK);
            }
            let deadline = self
                .event_loop
                .next_deadline()
                .min(self.game.next_deadline())
                .min(check_drops_at)
                .min(finished + HEARTBEAT);
            if deadline == 0 {
                continue;
            } else if self.control.spins {
                // It returns at once on a core of its own, and lets the game run on a shared one.
                std::thread::yield_now();
                continue;
            }
            match self.batcher.after_pass(started, datagrams) {
                // Timers are a millisecond coarse anyway, so they cut only a longer window short.
                Some(until) => {
                    match until.min(deadline.max(started + MILLISECOND)).saturating_sub(finished) {
                        0 => {}
                        span => io.gather(span)?,
                    }
                }
                None => self.sleep(io, deadline.saturating_sub(finished))?,
            }
        }
        Ok(())
    }

    fn sleep(&mut self, io: &mut impl Sleep, timeout: Micros) -> io::Result<()> {
        let notifier = &self.control.shard_notifiers[self.index];
        notifier.flag.arm();
        if timeout > 0 && !self.event_loop.has_input() && self.control.should_run() {
            io.sleep(Some(timeout))?;
        }
        notifier.flag.disarm();
        Ok(())
    }
}
