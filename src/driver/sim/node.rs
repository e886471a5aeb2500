//! A simulated machine: the real shard, with queues for its socket and a virtual clock.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::network::{Datagram, SimNetwork};
use crate::base::datagram::{Outbox, Path, RecvMeta};
use crate::base::time::{Micros, NEVER, SharedClock};
use crate::host::Driver;
use crate::io::{Io, IoCounters, Sink};
use crate::shard::{Clock, EventLoop};

pub(super) const BATCH: usize = 64;
/// What a socket's buffer holds while its machine is frozen.
const SOCKET_BUFFER: usize = 10_000;

/// The clocks of one machine. Its monotonic clock starts with its host, as a real one's does.
#[derive(Clone)]
pub(super) struct VirtualClock {
    pub simulated: Arc<AtomicU64>,
    /// The simulator's time at which it read zero. A sleep moves this on.
    pub started: Arc<AtomicU64>,
    pub unix_time: u64,
}

impl Clock for VirtualClock {
    fn now(&self) -> Micros {
        self.simulated.load(Relaxed) - self.started.load(Relaxed)
    }

    fn unix_time(&self) -> u64 {
        self.unix_time
    }
}

/// The game's side has nothing to run or wait for: the simulator does that.
pub(super) struct SimDriver {
    pub clock: VirtualClock,
    /// Its node sees the count fall when the host is dropped.
    pub _alive: Arc<()>,
}

impl Driver for SimDriver {
    fn now(&self) -> Micros {
        self.clock.now()
    }

    fn clock(&self) -> SharedClock {
        self.clock.clone().shared()
    }

    fn can_wait(&self) -> bool {
        false
    }
}

pub(super) struct Node {
    /// The address of its first socket. A swarm's others have the ports that follow.
    pub address: SocketAddr,
    pub sockets: u16,
    pub event_loop: EventLoop,
    pub outbox: Outbox,
    pub clock: VirtualClock,
    pub alive: Arc<()>,
    pub frozen: bool,
    /// What waits in its sockets, and since when on its own clock.
    pub arrived: VecDeque<(Micros, Datagram)>,
}

struct SimIo<'a> {
    address: SocketAddr,
    now: Duration,
    outbox: &'a mut Outbox,
    arrived: &'a mut VecDeque<(Micros, Datagram)>,
    network: &'a mut SimNetwork,
    counters: IoCounters,
}

impl Io for SimIo<'_> {
    fn receive(&mut self, _: Micros, sink: &mut impl Sink) -> io::Result<bool> {
        for (arrived_at, mut datagram) in self.arrived.drain(..BATCH.min(self.arrived.len())) {
            let socket = datagram.to.port().wrapping_sub(self.address.port()).into();
            if datagram.bytes.len() > self.outbox.largest() {
                self.counters.malformed += 1;
            } else {
                let meta = RecvMeta { path: Path { socket, ..Path::to(datagram.from) }, arrived_at };
                sink.on_datagram(&meta, &mut datagram.bytes, self.outbox);
            }
        }
        Ok(!self.arrived.is_empty())
    }

    fn outbox(&mut self) -> &mut Outbox {
        self.outbox
    }

    fn send(&mut self) -> io::Result<()> {
        for (path, bytes) in self.outbox.datagrams() {
            let from = SocketAddr::new(self.address.ip(), self.address.port() + path.socket as u16);
            self.network.send(Datagram { sent_at: self.now, from, to: path.remote, bytes: bytes.to_vec() });
        }
        self.outbox.clear();
        Ok(())
    }

    fn take_counters(&mut self) -> IoCounters {
        std::mem::take(&mut self.counters)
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
            self.arrived.push_back((self.clock.now(), datagram));
        }
    }

    /// When it next has work, in the simulator's time.
    pub fn next_event(&self) -> Micros {
        if self.frozen {
            NEVER
        } else if !self.arrived.is_empty() || self.event_loop.has_input() {
            0
        } else {
            self.event_loop.next_deadline().saturating_add(self.clock.started.load(Relaxed))
        }
    }

    pub fn run(&mut self, network: &mut SimNetwork) {
        self.work(network, self.is_dropped());
    }

    pub fn shut_down(&mut self, network: &mut SimNetwork) {
        self.work(network, true);
    }

    fn work(&mut self, network: &mut SimNetwork, shuts_down: bool) {
        let now = Duration::from_micros(self.clock.simulated.load(Relaxed));
        let io = &mut SimIo {
            address: self.address,
            now,
            outbox: &mut self.outbox,
            arrived: &mut self.arrived,
            network,
            counters: IoCounters::default(),
        };
        // The simulated back end never fails.
        let _ = if shuts_down {
            self.event_loop.shut_down(io, &self.clock)
        } else {
            self.event_loop.pass(io, &self.clock, &mut |_: usize| {}).map(drop)
        };
    }
}
