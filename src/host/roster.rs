//! What the game thread knows of each connection.

use std::collections::VecDeque;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};

use crate::delivery::{MESSAGE_OVERHEAD, News, PackedAddress};
use crate::memory::{Budget, Offset, OutOfMemory, PAGE};

/// Names one connection. It is never taken for a later one: once its disconnected event has been
/// handed back, every use of it is an error.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionId(u64);

impl ConnectionId {
    pub(super) fn new(index: usize, shard: usize, generation: u32) -> Self {
        Self(u64::from(generation) << 40 | (shard as u64) << 32 | index as u64)
    }

    /// A number below `max_connections` that no other current connection has, for the game's own tables.
    pub fn index(self) -> usize {
        self.0 as u32 as usize
    }

    /// The shard that serves the connection.
    pub fn shard(self) -> usize {
        usize::from((self.0 >> 32) as u8)
    }

    /// The id as a number, for logs and for other languages.
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// The reverse of [`to_bits`](Self::to_bits).
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    fn next_generation(self) -> Self {
        Self(self.0.wrapping_add(1 << 40))
    }
}

impl fmt::Debug for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConnectionId({self})")
    }
}

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.index(), self.0 >> 40)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Free,
    /// It waits for the game to accept or refuse it.
    Requested,
    /// It waits for the network.
    Connecting,
    Open,
    Closing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// Its connected event has not been polled.
    Unannounced,
    Here,
    /// It has been handed over.
    Leaving,
}

/// What a connection has in its shard's pool.
#[derive(Default)]
pub(super) struct Queued {
    pub messages: u32,
    /// The number of payloads, which is less where messages are bundled.
    pub payloads: u32,
    /// Where the order of the newest is, in the queue to the shard.
    pub newest_order: u32,
    small_bytes: u32,
    pub large_bytes: u32,
    /// The bytes added in the tick `added_at`.
    added: u32,
    added_at: u32,
}

impl Queued {
    pub fn bytes(&self) -> usize {
        self.small_bytes as usize + self.large_bytes as usize
    }

    /// About what the small messages take of the pool.
    pub fn small_cost(&self) -> usize {
        self.small_bytes as usize + self.payloads as usize * MESSAGE_OVERHEAD
    }

    pub fn added_in(&self, tick: u32) -> usize {
        if self.added_at == tick { self.added as usize } else { 0 }
    }

    #[inline]
    pub fn add(&mut self, len: usize, tick: u32) {
        self.payloads += 1;
        self.add_to_bundle(len, tick);
    }

    #[inline]
    pub fn add_to_bundle(&mut self, len: usize, tick: u32) {
        (self.added, self.added_at) = ((self.added_in(tick) + len) as u32, tick);
        self.messages += 1;
        *self.bytes_like(len) += len as u32;
    }

    #[inline]
    pub fn remove(&mut self, len: usize, messages: u16) {
        (self.payloads, self.messages) = (self.payloads - 1, self.messages - u32::from(messages));
        *self.bytes_like(len) -= len as u32;
    }

    fn bytes_like(&mut self, len: usize) -> &mut u32 {
        if len > PAGE { &mut self.large_bytes } else { &mut self.small_bytes }
    }
}

#[repr(align(64))]
pub(super) struct Entry {
    id: ConnectionId,
    pub state: State,
    pub presence: Presence,
    /// Its place in the list of connections, while it is on it.
    position: u32,
    pub address: PackedAddress,
    pub queued: Queued,
}

const _: () = assert!(size_of::<Entry>() == 64, "a send should touch one cache line");

pub(super) struct Roster {
    entries: Offset<Entry>,
    connections: Vec<ConnectionId>,
    /// Those whose last event is in the batch that the game has.
    ended: Vec<ConnectionId>,
    /// On a host that dials: the unused ids, the longest unused first.
    unused: Option<VecDeque<ConnectionId>>,
    draining: bool,
}

