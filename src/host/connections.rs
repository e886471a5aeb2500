//! What the game thread knows of each connection.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;

use super::unflushed::Unflushed;
use crate::base::memory::{Offset, OutOfMemory, Preallocator};
use crate::base::{ConnectionId, SendError};
use crate::config::Config;
use crate::queues::{CommandSender, EventKind, PackedAddress, QueuedSends};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ConnectionState {
    Free,
    /// It waits for the game to accept or refuse it.
    Requested,
    /// It waits for the network.
    Connecting,
    Open,
    /// Its client is about to leave for another server, and takes only unreliable messages.
    Redirected,
    Closing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// Its connected event has not been polled.
    Unannounced,
    Here,
    /// It has been redirected, and the outcome is not known.
    Redirecting,
    /// It has been handed over.
    Leaving,
}

#[repr(align(64))]
pub(super) struct Entry {
    id: ConnectionId,
    pub state: ConnectionState,
    pub presence: Presence,
    /// Its index in the list of connections, while it is on it.
    position: u32,
    pub address: PackedAddress,
    pub queued: QueuedSends,
}

const _: () = assert!(size_of::<Entry>() == 64, "a send should touch one cache line");

pub(super) struct ConnectionTable {
    entries: Offset<Entry>,
    pub unflushed: Unflushed,
    connections: Vec<ConnectionId>,
    /// Those whose last event is in the batch that the game has.
    ended: Vec<ConnectionId>,
    /// On a host that dials: the unused ids, the longest unused first.
    unused: Option<VecDeque<ConnectionId>>,
    draining: bool,
}

impl ConnectionTable {
    /// `shards` are those that the host has queues to.
    pub fn new(
        config: &Config,
        shards: Range<usize>,
        dials: bool,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let first = config.first_index(shards.start);
        let total = config.first_index(shards.end) - first;
        let unspecified = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into();
        let mut entries: Vec<Entry> = memory.vec(total)?;
        let mut by_slot = Vec::new();
        for shard in shards {
            for slot in 0..config.slots(shard) {
                let id = ConnectionId::new(first + entries.len(), shard, 0);
                entries.push(Entry {
                    id,
                    state: ConnectionState::Free,
                    presence: Presence::Unannounced,
                    position: 0,
                    address: unspecified,
                    queued: QueuedSends::default(),
                });
                by_slot.extend(dials.then_some((slot, id)));
            }
        }
        // Taking the shards in turn spreads the connections over them.
        by_slot.sort_unstable();
        let unused = dials.then(|| by_slot.into_iter().map(|(_, id)| id).collect());
        Ok(Self {
            entries: Offset::new(first, entries),
            unflushed: Unflushed::new(first, total, memory)?,
            connections: memory.vec(total)?,
            ended: memory.vec(total)?,
            unused,
            draining: false,
        })
    }

    pub fn connections(&self) -> &[ConnectionId] {
        &self.connections
    }

    #[inline]
    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Entry> {
        self.entries
            .get_mut(id.index())
            .filter(|entry| entry.id == id && entry.state != ConnectionState::Free)
    }

    pub fn connected(&self, id: ConnectionId) -> Option<&Entry> {
        self.entries.get(id.index()).filter(|entry| entry.id == id && entry.presence != Presence::Unannounced)
    }

    #[inline]
    pub fn queued_at(&mut self, index: usize) -> &mut QueuedSends {
        &mut self.entries[index].queued
    }

    /// Takes the payloads that the shard has finished with off their connections' accounts.
    pub fn collect_completions(&mut self, sender: &mut CommandSender) {
        sender.collect_completions(self, Self::queued_at);
    }

    /// Returns whether the connection was there, and not closing yet.
    pub fn start_closing(&mut self, id: ConnectionId) -> bool {
        self.get_mut(id).is_some_and(|entry| {
            std::mem::replace(&mut entry.state, ConnectionState::Closing) != ConnectionState::Closing
        })
    }

    pub fn dials(&self) -> bool {
        self.unused.is_some()
    }

    pub fn open(&mut self, id: ConnectionId) -> Result<&mut Entry, SendError> {
        self.get_mut(id).filter(|entry| entry.state == ConnectionState::Open).ok_or(SendError::NotConnected)
    }

    /// An open connection that is not on its way to another worker or server.
    pub fn movable(&mut self, id: ConnectionId) -> Result<&mut Entry, SendError> {
        Some(self.open(id)?).filter(|entry| entry.presence == Presence::Here).ok_or(SendError::Moving)
    }

    pub fn next_unused(&self) -> Option<ConnectionId> {
        self.unused.as_ref()?.front().copied()
    }

    pub fn start_dialling(&mut self) {
        if let Some(id) = self.unused.as_mut().and_then(VecDeque::pop_front) {
            self.entries[id.index()].state = ConnectionState::Connecting;
        }
    }

    /// A connection leaves the list with its disconnected event, but its id works until that is
    /// released, so the game can answer the messages that came in the same batch.
    pub fn on_event(&mut self, id: ConnectionId, kind: &EventKind) {
        let entry = &mut self.entries[id.index()];
        match kind {
            // With several workers, the slot may have had connections that this one never saw.
            EventKind::Request { .. } => (entry.id, entry.state) = (id, ConnectionState::Requested),
            EventKind::Connected { peer, .. } | EventKind::Arrived { peer } => {
                entry.id = id;
                entry.state = if self.draining || entry.state == ConnectionState::Closing {
                    ConnectionState::Closing
                } else {
                    ConnectionState::Open
                };
                (entry.presence, entry.address, entry.position) =
                    (Presence::Here, *peer, self.connections.len() as u32);
                self.connections.push(id);
            }
            EventKind::Moved(peer) | EventKind::Redirected { peer, .. } => entry.address = *peer,
            EventKind::RedirectFailed { .. } => entry.presence = Presence::Here,
            EventKind::Disconnected(_) | EventKind::Withdrawn | EventKind::Left { .. } => {
                self.ended.push(id);
                if entry.presence != Presence::Unannounced {
                    let position = entry.position;
                    self.connections.swap_remove(position as usize);
                    if let Some(moved) = self.connections.get(position as usize) {
                        self.entries[moved.index()].position = position;
                    }
                }
            }
            EventKind::Message { .. }
            | EventKind::Receipt { .. }
            | EventKind::Quality(_)
            | EventKind::Draining { .. }
            | EventKind::RedirectAccepted => {}
        }
    }

    /// The shards close every connection, those that the game has not heard of too.
    pub fn start_draining(&mut self) {
        self.draining = true;
        self.connections.iter().for_each(|id| self.entries[id.index()].state = ConnectionState::Closing);
    }

    pub fn is_draining(&self) -> bool {
        self.draining
    }

    /// Frees the entries whose last event is being released, and names each to `on_freed`.
    pub fn free_ended(&mut self, mut on_freed: impl FnMut(ConnectionId)) {
        for id in self.ended.drain(..) {
            on_freed(id);
            let entry = &mut self.entries[id.index()];
            entry.queued.shortage = None;
            (entry.id, entry.state, entry.presence) =
                (id.next_generation(), ConnectionState::Free, Presence::Unannounced);
            if let Some(unused) = &mut self.unused {
                unused.push_back(entry.id);
            }
        }
    }
}
