//! A socket's packets in both directions, and the events that its game has not read.

use std::collections::VecDeque;
use std::net::SocketAddr;

use super::{Event, Packet};
use crate::base::memory::{Id, OutOfMemory, Preallocator, Slab};
use crate::protocol::radon::WINDOW;

/// With this many events unread, no packet is taken in either direction.
const MAX_EVENTS: usize = 4096;
/// The most packets that wait for room in all the windows together.
const MAX_WAITING: usize = 16_384;
/// Up to this many peers can all have full windows.
const FULL_WINDOWS: usize = 1024;

pub(super) enum Notice {
    Received(Id<Packet>),
    Lost(Id<Packet>),
    TimedOut(SocketAddr),
}

pub(super) struct Mailbox {
    pub packets: Slab<Packet, 1>,
    /// How many of them wait for a window.
    pub waiting: usize,
    /// It has room for every packet, and for each peer's timeout.
    pub notices: VecDeque<Notice>,
}

impl Mailbox {
    /// The system supplies the pages as they are first used.
    pub fn new(max_peers: usize) -> Result<Self, OutOfMemory> {
        let capacity = MAX_EVENTS + MAX_WAITING + max_peers.min(FULL_WINDOWS) * WINDOW as usize;
        Ok(Self {
            packets: Slab::new(capacity, &mut Preallocator::on_demand())?,
            waiting: 0,
            notices: VecDeque::with_capacity(capacity + MAX_EVENTS + max_peers),
        })
    }

    pub fn has_room(&self) -> bool {
        self.notices.len() < MAX_EVENTS && self.packets.vacant() > 0
    }

    /// What is sent leaves room for what is received.
    pub fn can_send(&self, has_to_wait: bool) -> bool {
        self.packets.vacant() + self.notices.len() > MAX_EVENTS
            && !(has_to_wait && self.waiting >= MAX_WAITING)
    }

    pub fn next_event(&mut self) -> Option<Event> {
        let notice = self.notices.pop_front()?;
        let mut take = |id: Id<Packet>| {
            let packet = self.packets[id].clone();
            self.packets.remove(id);
            packet
        };
        Some(match notice {
            Notice::Received(id) => Event::Received(take(id)),
            Notice::Lost(id) => Event::Lost(take(id)),
            Notice::TimedOut(peer) => Event::TimedOut(peer),
        })
    }
}
