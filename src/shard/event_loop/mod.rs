//! One pass of a shard over its commands, datagrams and timers. It is the same for every driver.

mod restart;

use std::io;

use super::{Clock, Shard};
use crate::base::Counter;
use crate::base::datagram::{Outbox, Path, RecvMeta};
use crate::base::time::Micros;
use crate::delivery::Context;
use crate::io::{Io, Sink};
use crate::protocol::{Endpoint, Wire, with_endpoint};

/// The most batches that one pass sends before it reads again.
const BATCHES_PER_PASS: usize = 8;
/// A pass that has left datagrams unread sends fewer and smaller batches. Reading comes first then:
/// what the kernel drops is lost, whereas messages that wait to be sent only share fewer datagrams.
const BATCHES_WHILE_BEHIND: usize = 2;
const BATCH_DIVISOR_WHILE_BEHIND: usize = 4;
/// The most passes in a row that put their timers off because there was more to read.
const MAX_DEFERRALS: u8 = 64;

/// The game, as a pass sees it.
pub(crate) trait Game {
    /// A worker has new events, or room for sending that it was waiting for.
    fn wake(&mut self, worker: usize);

    /// Runs a game that lives on this thread, between receiving and sending. Returns whether it ran.
    fn run_inline(&mut self) -> bool {
        false
    }
}

impl<F: FnMut(usize)> Game for F {
    fn wake(&mut self, worker: usize) {
        self(worker)
    }
}

struct EndpointSink<'a, W: Wire> {
    endpoint: &'a mut Endpoint<W>,
    received: usize,
}

impl<W: Wire> Sink for EndpointSink<'_, W> {
    #[inline]
    fn prefetch(&mut self, datagram: &[u8]) {
        self.endpoint.prefetch(datagram);
    }

    #[inline]
    fn on_datagram(&mut self, meta: &RecvMeta, datagram: &mut [u8], outbox: &mut Outbox) {
        self.received += 1;
        self.endpoint.receive(meta, datagram, outbox);
    }
}

pub(crate) struct EventLoop {
    shard: Shard,
    /// Whether the last pass left datagrams unread.
    is_behind: bool,
    /// Whether reading comes before sending. It does while the shard is behind, unless that is with logins:
    /// those are sent again if the kernel drops them, and must not make the players wait.
    reads_first: bool,
    /// When it last did not.
    caught_up_at: Micros,
    deferrals: u8,
}

/// Returns whether there was anything to send.
fn send(io: &mut impl Io) -> io::Result<bool> {
    if io.outbox().is_empty() { Ok(false) } else { io.send().map(|()| true) }
}

impl EventLoop {
    pub(super) fn new(shard: Shard) -> Self {
        Self { shard, is_behind: false, reads_first: false, caught_up_at: 0, deferrals: 0 }
    }

    fn cx(&self) -> &Context {
        self.shard.endpoint.cx()
    }

    /// Adds to a counter for what the driver has done.
    pub fn count(&self, counter: Counter, amount: u64) {
        self.cx().add(counter, amount);
    }

    /// The kernel has dropped this many datagrams since the driver last asked.
    pub fn on_kernel_drops(&mut self, count: u64) {
        self.count(Counter::DroppedByKernel, count);
        if count > 0 {
            let cx = self.shard.endpoint.cx_mut();
            cx.overload.on_kernel_drops(cx.now);
            cx.lag.on_kernel_drops();
        }
    }

    /// See [`Context::records_in_use`].
    pub fn records_in_use(&self) -> usize {
        self.cx().records_in_use()
    }

    /// Whether a worker has published commands or released events since the last pass.
    pub fn has_input(&self) -> bool {
        self.shard.has_input()
    }

    /// When the next pass is due, unless a datagram or a command comes first.
    pub fn next_deadline(&self) -> Micros {
        if self.is_behind {
            0
        } else {
            with_endpoint!(&self.shard.endpoint, endpoint => endpoint.next_deadline())
        }
    }

    /// Returns how many datagrams it read.
    pub fn pass(&mut self, io: &mut impl Io, clock: &impl Clock, game: &mut impl Game) -> io::Result<usize> {
        let timer_due = with_endpoint!(&self.shard.endpoint, endpoint => endpoint.next_timer());
        let due = if self.reads_first { timer_due.min(self.caught_up_at) } else { timer_due };
        self.take_commands(io, clock)?;
        let loop_delay = self.cx().now.saturating_sub(due);
        // What is written goes first, so that reading neither delays it nor finds the outbox full.
        if send(io)? {
            self.read_clock(clock);
        }
        let received = self.receive(io)?;
        self.shard.publish(|worker| game.wake(worker));
        if game.run_inline() {
            self.take_commands(io, clock)?;
        }
        with_endpoint!(&mut self.shard.endpoint, endpoint => endpoint.do_shared_work(io.outbox()));
        self.reads_first = self.is_behind && !self.is_in_login_rush(io.outbox(), received);
        if self.reads_first {
            self.transmit_while_behind(io, clock)?;
        } else {
            self.transmit(io, clock, BATCHES_PER_PASS)?;
            self.caught_up_at = self.cx().now;
        }
        self.shard.publish(|worker| game.wake(worker));
        self.shard.check_lag(loop_delay);
        Ok(received)
    }

