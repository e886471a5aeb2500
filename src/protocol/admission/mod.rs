//! Whom a server admits, on any protocol.

mod filter;
mod own_addresses;
mod shared;
mod slots;
mod spent_tokens;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use arrayvec::ArrayVec;

use filter::AdmissionFilter;
pub(super) use filter::ValidToken;
pub(super) use own_addresses::{OwnAddresses, Ownership};
pub(crate) use shared::{Admission, Instance};
use slots::SlotAllocator;

use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::time::Micros;
use crate::base::{DenyReason, Slot};
use crate::delivery::Context;
use crate::queues::{BufferClass, Policy, RecvBuffer};
use crate::security::{MAX_HELLO, MAX_TOKEN};

/// One listening shard's checks and slots.
pub(crate) struct Acceptor {
    pub admission: Arc<Admission>,
    pub(super) filter: AdmissionFilter,
    pub(super) slots: SlotAllocator,
}

/// What the application is shown of a client: a copy for the connected event, and one for the request event.
pub(super) type PeerInfos = [Option<RecvBuffer>; 2];

impl Acceptor {
    pub fn new(
        admission: Arc<Admission>,
        shard: u8,
        slots: usize,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            filter: AdmissionFilter::new(&admission, hash_secret, memory)?,
            slots: SlotAllocator::new(admission.clone(), shard, slots, hash_secret, memory)?,
            admission,
        })
    }

    pub fn apply(&mut self, policy: Policy) {
        self.filter.apply(&self.admission, policy);
    }

    pub fn blocks(&self, ip: IpAddr) -> bool {
        self.filter.blocks(&self.admission, ip)
    }

    /// Counts a handshake against its source.
    pub fn within_rate(&mut self, ip: IpAddr, now: Micros) -> bool {
        self.filter.within_rate(&self.admission, ip, now)
    }

    /// Why this shard would not take a client now, on a protocol where no other shard can.
    pub fn denial_for(&self, client: SocketAddr) -> Option<DenyReason> {
        if !self.filter.admitting {
            Some(DenyReason::Draining)
        } else if self.slots.is_full() {
            Some(DenyReason::Full)
        } else {
            self.admission.is_source_full(client).then_some(DenyReason::SourceLimit)
        }
    }

    /// `None` if the client must try again, because the game has yet to consume a disconnect.
    pub fn assign_slot(&mut self, client: SocketAddr) -> Option<Slot> {
        let slot = self.slots.next_free().filter(|_| self.admission.enter_source(client))?;
        self.slots.occupy(client);
        Some(slot)
    }

    /// The slot's connection has ended.
    pub fn vacate(&mut self, slot: Slot) {
        self.slots.vacate(slot);
    }

    /// The game has consumed the slot's last event.
    pub fn free(&mut self, slot: Slot) {
        self.slots.free(slot);
    }

    /// Each has the hello's length, the hello, and the token's contents. A client with neither needs
    /// no buffer. `None` if there is no room.
    pub(super) fn allocate_peer_infos(
        &self,
        (cx, slot): (&mut Context, Slot),
        hello: &[u8],
        token: &[u8],
    ) -> Option<PeerInfos> {
        if hello.is_empty() && token.is_empty() {
            return Some(PeerInfos::default());
        }
        let mut peer_info = ArrayVec::<u8, { 1 + MAX_HELLO + MAX_TOKEN }>::new();
        peer_info.push(hello.len() as u8);
        peer_info.extend(hello.iter().chain(token).copied());
        let first = cx.events.pool.allocate_copy(slot, &peer_info, BufferClass::Urgent)?;
        match self
            .admission
            .rules
            .needs_approval
            .then(|| cx.events.pool.allocate_copy(slot, &peer_info, BufferClass::Urgent))
        {
            Some(None) => {
                cx.events.pool.free(slot, first);
                None
            }
            second => Some([Some(first), second.flatten()]),
        }
    }
}
