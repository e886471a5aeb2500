//! One pass of a core over its datagrams, the same for every driver.

use std::io;

use crate::config::Config;
use crate::datagram::{Outbox, Path};
use crate::delivery::Counter;
use crate::host::Core;
use crate::io::{Io, Sink};
use crate::memory::{Budget, OutOfMemory};
use crate::protocol::{Endpoint, Wire, with_endpoint};
use crate::time::Micros;

/// The most batches that one pass sends before it reads again.
const BATCHES_PER_PASS: usize = 8;
/// A pass that has left datagrams unread sends only this many batches, each cut to this part of
/// its size. What the kernel drops is lost, whereas what waits to be sent shares fewer datagrams.
const BATCHES_WHILE_BEHIND: usize = 2;
const PARTS_WHILE_BEHIND: usize = 4;
/// The most passes in a row that put their timers off because there was more to read.
const MAX_DEFERRALS: u8 = 64;

/// The clocks of a driver.
pub(crate) trait Clock {
    fn now(&self) -> Micros;

    /// Seconds since 1970.
    fn unix_time(&self) -> u64;
}

/// The game, as a pass sees it.
pub(crate) trait Game {
    /// A worker has news.
    fn wake(&mut self, worker: usize);

    /// Runs a game that lives on this thread, between receiving and sending. Returns whether it ran.
    fn play(&mut self) -> bool {
        false
    }
}

impl<F: FnMut(usize)> Game for F {
    fn wake(&mut self, worker: usize) {
        self(worker)
    }
}

struct Intake<'a, W: Wire> {
    endpoint: &'a mut Endpoint<W>,
    outbox: &'a mut Outbox,
    received: usize,
}

impl<W: Wire> Sink for Intake<'_, W> {
    #[inline]
    fn expect(&self, datagram: &[u8]) {
        self.endpoint.expect(datagram);
    }

    #[inline]
    fn take(&mut self, path: &Path, datagram: &mut [u8]) {
        self.received += 1;
        self.endpoint.receive(path, datagram, self.outbox);
    }
}

pub(crate) struct Pump {
    pub core: Core,
    outbox: Outbox,
    /// Whether the last pass left datagrams unread.
    behind: bool,
    deferrals: u8,
}

impl Pump {
    pub fn new(core: Core, config: &Config, batch: usize, budget: &mut Budget) -> Result<Self, OutOfMemory> {
        let outbox = Outbox::new(batch, config.wire.largest_datagram(), budget)?;
        Ok(Self { core, outbox, behind: false, deferrals: 0 })
    }

    /// Returns how many datagrams it read.
    pub fn pass(&mut self, io: &mut impl Io, clock: &impl Clock, game: &mut impl Game) -> io::Result<usize> {
        self.take_from_game(io, clock)?;
        // What is written goes first, so that reading neither delays it nor finds the outbox full.
        if self.send(io)? {
            self.read_clock(clock);
        }
        let received = self.receive(io)?;
        self.core.publish(|worker| game.wake(worker));
        if game.play() {
            self.take_from_game(io, clock)?;
        }
        with_endpoint!(&mut self.core.endpoint, endpoint => endpoint.serve_queues(&mut self.outbox));
        if self.behind {
            self.transmit_a_little(io, clock)?;
        } else {
            self.transmit(io, clock, BATCHES_PER_PASS)?;
        }
        self.core.publish(|worker| game.wake(worker));
        Ok(received)
    }

    fn take_from_game(&mut self, io: &mut impl Io, clock: &impl Clock) -> io::Result<()> {
        self.read_clock(clock);
        let (mut batches, mut outcome) = (0..BATCHES_PER_PASS, Ok(()));
        let mut make_room = |outbox: &mut Outbox| {
            batches.next().filter(|_| outcome.is_ok())?;
            outcome = io.send(outbox);
            outbox.clear();
            Some(clock.now())
        };
        self.core.take_from_game(&mut self.outbox, (!self.behind).then_some(&mut make_room));
        outcome
    }