    /// Makes up to `max_passes` passes, for as long as there is more to do at once.
    pub fn run_until_idle(
        &mut self,
        io: &mut impl Io,
        clock: &impl Clock,
        max_passes: usize,
        game: &mut impl Game,
    ) -> io::Result<()> {
        for _ in 0..max_passes {
            self.pass(io, clock, game)?;
            if self.next_deadline() > 0 {
                break;
            }
        }
        Ok(())
    }

    /// Sends what the game has just flushed, without first reading the socket.
    pub fn send_flushed(&mut self, io: &mut impl Io, clock: &impl Clock) -> io::Result<()> {
        self.take_commands(io, clock)?;
        self.transmit(io, clock, 1)
    }

    /// Takes a datagram between passes.
    pub fn on_datagram(&mut self, path: Path, datagram: &mut [u8], outbox: &mut Outbox, clock: &impl Clock) {
        self.read_clock(clock);
        let meta = RecvMeta { path, arrived_at: self.cx().now };
        with_endpoint!(&mut self.shard.endpoint, endpoint => endpoint.receive(&meta, datagram, outbox));
    }

    /// Sends what can go at once, and then a close packet to every peer.
    pub fn shut_down(&mut self, io: &mut impl Io, clock: &impl Clock) -> io::Result<()> {
        self.take_commands(io, clock)?;
        self.transmit(io, clock, BATCHES_PER_PASS)?;
        with_endpoint!(&mut self.shard.endpoint, endpoint => endpoint.shut_down());
        self.transmit(io, clock, self.cx().slots + 1)
    }

    /// Whether more logins are waiting than a pass admits, or most of what it read were handshakes, which `answers` has.
    fn is_in_login_rush(&self, answers: &Outbox, received: usize) -> bool {
        with_endpoint!(&self.shard.endpoint, endpoint => endpoint.has_logins())
            || 2 * answers.datagrams().count() > received
    }

    fn read_clock(&mut self, clock: &impl Clock) {
        with_endpoint!(&mut self.shard.endpoint, endpoint => endpoint.set_clocks(clock.now(), clock.unix_time()));
    }

    fn take_commands(&mut self, io: &mut impl Io, clock: &impl Clock) -> io::Result<()> {
        self.read_clock(clock);
        self.shard.take_commands(io, clock, (!self.reads_first).then_some(BATCHES_PER_PASS))
    }

    /// Reads one batch, and fires the timers.
    fn receive(&mut self, io: &mut impl Io) -> io::Result<usize> {
        with_endpoint!(&mut self.shard.endpoint, endpoint => {
            let (now, mut sink) = (endpoint.cx().now, EndpointSink { endpoint, received: 0 });
            self.is_behind = io.receive(now, &mut sink)?;
            // An ack that is waiting in the socket must be read before its packet is declared lost.
            self.deferrals = if self.is_behind { (self.deferrals + 1) % MAX_DEFERRALS } else { 0 };
            if self.deferrals == 0 {
                sink.endpoint.fire_timers();
            }
            Ok(sink.received)
        })
    }

    fn transmit_while_behind(&mut self, io: &mut impl Io, clock: &impl Clock) -> io::Result<()> {
        // Answers to handshakes must not use up the connections' share.
        send(io)?;
        io.outbox().limit_to_fraction(BATCH_DIVISOR_WHILE_BEHIND);
        let sent = self.transmit(io, clock, BATCHES_WHILE_BEHIND);
        io.outbox().limit_to_fraction(1);
        sent
    }

    fn transmit(&mut self, io: &mut impl Io, clock: &impl Clock, batches: usize) -> io::Result<()> {
        for _ in 0..batches {
            with_endpoint!(&mut self.shard.endpoint, endpoint => if endpoint.has_output() {
                endpoint.cx_mut().now = clock.now();
                endpoint.transmit(io.outbox());
            });
            if !send(io)? {
                break;
            }
        }
        let counted = io.take_counters();
        counted.for_each(|counter, amount| self.count(counter, amount));
        if let Some(code) = counted.repeating_error {
            self.cx().stats.repeating_error.set(code);
        }
        Ok(())
    }
}
