//! The network's way to the application: notices, the pool that holds their bytes, and spent sends.

use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{
    Board, Capacity, Counter, Direction, DisconnectReason, Label, LinkQuality, OFFER_THRESHOLD, Post, Route,
    Slot, Stream,
};
use crate::datagram::canonical;
use crate::memory::{Budget, Buffer, OutOfMemory, PAGE, Pool, Reserve};
use crate::time::Micros;

/// Something that the application is to learn about a connection.
#[derive(Debug)]
pub(crate) struct Notice {
    pub slot: Slot,
    pub generation: u32,
    pub news: News,
}

#[derive(Debug)]
pub(crate) enum News {
    Request {
        peer: PackedAddress,
        greeting: Option<Buffer>,
    },
    Connected {
        peer: PackedAddress,
        greeting: Option<Buffer>,
    },
    /// The buffer can be longer than the message.
    Message {
        label: Label,
        len: u32,
        buffer: Buffer,
        arrived_at: Micros,
    },
    Receipt {
        stream: Stream,
        tag: Option<u64>,
        delivered: bool,
    },
    Quality(LinkQuality),
    Moved(PackedAddress),
    /// The connection is no longer this worker's, and is now that one's.
    Left {
        to: u8,
        peer: PackedAddress,
    },
    Arrived {
        peer: PackedAddress,
    },
    Disconnected(DisconnectReason),
    /// A request ended without a connection. The application is not shown this.
    Withdrawn,
}

/// A socket address in 22 bytes, which keeps every notice small.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PackedAddress {
    ip: Ipv6Addr,
    port: u16,
    scope: [u8; 4],
}

impl From<SocketAddr> for PackedAddress {
    fn from(address: SocketAddr) -> Self {
        let (ip, scope) = match address {
            SocketAddr::V4(v4) => (v4.ip().to_ipv6_mapped(), 0),
            SocketAddr::V6(v6) => (*v6.ip(), v6.scope_id()),
        };
        Self { ip, port: address.port(), scope: scope.to_ne_bytes() }
    }
}

impl From<PackedAddress> for SocketAddr {
    fn from(packed: PackedAddress) -> Self {
        canonical(SocketAddrV6::new(packed.ip, packed.port, 0, u32::from_ne_bytes(packed.scope)).into())
    }
}

/// A payload that the network has finished with, on its way back to the game's pool.
#[derive(Debug)]
pub(crate) struct Spent {
    pub slot: Slot,
    pub payload: Buffer,
    /// How many of the game's messages it held.
    pub messages: u16,
    /// Room had been set aside for a receipt, and none was given.
    pub receipt_unused: bool,
}

/// How badly a buffer is needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// For the reliable message that its stream is waiting for. It may use the reserve.
    Urgent,
    /// For anything that can wait or be dropped.
    Spare,
    /// For what waits for a message whose size nobody knows yet. It leaves half of the pool to that.
    Early,
}

/// Posting a notice never fails: each kind has its room set aside beforehand. A message's comes
/// with its buffer, a receipt's from the game at `send`, and a connection's with its slot.
pub(crate) struct Uplink {
    pub board: Arc<Board>,
    pub post: Post,
    pub pool: Pool,
    reserve: Reserve,
    /// How many buffers there can be, how many more, and how many of those are for urgent needs.
    capacity: usize,
    room: usize,
    reserved_room: usize,
    generations: Box<[u32]>,
    tick: u32,
}

impl Uplink {
    /// The part of the arena that is kept for urgent messages, which are never offered ones.
    pub const ARENA_RESERVE: usize = 4 * OFFER_THRESHOLD;