    /// Reads one batch, and fires the timers.
    fn receive(&mut self, io: &mut impl Io) -> io::Result<usize> {
        with_endpoint!(&mut self.core.endpoint, endpoint => {
            let mut intake = Intake { endpoint, outbox: &mut self.outbox, received: 0 };
            self.behind = io.receive(&mut intake)?;
            // An ack that is waiting in the socket must be read before its packet is taken for lost.
            self.deferrals = if self.behind { (self.deferrals + 1) % MAX_DEFERRALS } else { 0 };
            if self.deferrals == 0 {
                intake.endpoint.fire_timers();
            }
            Ok(intake.received)
        })
    }

    /// Sends what the game has just flushed, without the wait for a read of the socket.
    pub fn send_ahead(&mut self, io: &mut impl Io, clock: &impl Clock) -> io::Result<()> {
        self.take_from_game(io, clock)?;
        self.transmit(io, clock, 1)
    }

    fn read_clock(&mut self, clock: &impl Clock) {
        let times = (clock.now(), clock.unix_time());
        with_endpoint!(&mut self.core.endpoint, endpoint => (endpoint.env.cx.now, endpoint.env.unix_time) = times);
    }

    pub fn largest_datagram(&self) -> usize {
        self.outbox.largest()
    }

    /// Makes up to `passes` passes, for as long as there is more to do at once.
    pub fn settle(
        &mut self,
        io: &mut impl Io,
        clock: &impl Clock,
        passes: usize,
        game: &mut impl Game,
    ) -> io::Result<()> {
        for _ in 0..passes {
            self.pass(io, clock, game)?;
            if self.next_deadline() > 0 {
                break;
            }
        }
        Ok(())
    }

    /// Takes a datagram between passes.
    pub fn take(&mut self, path: &Path, datagram: &mut [u8], clock: &impl Clock) {
        self.read_clock(clock);
        with_endpoint!(&mut self.core.endpoint, endpoint => endpoint.receive(path, datagram, &mut self.outbox));
    }

    /// Returns whether there was anything to send.
    fn send(&mut self, io: &mut impl Io) -> io::Result<bool> {
        let has_datagrams = !self.outbox.is_empty();
        if has_datagrams {
            io.send(&self.outbox)?;
            self.outbox.clear();
        }
        Ok(has_datagrams)
    }

    fn transmit_a_little(&mut self, io: &mut impl Io, clock: &impl Clock) -> io::Result<()> {
        // Answers to strangers must not use up the connections' share.
        self.send(io)?;
        self.outbox.ration(PARTS_WHILE_BEHIND);
        let sent = self.transmit(io, clock, BATCHES_WHILE_BEHIND);
        self.outbox.ration(1);
        sent
    }

    fn transmit(&mut self, io: &mut impl Io, clock: &impl Clock, batches: usize) -> io::Result<()> {
        for _ in 0..batches {
            with_endpoint!(&mut self.core.endpoint, endpoint => if endpoint.has_output() {
                endpoint.env.cx.now = clock.now();
                endpoint.transmit(&mut self.outbox);
            });
            if !self.send(io)? {
                break;
            }
        }
        let (tally, counters) = (io.take_tally(), &self.core.endpoint.cx().uplink.board.counters);
        counters.add(Counter::SystemCalls, tally.system_calls);
        counters.add(Counter::SendErrors, tally.send_errors);
        counters.add(Counter::DatagramsReceived, tally.oversized);
        counters.add(Counter::DroppedMalformed, tally.oversized);
        Ok(())
    }

    /// When the next pass is due, unless a datagram or the game comes first.
    pub fn next_deadline(&self) -> Micros {
        if self.behind {
            0
        } else {
            with_endpoint!(&self.core.endpoint, endpoint => endpoint.next_deadline())
        }
    }

    /// Sends what can go at once, and then a farewell to every peer.
    pub fn shut_down(&mut self, io: &mut impl Io, clock: &impl Clock) -> io::Result<()> {
        self.take_from_game(io, clock)?;
        self.transmit(io, clock, BATCHES_PER_PASS)?;
        with_endpoint!(&mut self.core.endpoint, endpoint => endpoint.shut_down());
        self.transmit(io, clock, self.core.endpoint.cx().slots + 1)
    }
}
