//! A simulated machine: the real core, with queues for its socket and a virtual clock.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::network::{Datagram, Network};
use crate::datagram::{Outbox, Path};
use crate::error::Error;
use crate::host::Driver;
use crate::io::{Io, Sink, Tally};
use crate::pump::{Clock, Pump};
use crate::time::{Micros, NEVER};

pub(super) const BATCH: usize = 64;
/// What a socket's buffer holds while its machine is frozen.
const SOCKET_BUFFER: usize = 10_000;

/// The clocks of one machine. Its monotonic clock starts with its host, as a real one's does.
#[derive(Clone)]
pub(super) struct VirtualClock {
    pub simulated: Arc<AtomicU64>,
    pub started: Micros,
    pub unix_time: u64,
}

impl Clock for VirtualClock {
    fn now(&self) -> Micros {
        self.simulated.load(Relaxed) - self.started
    }

    fn unix_time(&self) -> u64 {
        self.unix_time
    }
}

/// The game's side has nothing to run or wait for: the simulator does that.
pub(super) struct Passenger {
    pub clock: VirtualClock,
    /// Its node sees the count fall when the host is dropped.
    pub _alive: Arc<()>,
}

impl Driver for Passenger {
    fn now(&self) -> Micros {
        self.clock.now()
    }

    fn can_wait(&self) -> bool {
        false
    }

    fn wake(&mut self, _: usize) {}

    fn run(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn wait(&mut self, _: Micros, _: &dyn Fn() -> bool) -> Result<(), Error> {
        Ok(())
    }
}

pub(super) struct Node {
    /// The address of its first socket. A swarm's others have the ports that follow.
    pub address: SocketAddr,
    pub sockets: u16,
    pub pump: Pump,
    pub clock: VirtualClock,
    pub alive: Arc<()>,
    pub frozen: bool,
    pub arrived: VecDeque<Datagram>,
}

struct Wire<'a> {
    address: SocketAddr,
    now: Duration,
    largest: usize,
    arrived: &'a mut VecDeque<Datagram>,
    network: &'a mut Network,
    tally: Tally,
}

impl Io for Wire<'_> {
    fn receive(&mut self, sink: &mut impl Sink) -> io::Result<bool> {
        for mut datagram in self.arrived.drain(..BATCH.min(self.arrived.len())) {
            let socket = datagram.to.port().wrapping_sub(self.address.port()).into();
            if datagram.bytes.len() > self.largest {
                self.tally.oversized += 1;
            } else {
                sink.take(&Path { socket, ..Path::to(datagram.from) }, &mut datagram.bytes);
            }
        }
        Ok(!self.arrived.is_empty())
    }

    fn send(&mut self, outbox: &Outbox) -> io::Result<()> {
        for (path, bytes) in outbox.datagrams() {
            let from = SocketAddr::new(self.address.ip(), self.address.port() + path.socket as u16);
            self.network.send(Datagram { sent_at: self.now, from, to: path.remote, bytes: bytes.to_vec() });
        }
        Ok(())
    }

    fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }
}

impl Node {
    pub fn has(&self, address: SocketAddr) -> bool {
        address.ip() == self.address.ip() && address.port().wrapping_sub(self.address.port()) < self.sockets
    }

    pub fn is_dropped(&self) -> bool {
        Arc::strong_count(&self.alive) == 1
    }

    pub fn deliver(&mut self, datagram: Datagram) {
        if self.arrived.len() < SOCKET_BUFFER {
            self.arrived.push_back(datagram);
        }
    }

    /// When it next has work, in the simulator's time.
    pub fn next_event(&self) -> Micros {
        if self.frozen {
            NEVER
        } else if !self.arrived.is_empty() || self.pump.core.has_input() {
            0
        } else {
            self.pump.next_deadline().saturating_add(self.clock.started)
        }
    }

    pub fn run(&mut self, network: &mut Network) {
        let now = Duration::from_micros(self.clock.simulated.load(Relaxed));
        let (dropped, largest) = (self.is_dropped(), self.pump.largest_datagram());
        let wire = &mut Wire {
            address: self.address,
            now,
            largest,
            arrived: &mut self.arrived,
            network,
            tally: Tally::default(),
        };
        // A simulated wire never fails.
        let _ = if dropped {
            self.pump.shut_down(wire, &self.clock)
        } else {
            self.pump.pass(wire, &self.clock, &mut |_: usize| {}).map(drop)
        };
    }
}