    pub fn new(
        capacity: &Capacity,
        board: Arc<Board>,
        routes: Vec<Route>,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            board,
            post: Post::new(routes, capacity.slots, capacity.notices(), budget)?,
            pool: Pool::new(capacity.receive_pool, budget)?,
            reserve: Reserve { small: capacity.receive_pool.small / 4, large: Self::ARENA_RESERVE },
            capacity: capacity.messages,
            room: capacity.messages,
            reserved_room: capacity.messages / 4,
            generations: budget.filled(capacity.slots, || 0)?,
            tick: 0,
        })
    }

    /// A buffer, and room for the notice that will carry it.
    #[inline]
    pub fn claim(&mut self, len: usize, need: Need) -> Option<Buffer> {
        let (reserve, reserved_room) = match need {
            Need::Urgent => (Reserve::default(), 0),
            Need::Spare => (self.reserve, self.reserved_room),
            Need::Early => {
                let Reserve { small, large } = self.board.capacity.receive_pool;
                (Reserve { small: small / 2, large: large / 2 }, self.capacity / 2)
            }
        };
        if self.room <= reserved_room {
            return None;
        }
        let buffer = self.pool.allocate(len, reserve)?;
        self.room -= 1;
        Some(buffer)
    }

    /// What messages of this size that must wait can still take. They leave as much again as the
    /// reserve for the unreliable ones.
    pub fn spare_bytes(&self, len: usize) -> usize {
        let free = self.pool.free_bytes();
        if len > PAGE {
            free.large.saturating_sub(self.reserve.large)
        } else {
            free.small.saturating_sub(2 * self.reserve.small)
        }
    }

    #[inline]
    pub fn claim_copy(&mut self, bytes: &[u8], need: Need) -> Option<Buffer> {
        let mut buffer = self.claim(bytes.len(), need)?;
        self.pool.bytes_mut(&mut buffer).copy_from_slice(bytes);
        Some(buffer)
    }

    #[inline]
    pub fn release(&mut self, buffer: Buffer) {
        self.pool.free(buffer);
        self.room += 1;
    }

    #[inline]
    pub fn post(&mut self, slot: Slot, news: News) {
        self.post.send_to_owner(self.notice(slot, news));
    }

    /// A receipt goes to the worker that sent the payload, whose room it takes.
    pub fn post_receipt(&mut self, slot: Slot, payload: &Buffer, news: News) {
        self.post.send_to(self.post.sender_of(payload), self.notice(slot, news));
    }

    pub fn hand_over(&mut self, slot: Slot, to: u8, peer: SocketAddr) {
        self.post.begin_hand_over(self.notice(slot, News::Left { to, peer: peer.into() }));
    }

    #[inline]
    fn notice(&self, slot: Slot, news: News) -> Notice {
        Notice { slot, generation: self.generations[slot as usize], news }
    }

    /// Posts a change of state if there is room to spare. Otherwise the caller tries again later.
    pub fn try_post(&mut self, slot: Slot, news: News) -> bool {
        let has_room = self.room > self.reserved_room;
        if has_room {
            self.room -= 1;
            self.post(slot, news);
        }
        has_room
    }

    /// Frees what a notice held, now that the application has handed it back.
    #[inline]
    pub fn retire(&mut self, notice: Notice) {
        match notice.news {
            News::Message { buffer, .. } => self.release(buffer),
            News::Request { greeting, .. } | News::Connected { greeting, .. } => {
                greeting.into_iter().for_each(|buffer| self.release(buffer));
            }
            News::Quality(_) | News::Moved(_) => self.room += 1,
            News::Disconnected(_) | News::Withdrawn => {
                self.generations[notice.slot as usize] = notice.generation.wrapping_add(1);
                self.post.on_freed(notice.slot);
            }
            News::Left { to, peer } => self.post.finish_hand_over(&notice, to, News::Arrived { peer }),
            News::Receipt { .. } | News::Arrived { .. } => {}
        }
    }

    #[inline]
    pub fn give_back(&mut self, spent: Spent) {
        self.post.give_back(spent);
    }

    /// A dialled connection's credentials came in the game's pool, as a message would.
    pub fn give_back_credentials(&mut self, slot: Slot, payload: Buffer) {
        self.give_back(Spent { slot, payload, messages: 1, receipt_unused: false });
    }

    pub fn show_room(&self) {
        self.board.receive_room.set(self.room, self.pool.free_bytes());
    }

    pub fn buffers_in_use(&self) -> usize {
        self.capacity - self.room
    }

    pub fn generation(&self, slot: Slot) -> u32 {
        self.generations[slot as usize]
    }

    /// Learns which of the game's ticks the coming traffic belongs to.
    pub fn observe_tick(&mut self) {
        self.tick = self.board.tick.0.load(Relaxed);
    }

    #[inline]
    pub fn count_packet(&self, slot: Slot, direction: Direction, len: usize) {
        self.board.status(slot).count_packet(direction, len, self.tick);
    }

    #[inline]
    pub fn count_sent(&self, len: usize) {
        self.board.counters.add(Counter::DatagramsSent, 1);
        self.board.counters.add(Counter::BytesSent, len as u64);
    }
}