impl Roster {
    /// `slots` has each shard's number of connections, and `shards` are those that the host has.
    pub fn new(
        slots: &[usize],
        shards: std::ops::Range<usize>,
        dials: bool,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        let (first, total): (usize, usize) =
            (slots[..shards.start].iter().sum(), slots[shards.clone()].iter().sum());
        let nobody = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into();
        let mut entries: Vec<Entry> = budget.vec(total)?;
        let mut by_slot = Vec::new();
        for shard in shards {
            for slot in 0..slots[shard] {
                let id = ConnectionId::new(first + entries.len(), shard, 0);
                entries.push(Entry {
                    id,
                    state: State::Free,
                    presence: Presence::Unannounced,
                    position: 0,
                    address: nobody,
                    queued: Queued::default(),
                });
                by_slot.extend(dials.then_some((slot, id)));
            }
        }
        // Taking the shards in turn spreads the connections over them.
        by_slot.sort_unstable();
        let unused = dials.then(|| by_slot.into_iter().map(|(_, id)| id).collect());
        Ok(Self {
            entries: Offset::new(first, entries),
            connections: budget.vec(total)?,
            ended: budget.vec(total)?,
            unused,
            draining: false,
        })
    }

    pub fn connections(&self) -> &[ConnectionId] {
        &self.connections
    }

    #[inline]
    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Entry> {
        self.entries.get_mut(id.index()).filter(|entry| entry.id == id && entry.state != State::Free)
    }

    pub fn connected(&self, id: ConnectionId) -> Option<&Entry> {
        self.entries.get(id.index()).filter(|entry| entry.id == id && entry.presence != Presence::Unannounced)
    }

    #[inline]
    pub fn queued_at(&mut self, index: usize) -> &mut Queued {
        &mut self.entries[index].queued
    }

    pub fn next_unused(&self) -> Option<ConnectionId> {
        self.unused.as_ref()?.front().copied()
    }

    pub fn start_dialling(&mut self) {
        if let Some(id) = self.unused.as_mut().and_then(VecDeque::pop_front) {
            self.entries[id.index()].state = State::Connecting;
        }
    }

    /// A connection leaves the list with its disconnected event, but its id works until that is
    /// handed back, so the game can answer the messages that came in the same batch.
    pub fn on_news(&mut self, id: ConnectionId, news: &News) {
        let entry = &mut self.entries[id.index()];
        match news {
            // With several workers, the slot may have had connections that this one never saw.
            News::Request { .. } => (entry.id, entry.state) = (id, State::Requested),
            News::Connected { peer, .. } | News::Arrived { peer } => {
                entry.id = id;
                entry.state =
                    if self.draining || entry.state == State::Closing { State::Closing } else { State::Open };
                (entry.presence, entry.address, entry.position) =
                    (Presence::Here, *peer, self.connections.len() as u32);
                self.connections.push(id);
            }
            News::Moved(address) => entry.address = *address,
            News::Disconnected(_) | News::Withdrawn | News::Left { .. } => {
                self.ended.push(id);
                if entry.presence != Presence::Unannounced {
                    let position = entry.position;
                    self.connections.swap_remove(position as usize);
                    if let Some(moved) = self.connections.get(position as usize) {
                        self.entries[moved.index()].position = position;
                    }
                }
            }
            News::Message { .. } | News::Receipt { .. } | News::Quality(_) => {}
        }
    }

    /// The shards close every connection, those that the game has not heard of too.
    pub fn start_draining(&mut self) {
        self.draining = true;
        self.connections.iter().for_each(|id| self.entries[id.index()].state = State::Closing);
    }

    pub fn is_draining(&self) -> bool {
        self.draining
    }

    pub fn free_ended(&mut self) {
        for id in self.ended.drain(..) {
            let entry = &mut self.entries[id.index()];
            (entry.id, entry.state, entry.presence) =
                (id.next_generation(), State::Free, Presence::Unannounced);
            self.unused.iter_mut().for_each(|unused| unused.push_back(entry.id));
        }
    }
}
