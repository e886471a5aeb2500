//! The socket, and its peers by address.

use std::collections::{HashMap, VecDeque};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::Duration;

use fastrand::Rng;

use super::mailbox::{Mailbox, Notice};
use super::peer::RadonPeer;
use super::{Event, Options, Packet};
use crate::base::datagram::{Path, canonical, lacks_scope};
use crate::base::time::{Micros, NEVER, micros};
use crate::base::{Counter, Counters, Error, SendError};
use crate::driver::resolve::resolve;
use crate::io::{IoCounters, PlainSocket};
use crate::protocol::radon::{HEADER, Header, Resumption};
use crate::queues::{RepeatingError, SharedCounters};
use crate::security::Entropy;

const MAX_PEERS: usize = 65_536;
/// The most datagrams read in one call, so that a flood cannot keep the game from its frame.
const MAX_READS: usize = 4096;

/// Sends to any address, and receives from any. Its clock is the sum of what [`update`](Self::update) is told.
pub struct Socket {
    plain: PlainSocket,
    options: Options,
    now: Micros,
    peers: HashMap<SocketAddr, RadonPeer>,
    /// The last peers that timed out or were dropped, which may not have forgotten us.
    forgotten: Forgotten,
    /// Chooses where each peer's numbers start.
    rng: Rng,
    mailbox: Mailbox,
    counters: Box<SharedCounters>,
    repeating_error: RepeatingError,
}

/// The newest first.
struct Forgotten(VecDeque<(SocketAddr, Resumption)>);

impl Forgotten {
    fn find(&self, peer: SocketAddr) -> Option<Resumption> {
        self.0.iter().find(|&&(address, _)| address == peer).map(|&(_, resumption)| resumption)
    }

    fn add(&mut self, peer: SocketAddr, resumption: Resumption) {
        self.0.truncate(self.0.capacity() - 1);
        self.0.push_front((peer, resumption));
    }
}

impl Socket {
    /// The longest payload: what a 1,500-byte link carries over IPv4.
    pub const MAX_PAYLOAD: usize = super::MAX_PAYLOAD;

    /// Binds an address. Port 0 picks a free port.
    pub fn bind(address: impl ToSocketAddrs, options: Options) -> Result<Self, Error> {
        let address = resolve(address)?;
        Self::from_std(UdpSocket::bind(address).map_err(|cause| Error::Bind { address, cause })?, options)
    }

    /// Wraps the caller's own socket, and makes it non-blocking.
    pub fn from_std(socket: UdpSocket, options: Options) -> Result<Self, Error> {
        if options.max_peers > MAX_PEERS {
            return Err(Error::config("max_peers", format!("it must be at most {MAX_PEERS}")));
        }
        Ok(Self {
            plain: PlainSocket::new(socket).map_err(Error::system("set up the socket"))?,
            now: 0,
            // A table that is at most half full reuses the places of removed peers without growing.
            peers: HashMap::with_capacity(2 * options.max_peers + 2),
            forgotten: Forgotten(VecDeque::with_capacity(options.max_peers + 1)),
            rng: Rng::with_seed(Entropy::System.u64().ok_or_else(Error::no_randomness)?),
            mailbox: Mailbox::new(options.max_peers)?,
            counters: Box::default(),
            repeating_error: RepeatingError::default(),
            options,
        })
    }

    /// The socket underneath, for an event loop to watch.
    pub fn as_std(&self) -> &UdpSocket {
        &self.plain.socket
    }

