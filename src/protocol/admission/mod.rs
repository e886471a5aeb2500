//! Whom a server admits, on any protocol.

mod guard;
mod own_addresses;
mod seats;
mod shared;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use arrayvec::ArrayVec;

use guard::Guard;
pub(super) use guard::ValidToken;
pub(super) use own_addresses::{OwnAddresses, Ownership};
use seats::Seats;
pub(crate) use shared::{Admission, AdmissionRules, Instance, MAX_PING_REPLY, MAX_TOKEN_KEYS};

use super::Policy;
use crate::delivery::{Context, DenyReason, Need, Slot};
use crate::memory::{Budget, Buffer, OutOfMemory};
use crate::security::{MAX_HELLO, MAX_TOKEN};
use crate::time::Micros;

/// One listening shard's checks and seats.
pub(crate) struct Porter {
    pub(super) admission: Arc<Admission>,
    pub(super) guard: Guard,
    pub(super) seats: Seats,
}

/// What the application is shown of a client: a copy for the connected event, and one for the request event.
pub(super) type Greetings = [Option<Buffer>; 2];

impl Porter {
    pub fn new(
        admission: Arc<Admission>,
        shard: u8,
        slots: usize,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            guard: Guard::new(&admission, hash_secret, budget)?,
            seats: Seats::new(admission.clone(), shard, slots, hash_secret, budget)?,
            admission,
        })
    }

    pub fn apply(&mut self, policy: Policy) {
        self.guard.apply(&self.admission, policy);
    }

    pub fn blocks(&self, ip: IpAddr) -> bool {
        self.guard.blocks(&self.admission, ip)
    }

    /// Counts a handshake against its source.
    pub fn within_rate(&mut self, ip: IpAddr, now: Micros) -> bool {
        self.guard.within_rate(&self.admission, ip, now)
    }

    /// Why this shard would not take a client now, on a protocol where no other shard can.
    pub fn obstacle(&self, client: SocketAddr) -> Option<DenyReason> {
        if !self.guard.admitting {
            Some(DenyReason::Draining)
        } else if self.seats.is_full() {
            Some(DenyReason::Full)
        } else {
            self.admission.is_source_full(client).then_some(DenyReason::SourceLimit)
        }
    }

    /// `None` if the client must try again, because the game has yet to consume a disconnect.
    pub fn seat(&mut self, client: SocketAddr) -> Option<Slot> {
        let slot = self.seats.next_free().filter(|_| self.admission.enter_source(client))?;
        self.seats.occupy(client);
        Some(slot)
    }

    /// The slot's connection has ended.
    pub fn vacate(&mut self, slot: Slot) {
        self.seats.vacate(slot);
    }

    /// The game has consumed the slot's last event.
    pub fn free(&mut self, slot: Slot) {
        self.seats.free(slot);
    }

    /// Each has the hello's length, the hello, and the token's contents. A client with neither needs
    /// no buffer. `None` if there is no room.
    pub(super) fn claim_greetings(&self, cx: &mut Context, hello: &[u8], token: &[u8]) -> Option<Greetings> {
        if hello.is_empty() && token.is_empty() {
            return Some(Greetings::default());
        }
        let mut greeting = ArrayVec::<u8, { 1 + MAX_HELLO + MAX_TOKEN }>::new();
        greeting.push(hello.len() as u8);
        greeting.extend(hello.iter().chain(token).copied());
        let first = cx.uplink.claim_copy(&greeting, Need::Urgent)?;
        match self.admission.rules.needs_approval.then(|| cx.uplink.claim_copy(&greeting, Need::Urgent)) {
            Some(None) => {
                cx.uplink.release(first);
                None
            }
            second => Some([Some(first), second.flatten()]),
        }
    }
}
