//! The socket, and its peers by address.

use std::collections::{HashMap, VecDeque};
use std::io::ErrorKind;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::Duration;

use fastrand::Rng;

use super::peer::RadonPeer;
use super::{Event, Options, Packet};
use crate::base::datagram::{canonical, reachable_from};
use crate::base::time::{Micros, micros};
use crate::base::{Counter, Counters, Error, SendError};
use crate::driver::resolve::resolve;
use crate::protocol::radon::{HEADER, Header, Resumption};
use crate::queues::SharedCounters;
use crate::security::Entropy;

/// The most packets that wait for room in one peer's window.
const MAX_QUEUED: usize = 1024;
/// With this many events unread, no packet is taken in either direction.
const MAX_EVENTS: usize = 4096;
/// The most datagrams read in one call, so that a flood cannot keep the game from its frame.
const MAX_READS: usize = 4096;

/// Sends to any address, and receives from any. Its clock is the sum of what [`update`](Self::update) is told.
pub struct Socket {
    socket: UdpSocket,
    address: SocketAddr,
    options: Options,
    now: Micros,
    peers: HashMap<SocketAddr, RadonPeer>,
    /// The last peers that timed out, which may not have forgotten us.
    forgotten: VecDeque<(SocketAddr, Resumption)>,
    /// Chooses where each peer's numbers start.
    rng: Rng,
    events: VecDeque<Event>,
    counters: Box<SharedCounters>,
}

impl Socket {
    /// The longest payload: what a 1,500-byte link carries over IPv4.
    pub const MAX_PAYLOAD: usize = 1472 - HEADER;

    /// Binds an address. Port 0 picks a free port.
    pub fn bind(address: impl ToSocketAddrs, options: Options) -> Result<Self, Error> {
        let address = resolve(address)?;
        Self::from_std(UdpSocket::bind(address).map_err(|cause| Error::Bind { address, cause })?, options)
    }

    /// Wraps the caller's own socket, and makes it non-blocking.
    pub fn from_std(socket: UdpSocket, options: Options) -> Result<Self, Error> {
        let address = socket
            .set_nonblocking(true)
            .and_then(|()| socket.local_addr())
            .map_err(Error::system("set up the socket"))?;
        Ok(Self {
            socket,
            address,
            options,
            now: 0,
            peers: HashMap::new(),
            forgotten: VecDeque::new(),
            rng: Rng::with_seed(Entropy::System.u64().ok_or_else(Error::no_randomness)?),
            events: VecDeque::new(),
            counters: Box::default(),
        })
    }

    /// The socket underneath, for an event loop to watch.
    pub fn as_std(&self) -> &UdpSocket {
        &self.socket
    }

    /// The address that it is bound to, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The peers that it remembers, in no particular order.
    pub fn peers(&self) -> impl Iterator<Item = SocketAddr> {
        self.peers.keys().copied()
    }

    /// Whether every packet has been acknowledged or given up.
    pub fn is_idle(&self) -> bool {
        self.peers.values().all(|peer| peer.peer_state.is_idle() && peer.queue.is_empty())
    }

    /// Its datagrams, and its drops by reason.
    pub fn counters(&self) -> Counters {
        SharedCounters::sum(std::iter::once(&*self.counters))
    }

    /// Sends a packet at once, or as soon as the peer's window has room. `stream` is only a label.
    ///
    /// It is "full" with 1,024 packets waiting for this peer, with no room for a new peer, and
    /// with 4,096 events unread.
    pub fn send(&mut self, to: SocketAddr, stream: u16, bytes: &[u8]) -> Result<(), SendError> {
        let to = canonical(to);
        if bytes.is_empty() {
            return Err(SendError::Empty);
        } else if bytes.len() > Self::MAX_PAYLOAD {
            return Err(SendError::TooLarge { size: bytes.len(), limit: Self::MAX_PAYLOAD });
        } else if !self.has_room_for(to)
            || self.peers.get(&to).is_some_and(|peer| peer.queue.len() == MAX_QUEUED)
        {
            return Err(SendError::Full);
        }
        let peer = self.peers.entry(to).or_insert_with(|| {
            RadonPeer::new(self.now, None, resumption(&self.forgotten, to), self.rng.fork())
        });
        peer.queue.push_back(Packet { peer: to, stream, bytes: bytes.to_vec() });
        peer.flush(self.now, &mut sender(&self.socket, self.address, to, &self.counters));
        Ok(())
    }