    /// The address that it is bound to, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.plain.address
    }

    /// The peers that it remembers, in no particular order.
    pub fn peers(&self) -> impl Iterator<Item = SocketAddr> {
        self.peers.keys().copied()
    }

    /// Whether every packet has been acknowledged or given up.
    pub fn is_idle(&self) -> bool {
        self.peers.values().all(RadonPeer::is_idle)
    }

    /// Its datagrams, and its drops by reason.
    pub fn counters(&self) -> Counters {
        SharedCounters::sum(std::iter::once(&*self.counters))
    }

    /// Sends a packet at once, or as soon as the peer's window has room. `stream` is only a label.
    ///
    /// It is "full" with 1,024 packets waiting for this peer or 16,384 for all, with no room for a new
    /// peer, and with 4,096 events unread.
    pub fn send(&mut self, to: SocketAddr, stream: u16, bytes: &[u8]) -> Result<(), SendError> {
        let to = canonical(to);
        if bytes.is_empty() {
            return Err(SendError::Empty);
        } else if bytes.len() > Self::MAX_PAYLOAD {
            return Err(SendError::TooLarge { size: bytes.len(), limit: Self::MAX_PAYLOAD });
        } else if lacks_scope(to) {
            return Err(SendError::Unsupported("link-local addresses without a scope"));
        } else if !self.has_room_for(to) {
            return Err(SendError::Full);
        }
        let peer = self.peers.entry(to).or_insert_with(|| {
            RadonPeer::new(Path::to(to), self.now, None, self.forgotten.find(to), self.rng.fork())
        });
        peer.enqueue(&mut self.mailbox, Packet::new(to, stream, bytes)).ok_or(SendError::Full)?;
        peer.flush(&mut self.mailbox, self.now, &sender(&self.plain, &self.counters));
        Ok(())
    }

    /// Drops a peer at once, which frees its place. Each packet that it has not acknowledged gives
    /// [`Event::Lost`]. Returns whether there was such a peer.
    ///
    /// Radon has no way to tell the peer, which times out. If it sends another packet, it is a peer again.
    pub fn disconnect(&mut self, peer: SocketAddr) -> bool {
        let Some((address, mut peer)) = self.peers.remove_entry(&canonical(peer)) else { return false };
        // Otherwise it would send that packet again, and so come back.
        if peer.peer_state.ack_deadline() != NEVER {
            peer.send_ack(self.now, &sender(&self.plain, &self.counters));
        }
        self.forgotten.add(address, peer.abandon(&mut self.mailbox));
        true
    }

    /// Lets `dt` pass: reads what has come, then resends, acknowledges and forgets. Call it once in each frame.
    pub fn update(&mut self, dt: Duration) {
        self.now += micros(dt);
        self.read();
        self.peers.retain(|&address, peer| {
            let is_alive = self.now < peer.last_received_at + self.options.peer_timeout;
            if is_alive {
                peer.update(&mut self.mailbox, self.now, &self.options, &sender(&self.plain, &self.counters));
            } else {
                self.forgotten.add(address, peer.abandon(&mut self.mailbox));
                self.mailbox.notices.push_back(Notice::TimedOut(address));
            }
            is_alive
        });
    }

    /// The next event, if there is one. It never waits.
    pub fn recv(&mut self) -> Option<Event> {
        if self.mailbox.notices.is_empty() {
            self.read();
        }
        self.mailbox.next_event()
    }

    fn has_room_for(&self, peer: SocketAddr) -> bool {
        self.mailbox.has_room()
            && (self.peers.len() < self.options.max_peers || self.peers.contains_key(&peer))
    }

    fn read(&mut self) {
        // One byte more shows a datagram that was cut short.
        let (mut datagram, mut counted) = ([0; HEADER + Self::MAX_PAYLOAD + 1], IoCounters::default());
        for _ in 0..MAX_READS {
            match self.plain.receive(&mut datagram, &mut counted) {
                Ok((len, path)) => {
                    self.counters.add(Counter::DatagramsReceived, 1);
                    self.take(path, &datagram[..len]).unwrap_or_else(|reason| self.counters.add(reason, 1));
                }
                Err(true) => {}
                Err(false) => break,
            }
        }
        counted.for_each(|counter, amount| self.counters.add(counter, amount));
        if let Some(code) = counted.repeating_error {
            self.repeating_error.set(code);
            self.repeating_error.log_once();
        }
    }

    /// An error is a drop's reason.
    fn take(&mut self, path: Path, datagram: &[u8]) -> Result<(), Counter> {
        let (header, payload) = Header::parse(datagram)
            .filter(|(_, payload)| payload.len() <= Self::MAX_PAYLOAD)
            .ok_or(Counter::DroppedMalformed)?;
        let (from, has_room) = (path.remote, self.has_room_for(path.remote));
        if !self.peers.contains_key(&from) && (payload.is_empty() || !has_room) {
            return Err(Counter::DroppedUnknown);
        }
        let peer = self.peers.entry(from).or_insert_with(|| {
            RadonPeer::new(path, self.now, Some(&header), self.forgotten.find(from), self.rng.fork())
        });
        (peer.path, peer.last_received_at) = (path, self.now);
        peer.peer_state.on_header(&header, |flight| self.mailbox.packets.remove(flight.payload));
        if payload.is_empty() {
            return Ok(());
        } else if !peer.peer_state.on_packet(&header, payload, self.now) {
            return Err(Counter::DroppedDuplicate);
        }
        let store = || self.mailbox.packets.insert(Packet::new(from, header.stream, payload)).ok();
        let id = has_room.then(store).flatten().ok_or(Counter::Deferred)?;
        // The ack leaves in the next update, if no packet takes it before.
        peer.peer_state.accept(&header, payload, self.now, 0);
        self.mailbox.notices.push_back(Notice::Received(id));
        Ok(())
    }
}

/// A send that fails counts as loss.
fn sender(socket: &PlainSocket, counters: &SharedCounters) -> impl Fn(&Path, &[u8]) {
    |path, datagram| {
        counters.add(socket.send(path, datagram).map_or(Counter::SendErrors, |()| Counter::DatagramsSent), 1)
    }
}

impl std::fmt::Debug for Socket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Socket")
            .field("address", &self.plain.address)
            .field("peers", &self.peers.len())
            .finish_non_exhaustive()
    }
}
