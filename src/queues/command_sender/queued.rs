//! Each connection's account with its shard.

use crate::base::Shortage;
use crate::config::limits::MESSAGE_OVERHEAD;
use crate::queues::ledger::{Account, PoolPart};

/// What one connection has in the send pool, which its limits are checked against.
#[derive(Default)]
pub(crate) struct QueuedSends {
    pub messages: u32,
    bytes: u32,
    /// The position of the newest in the command queue.
    pub(super) newest_command: u32,
    pub(super) account: Account,
    /// Why a message was last refused.
    pub shortage: Option<Shortage>,
}

impl QueuedSends {
    pub fn bytes(&self) -> usize {
        self.bytes as usize
    }

    /// What counts against the connection's limit for a message of this size.
    #[inline]
    pub(super) fn cost_like(&self, len: usize) -> usize {
        let large = self.account.borrowed(PoolPart::Large);
        match PoolPart::for_size(len) {
            PoolPart::Large => large,
            _ => self.bytes() - large + self.account.borrowed(PoolPart::Records) * MESSAGE_OVERHEAD,
        }
    }

    #[inline]
    pub fn add(&mut self, len: usize) {
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + len as u32);
    }

    pub(super) fn add_payload(&mut self, payload_len: usize, messages: u16) {
        self.messages += u32::from(messages);
        self.bytes += message_bytes(payload_len, messages);
    }

    #[inline]
    pub(super) fn remove(&mut self, payload_len: usize, messages: u16) {
        self.messages -= u32::from(messages);
        self.bytes -= message_bytes(payload_len, messages);
    }
}

/// A bundle has a length byte for each member, which is not counted.
#[inline]
fn message_bytes(payload_len: usize, messages: u16) -> u32 {
    (payload_len - if messages > 1 { messages.into() } else { 0 }) as u32
}