    /// Lets `dt` pass: reads what has come, then resends, acknowledges and forgets. Call it once in each frame.
    pub fn update(&mut self, dt: Duration) {
        self.now += micros(dt);
        self.read();
        self.peers.retain(|&address, peer| {
            let is_alive = self.now < peer.last_received_at + self.options.peer_timeout;
            if is_alive {
                peer.update(
                    self.now,
                    &self.options,
                    &mut self.events,
                    &mut sender(&self.socket, self.address, address, &self.counters),
                );
            } else {
                self.events.extend(peer.abandon().map(Event::Lost).chain([Event::TimedOut(address)]));
                self.forgotten.truncate(self.options.max_peers);
                self.forgotten.push_front((address, peer.peer_state.resumption()));
            }
            is_alive
        });
    }

    /// The next event, if there is one. It never waits.
    pub fn recv(&mut self) -> Option<Event> {
        if self.events.is_empty() {
            self.read();
        }
        self.events.pop_front()
    }

    fn has_room_for(&self, peer: SocketAddr) -> bool {
        self.events.len() < MAX_EVENTS
            && (self.peers.len() < self.options.max_peers || self.peers.contains_key(&peer))
    }

    fn read(&mut self) {
        // One byte more shows a datagram that was cut short.
        let mut datagram = [0; HEADER + Self::MAX_PAYLOAD + 1];
        for _ in 0..MAX_READS {
            match self.socket.recv_from(&mut datagram) {
                Ok((len, from)) => {
                    self.counters.add(Counter::DatagramsReceived, 1);
                    self.take(canonical(from), &datagram[..len])
                        .unwrap_or_else(|reason| self.counters.add(reason, 1));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // Windows reports an ICMP error, or a datagram that was too long, here.
                Err(_) => {}
            }
        }
    }

    /// An error is a drop's reason.
    fn take(&mut self, from: SocketAddr, datagram: &[u8]) -> Result<(), Counter> {
        let (header, payload) = Header::parse(datagram)
            .filter(|(_, payload)| payload.len() <= Self::MAX_PAYLOAD)
            .ok_or(Counter::DroppedMalformed)?;
        let has_room = self.has_room_for(from);
        if !self.peers.contains_key(&from) && (payload.is_empty() || !has_room) {
            return Err(Counter::DroppedUnknown);
        }
        let peer = self.peers.entry(from).or_insert_with(|| {
            RadonPeer::new(self.now, Some(&header), resumption(&self.forgotten, from), self.rng.fork())
        });
        peer.last_received_at = self.now;
        peer.peer_state.on_header(&header, drop);
        if payload.is_empty() {
            return Ok(());
        } else if !peer.peer_state.on_packet(&header, payload, self.now) {
            return Err(Counter::DroppedDuplicate);
        } else if !has_room {
            return Err(Counter::Deferred);
        }
        // The ack leaves in the next update, if no packet takes it before.
        peer.peer_state.accept(&header, payload, self.now, 0);
        self.events.push_back(Event::Received(Packet {
            peer: from,
            stream: header.stream,
            bytes: payload.to_vec(),
        }));
        Ok(())
    }
}

fn resumption(forgotten: &VecDeque<(SocketAddr, Resumption)>, peer: SocketAddr) -> Option<Resumption> {
    forgotten.iter().find(|&&(address, _)| address == peer).map(|&(_, resumption)| resumption)
}

/// A send that fails counts as loss.
fn sender(
    socket: &UdpSocket,
    local: SocketAddr,
    to: SocketAddr,
    counters: &SharedCounters,
) -> impl FnMut(&[u8]) {
    let to = reachable_from(local, to);
    move |datagram| {
        counters.add(socket.send_to(datagram, to).map_or(Counter::SendErrors, |_| Counter::DatagramsSent), 1)
    }
}

impl std::fmt::Debug for Socket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Socket")
            .field("address", &self.address)
            .field("peers", &self.peers.len())
            .finish_non_exhaustive()
    }
}
